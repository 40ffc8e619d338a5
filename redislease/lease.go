package redislease

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/redislease/internal/calls"
	"github.com/fencepost/fencepost/redislease/internal/upkeep"
)

// Lease is one grant of a name. It renews itself until it is released or lost,
// and costs no goroutine or connection meanwhile. It is safe for concurrent use.
type Lease struct {
	c      *Client
	grant  *upkeep.Grant // what Redis sees
	name   string
	turn   *turn // or nil
	token  int64
	slot   int
	parent context.Context // that it was asked for under

	mu     sync.Mutex    // taken before the grant's
	err    error         // why it ended; never cleared
	ctx    *leaseContext // made on demand, with a scope
	scopes []*scope      // that end with it
	timing
	ending
}

func newLease(ctx context.Context, c *Client, g *upkeep.Grant, name string, granted calls.Granted) *Lease {
	l := &Lease{c: c, grant: g, name: name, token: granted.Token, slot: granted.Slot}
	l.parent, l.alarm.Owner = ctx, (*holder)(l)
	return l
}

// start begins the lease's life. hold makes it the grant's holder, and returns its deadline,
// or a zero time if it cannot. start returns ErrClosed if the client is closing.
func (l *Lease) start(a *acquisition, takeover bool, hold func(upkeep.Start) (deadline time.Time, provisional bool)) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	l.c.update(func() {
		if l.c.draining.Load() {
			err = ErrClosed
			return
		}
		l.c.leases[l] = struct{}{}
		l.c.listenerOf(a.server)
	})
	if err == nil {
		l.deadline, l.provisional = hold(upkeep.Start{Token: l.token, Label: a.Label, Server: a.server, Now: now, Manual: a.manual && !a.inGroup})
		if l.deadline.IsZero() {
			err = errTurnOver
			l.c.update(func() { delete(l.c.leases, l) })
		}
	}
	if err != nil {
		l.err, l.passedOn, l.concluded = err, true, true
		return err
	}
	l.granted, l.progressed = now, now
	if !a.inGroup { // see giveToCaller
		l.stallLimit = a.stallLimit
	}
	l.report(Event{Kind: Granted, Latency: now.Sub(a.waiter.Began), Takeover: takeover}, now)
	l.arm()
	return nil
}

// Name returns the name that is leased.
func (l *Lease) Name() string { return l.name }

// Token returns the fencing token, from 1 to 2^53-1. It is above every earlier
// token for the name, and does not change on renewal.
func (l *Lease) Token() int64 { return l.token }

// TakeoverDelay returns how long after its expiry the name is kept from others.
func (l *Lease) TakeoverDelay() time.Duration { return l.grant.Terms.Delay }

// Context ends when the lease does, before Redis could grant the name again;
// context.Cause then returns what Err does. It has the values of the context
// given to Acquire, but not its deadline or cancellation.
func (l *Lease) Context() context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx == nil {
		s := newScope(context.WithoutCancel(l.parent))
		l.ctx = &leaseContext{s.ctx, l}
		l.attach(s)
	}
	return l.ctx
}

// Err returns nil while the lease is held, and then ErrReleased or a
// *LostError. It reads the clock, so it is right straight after a pause.
func (l *Lease) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.live(time.Now())
	return l.err
}

// Lose ends the lease now and stops renewing it. The name stays taken until
// Release, or until the takeover delay is over.
//
// If cause has a FenceMax() int64 method, as a store's refusal does, Release
// lifts the name's counter above that fence, which heals a token that fell.
func (l *Lease) Lose(cause error) {
	var floor int64
	var fence interface{ FenceMax() int64 }
	if errors.As(cause, &fence) {
		floor = min(fence.FenceMax(), keys.MaxToken)
	}
	l.mu.Lock()
	if floor > max(l.floor, l.token) {
		l.floor = floor
	}
	if l.vacated && !l.concluded { // the refusal of a save that went with the release
		l.lostUnseen = l.lost(ReasonGivenUp, cause)
	}
	l.mu.Unlock()
	l.lose(ReasonGivenUp, cause)
}

func (l *Lease) lose(reason LossReason, cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := time.Now(); l.live(now) {
		l.end(l.lost(reason, cause), now)
	}
}

func (l *Lease) lost(reason LossReason, cause error) error {
	return &LostError{Name: l.name, Token: l.token, Reason: reason, Cause: cause}
}

// The methods below need mu held.

// end cancels the contexts under mu, so whoever sees an Err finds them ended.
func (l *Lease) end(err error, now time.Time) {
	l.err = err
	for _, s := range l.scopes {
		s.end(err)
	}
	l.c.ends.Remove(&l.alarm)
	if l.vacated {
		l.grant.Vacate()
	} else {
		l.grant.Stop()
	}
	if errors.Is(err, ErrLost) { // a release is concluded by Redis's answer
		l.conclude(err, now)
	}
}

// conclude sends the lease's one last event, of a loss or with nil of a release.
func (l *Lease) conclude(lost error, now time.Time) {
	if l.concluded {
		return
	}
	l.concluded = true
	if lost != nil {
		l.report(Event{Kind: Lost, Err: lost}, now)
	} else {
		l.report(Event{Kind: Released}, now)
	}
	l.c.update(func() { delete(l.c.leases, l) })
}

// report completes an event with the lease's state, and sends it. now may be zero.
func (l *Lease) report(e Event, now time.Time) {
	if !l.c.wants(&e) {
		return
	}
	if now.IsZero() {
		now = time.Now()
	}
	e.Name, e.Token, e.Time, e.Deadline, e.Held = l.name, l.token, now, l.deadline, now.Sub(l.granted)
	e.Limit, e.Slot = l.Limit(), l.slot
	if e.Remaining == 0 {
		e.Remaining, e.Provisional = max(l.deadline.Sub(now), 0), l.provisional
	}
	l.c.report(e)
}
