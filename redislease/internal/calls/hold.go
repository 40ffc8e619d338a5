package calls

import (
	"slices"
	"time"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/reply"
)

var (
	renewScript   = batch.ForMany("lease/renew")
	releaseScript = batch.ForMany("lease/release")
)

// Loss is what Redis said of a lease that its holder thought it had. The zero value is none.
type Loss string

// The losses.
const (
	Expired Loss = "expired"
	Revoked Loss = "revoked"
	Taken   Loss = "taken" // the record is about another grant
	Gone    Loss = "gone"  // there is no record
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
	Sent time.Time // no later than Redis got the request
	Loss Loss
	Err  error
}

// Renew goes ahead of the renewals that have a later deadline.
func (c *Claim) Renew(token int64, deadline time.Time, done func(Renewal)) *batch.Op {
	return &batch.Op{
		Script: renewScript, Keys: c.Key[:], Args: []any{c.ID, token}, Confirm: true, Rank: batch.Urgent, Due: deadline,
		Done: func(r batch.Result) { done(readRenewal(r)) },
	}
}

func readRenewal(result batch.Result) Renewal {
	if result.Err != nil {
		return Renewal{Err: Classify(result.Err)}
	}
	r := reply.Read(result.Reply)
	a := Renewal{Sent: result.Sent, Loss: readOutcome(&r, "renewed"), Err: r.Err()}
	if a.Err == nil && a.Loss == "" && result.Unconfirmed != nil {
		a.Err = Classify(result.Unconfirmed)
	}
	return a
}

// Released is the answer to a release.
type Released struct {
	Loss       Loss
	Unfinished bool     // the line must be cleared further
	Messages   []string // of hand-offs to this client
	Err        error
}

// Release gives the id back. The token is 0 unless a caller used a lease under it.
func (c *Claim) Release(token, floor int64, done func(Released)) *batch.Op {
	shared := c.Terms.release
	if floor != 0 {
		shared = []string{c.Terms.Channel, decimal(floor), c.Terms.Tokens}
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
	a := Released{Loss: readOutcome(&r, "released", "repeated")}
	if r.More() {
		a.Unfinished = r.Bool()
	}
	for r.More() {
		a.Messages = append(a.Messages, r.Text())
	}
	a.Err = r.Err()
	return a
}
