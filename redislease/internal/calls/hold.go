package calls

import (
	"slices"
	"time"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/reply"
)

var (
	renewScript   = batch.ForMany("lease/renew")
	retakeScript  = batch.ForMany("lease/retake")
	releaseScript = batch.ForMany("lease/release")
)

// Loss is what Redis said of a lease that its holder thought it had. The zero value is none.
type Loss string

// The losses.
const (
	Expired Loss = "expired"
	Revoked Loss = "revoked"
	Taken   Loss = "taken" // the record is about another grant
	Gone    Loss = "gone"  // the record has no grant, or only earlier ones
)

// readOutcome reads a word that is a loss, or else must be one of the successes.
func readOutcome(r *reply.Reader, successes ...string) Loss {
	word := r.Text()
	if slices.Contains([]Loss{Expired, Revoked, Taken, Gone}, Loss(word)) {
		return Loss(word)
	}
	if !slices.Contains(successes, word) {
		r.Reject()
	}
	return ""
}

// Renewal is the answer to one. It succeeded if it has neither an error nor a loss.
type Renewal struct {
	Sent    time.Time // no later than Redis got the request
	Server  *batch.Server
	Retaken bool // the server had lost the lease
	Loss    Loss
	Err     error
}

// Renew goes ahead of the renewals that have a later deadline. member is nil, or for a
// cohort's member who has a reserved token, its label.
func (c *Claim) Renew(token int64, member []string, deadline time.Time, done func(Renewal)) *batch.Op {
	return &batch.Op{
		Script: renewScript, Shared: member, Keys: c.Key[:], Args: []any{c.ID, token}, Confirm: true, Rank: batch.Urgent, Due: deadline,
		Done: func(r batch.Result) { done(readRenewal(r)) },
	}
}

// Retake is a lease as a server that has lost it must be told of it.
type Retake struct {
	Token    int64
	Label    string
	Hold     time.Duration // what is left of the minimum hold
	Granted  time.Time     // when its holder got it
	NotAfter time.Time
	Deadline time.Time
}

// Retake is Renew for an exclusive lease, on a server that has replaced its own.
func (c *Claim) Retake(on *batch.Server, r Retake, done func(Renewal)) *batch.Op {
	return c.retake(on, r, on.ClockAt(r.Granted), on.ClockAt(r.NotAfter)/1000, done)
}

func (c *Claim) retake(on *batch.Server, r Retake, grantedAt, notAfter int64, done func(Renewal)) *batch.Op {
	t := c.Terms
	return &batch.Op{
		Script: retakeScript, On: on, Keys: c.Key[:], Args: []any{c.ID, r.Token, grantedAt}, Confirm: true, Rank: batch.Urgent, Due: r.Deadline,
		Shared: []string{t.join[0], t.join[1], t.Owner, t.Tokens, r.Label, decimal(millis(max(r.Hold, 0))), decimal(notAfter)},
		Done:   func(r batch.Result) { done(readRenewal(r)) },
	}
}

func readRenewal(result batch.Result) Renewal {
	if result.Err != nil {
		return Renewal{Err: Classify(result.Err), Server: result.Server}
	}
	r := reply.Read(result.Reply)
	a := Renewal{Sent: result.Sent, Server: result.Server, Retaken: result.Reply == "retaken", Loss: readOutcome(&r, "renewed", "retaken"), Err: r.Err()}
	switch {
	case a.Err != nil || a.Loss != "":
	case result.Unconfirmed != nil:
		a.Err = Classify(result.Unconfirmed)
	case result.Server.Replaced():
		a.Err = ErrReplaced
	}
	return a
}

// Released is the answer to a release.
type Released struct {
	Loss       Loss
	Unfinished bool     // the line must be cleared further
	Messages   []string // of hand-offs to this client
	Server     *batch.Server
	Err        error
}

// Release gives the id back. The token is 0 unless a caller used a lease under it.
func (c *Claim) Release(token, floor int64, done func(Released)) *batch.Op {
	shared := c.Terms.release
	if floor != 0 {
		shared = c.Terms.releaseWith(floor)
	}
	return &batch.Op{
		Script: releaseScript, Shared: shared, Keys: c.Key[:], Args: []any{c.ID, token},
		Done: func(r batch.Result) { done(readReleased(r)) },
	}
}

func readReleased(result batch.Result) Released {
	if result.Err != nil {
		return Released{Err: Classify(result.Err)}
	}
	r := reply.Read(result.Reply)
	a := Released{Server: result.Server, Loss: readOutcome(&r, "released", "repeated")}
	if r.More() {
		a.Unfinished = r.Bool()
	}
	for r.More() {
		a.Messages = append(a.Messages, r.Text())
	}
	a.Err = r.Err()
	return a
}
