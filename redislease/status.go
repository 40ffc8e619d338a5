package redislease

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/redislease/internal/calls"
)

// State is where a name stands.
type State int

// The states of a name.
const (
	Unknown State = iota // Redis could not be asked
	Free
	Held
	Cooling // the lease has ended, and its takeover delay or minimum hold is running
)

// String returns the state in lower case.
func (s State) String() string { return word(s, "unknown", "free", "held", "cooling") }

// Status is a view of a name, for people and monitors. It may be out of date
// by the time it is read, so it is never a reason to act as the holder.
//
// Of several holders it describes the one in the lowest slot, preferring one
// that is not cooling. Client.Holders describes each.
type Status struct {
	Name  string
	Owner string // while Held or Cooling
	Label string // while Held
	State State
	// Revoked says that the holder's next renewal will fail.
	Revoked bool
	// Token is the holder's. For a Free name it is the last one, or 0 once the record is gone.
	Token int64
	// Remaining is the time until expiry when Held, and until free when Cooling.
	Remaining time.Duration
	// Waiters is the number of live places. Above 16 it can include expired ones.
	Waiters int
	// TTL and TakeoverDelay are what the holder asked for, while Held or Cooling.
	TTL, TakeoverDelay time.Duration
	// Provisional says that the lease was handed over and is not yet extended to
	// its TTL, so little time left is no alarm.
	Provisional bool
	// Holders is how many the name has, cooling ones included.
	Holders int
	// Limit and Slot are the holder's, while Held or Cooling. See Lease.Limit and Lease.Slot.
	Limit, Slot int
	// Released says that the name is Cooling only for a minimum hold: its holder did not die.
	Released bool
	// LastToken is that of the name's latest grant, which may be another holder's.
	LastToken int64
	// HeldFor is the time since the holder's grant, while Held or Cooling. It is 0 if Redis does
	// not know, which takes tokens that are not the clock's, and a slot above 15 or an older client.
	HeldFor time.Duration
	// FirstWaiter is the owner at the front of the line, and WaitedFor how long it has been
	// in it. Client.Waiters has those behind.
	FirstWaiter string
	WaitedFor   time.Duration
}

// Waiter is a place in a name's line.
type Waiter struct {
	Owner, Label string
	WaitedFor    time.Duration
}

func statusOf(name string, s calls.Status) Status {
	status := Status{
		Name: name, State: Free, Owner: s.Owner, Label: s.Label, Token: s.Token, LastToken: s.LastToken,
		Remaining: s.Remaining, TTL: s.TTL, TakeoverDelay: s.Delay,
		Waiters: s.Waiters, Holders: s.Holders, Limit: s.Limit, Slot: s.Slot,
		Revoked: s.Revoked, Provisional: s.Provisional, Released: s.Released,
		HeldFor: s.HeldFor, FirstWaiter: s.FirstWaiter, WaitedFor: s.WaitedFor,
	}
	if s.Held {
		status.State = Held
	} else if s.Cooling {
		status.State = Cooling
	}
	return status
}

// Inspect returns a name's status. With an error, its State is Unknown.
func (c *Client) Inspect(ctx context.Context, name string) (Status, error) {
	if err := checkName(name); err != nil {
		return Status{Name: name}, failed("inspect", name, err)
	}
	status, err := c.inspect(ctx, name)
	if err != nil {
		return status, failed("inspect", name, err)
	}
	return status, nil
}

func (c *Client) inspect(ctx context.Context, name string) (Status, error) {
	value, err := c.call(ctx, calls.Inspect(c.keys.Key(name)))
	if err != nil {
		return Status{Name: name}, err
	}
	return c.readStatus(name, value)
}

// readStatus also has a key swept that would otherwise stay for ever.
func (c *Client) readStatus(name string, value any) (Status, error) {
	status, err := calls.ReadStatus(value)
	if err != nil {
		return Status{Name: name}, err
	}
	if status.Pinned {
		op := calls.Sweep(c.keys.Key(name))
		op.Done = func(batch.Result) {} // whoever looks next tries again
		c.batcher.Submit(op)
	}
	return statusOf(name, status), nil
}

// Holders returns a Status for each of a name's holders, cooling ones included,
// in the order of their slots. A free name has none.
func (c *Client) Holders(ctx context.Context, name string) ([]Status, error) {
	var holders []Status
	err := checkName(name)
	if err == nil {
		holders, err = c.holders(ctx, name)
	}
	if err != nil {
		return nil, failed("inspect", name, err)
	}
	return holders, nil
}

func (c *Client) holders(ctx context.Context, name string) (holders []Status, err error) {
	value, err := c.call(ctx, calls.Holders(c.keys.Key(name)))
	if err != nil {
		return nil, err
	}
	found, err := calls.ReadHolders(value)
	for _, status := range found {
		holders = append(holders, statusOf(name, status))
	}
	return holders, err
}

// Waiters returns who is waiting for a name, in order, as far as the first 100 places.
func (c *Client) Waiters(ctx context.Context, name string) ([]Waiter, error) {
	var waiters []Waiter
	err := checkName(name)
	if err == nil {
		waiters, err = c.waiters(ctx, name)
	}
	if err != nil {
		return nil, failed("inspect", name, err)
	}
	return waiters, nil
}

func (c *Client) waiters(ctx context.Context, name string) (waiters []Waiter, err error) {
	value, err := c.call(ctx, calls.Waiters(c.keys.Key(name)))
	if err != nil {
		return nil, err
	}
	found, err := calls.ReadWaiters(value)
	for _, waiter := range found {
		waiters = append(waiters, Waiter(waiter))
	}
	return waiters, err
}

// logLongWait says who is keeping a waiter, once Redis has told. It does not block.
func (c *Client) logLongWait(name string, waited time.Duration) {
	op := calls.Inspect(c.keys.Key(name))
	op.Rank, op.Done = batch.Background, func(r batch.Result) {
		attrs := []slog.Attr{slog.String("name", name), slog.Duration("waited", waited.Round(time.Millisecond))}
		if s, err := calls.ReadStatus(r.Reply); err == nil {
			attrs = append(attrs, slog.String("holder", s.Owner), slog.Int64("token", s.Token),
				slog.Duration("held_for", s.HeldFor), slog.Int("waiters", s.Waiters))
		}
		c.log.Print(slog.LevelWarn, "still waiting for a lease", attrs...)
	}
	c.batcher.Submit(op)
}

// Revoke ends the lease with this token. Its holder learns at once, or without
// Pub/Sub at its next renewal. The name is not freed, since the holder may still be
// working: that takes its Release, or its expiry and takeover delay. If the lease is
// over already, Revoke ends what is left of its minimum hold.
//
// If the token is not a holder's, nothing changes and the error is ErrNotHolder.
func (c *Client) Revoke(ctx context.Context, name string, token int64) error {
	err := checkName(name)
	if tokenErr := keys.CheckToken(token); tokenErr != nil {
		err = invalid("%v", tokenErr)
	}
	if err == nil {
		err = c.revoke(ctx, name, token)
	}
	if err != nil {
		return failed("revoke", name, err)
	}
	return nil
}

func (c *Client) revoke(ctx context.Context, name string, token int64) error {
	value, err := c.call(ctx, calls.Revoke(c.keys.Key(name), c.revocations, token))
	if err != nil {
		return err
	}
	status, err := calls.ReadRevocation(value)
	switch {
	case err != nil || status == nil:
		return err
	case status.Holders == 0:
		return fmt.Errorf("%w: the name is free", ErrNotHolder)
	case status.Holders > 1:
		return fmt.Errorf("%w: none of its %d holders has token %d", ErrNotHolder, status.Holders, token)
	}
	return fmt.Errorf("%w: %q has token %d, not %d", ErrNotHolder, status.Owner, status.Token, token)
}
