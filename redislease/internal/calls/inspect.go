package calls

import (
	"strings"
	"time"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/reply"
)

var (
	inspectScript = batch.ForMany("lease/inspect")
	holdersScript = batch.ForMany("lease/holders")
	waitersScript = batch.ForMany("lease/waiters")
	sweepScript   = batch.ForMany("lease/sweep")
	revokeScript  = batch.ForMany("lease/revoke")
)

// Status is redislease.Status, as a script gives it.
type Status struct {
	Held, Cooling                  bool // or neither: the name is free
	Token, LastToken               int64
	Waiters, Holders, Limit, Slot  int
	Remaining, TTL, Delay          time.Duration
	HeldFor, WaitedFor             time.Duration
	Revoked, Provisional, Released bool
	Pinned                         bool // the name is free, but its key has no expiry: see Sweep
	Owner, Label, FirstWaiter      string
}

// readStatus reads what follows a status's first word.
func readStatus(word string, r *reply.Reader) Status {
	s := Status{Held: word == "held", Cooling: word == "cooling", Token: r.Int(), Waiters: int(r.Int())}
	s.WaitedFor, s.FirstWaiter = readMillis(r), r.Text()
	if word == "free" {
		s.LastToken, s.Pinned = s.Token, r.Bool()
		return s
	}
	if !s.Held && !s.Cooling {
		r.Reject()
	}
	s.Remaining, s.TTL, s.Delay = readMillis(r), readMillis(r), readMillis(r)
	s.Revoked, s.Provisional, s.Released, s.Owner, s.Label = r.Bool(), r.Bool(), r.Bool(), r.Text(), r.Text()
	s.Limit, s.Slot, s.Holders = int(r.Int()), int(r.Int()), int(r.Int())
	s.LastToken, s.HeldFor = r.Int(), readMillis(r)
	return s
}

// Inspect asks for a name's status.
func Inspect(key string) *batch.Op { return &batch.Op{Script: inspectScript, Keys: []string{key}} }

// ReadStatus reads the reply to Inspect.
func ReadStatus(value any) (Status, error) {
	r := reply.Read(value)
	return readStatus(r.Text(), &r), r.Err()
}

// Holders asks for the status of each of a name's holders.
func Holders(key string) *batch.Op { return &batch.Op{Script: holdersScript, Keys: []string{key}} }

// ReadHolders reads the reply to Holders.
func ReadHolders(value any) (holders []Status, err error) {
	r := reply.Read(value)
	for r.More() {
		r.Array(func(r *reply.Reader) { holders = append(holders, readStatus(r.Text(), r)) })
	}
	return holders, r.Err()
}

// Waiter is redislease.Waiter.
type Waiter struct {
	Owner, Label string
	WaitedFor    time.Duration
}

// Waiters asks who is at the front of a name's line.
func Waiters(key string) *batch.Op { return &batch.Op{Script: waitersScript, Keys: []string{key}} }

// ReadWaiters reads the reply to Waiters.
func ReadWaiters(value any) (waiters []Waiter, err error) {
	r := reply.Read(value)
	for r.More() {
		r.Array(func(r *reply.Reader) {
			waiters = append(waiters, Waiter{WaitedFor: readMillis(r), Owner: r.Text(), Label: r.Text()})
		})
	}
	return waiters, r.Err()
}

// Sweep gives a pinned key its expiry again, if its holder has died.
func Sweep(key string) *batch.Op {
	return &batch.Op{Script: sweepScript, Keys: []string{key}, Rank: batch.Background}
}

// Revoke makes a holder's next renewal fail, and says so on a channel.
func Revoke(key, channel string, token int64) *batch.Op {
	return &batch.Op{Script: revokeScript, Shared: []string{channel}, Keys: []string{key}, Args: []any{token}, Confirm: true}
}

// ReadRevocation returns nil if the token was a holder's, and otherwise the name's status.
func ReadRevocation(value any) (*Status, error) {
	if value == "revoked" {
		return nil, nil
	}
	status, err := ReadStatus(value)
	return &status, err
}

// ReadRevokedID reads the message of a revocation, and reports false for any other.
func ReadRevokedID(message string) (string, bool) { return strings.CutSuffix(message, " revoked") }
