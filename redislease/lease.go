package redislease

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/keys"
)

// Lease is one grant of a name. It renews itself until it is released or lost,
// and costs no goroutine or connection meanwhile. It is safe for concurrent use.
type Lease struct {
	c      *Client
	terms  *terms
	ticket *ticket
	name   string
	token  int64
	slot   int

	ctx        leaseContext
	cancel     context.CancelCauseFunc
	cancelWork context.CancelCauseFunc // Do's, or nil

	chore, ending entry // in the client's schedules

	mu          sync.Mutex
	err         error // why it ended; never cleared
	followers   map[*follower]struct{}
	granted     time.Time
	deadline    time.Time
	renewAt     time.Time
	progressed  time.Time
	stallLimit  time.Duration
	manual      bool
	provisional bool
	expiring    bool
	alert       chan struct{} // made on demand
	renewal     *batch.Op     // the latest unanswered one
	awaited     bool          // by a call of Renew
	failures    int           // of renewal, in a row
	trouble     error         // the last of them

	floor      int64     // the highest fence that a store has reported
	releaser   *releaser // of Release, unless that failed
	releasers  int       // how many were started
	lostUnseen error     // a loss that only the release showed
	concluded  bool      // the last event was sent
	exported   bool      // so the grant is not this lease's to release
	unused     bool      // its caller never received it
}

func newLease(ctx context.Context, t *ticket, req *request, g grant) *Lease {
	l := &Lease{c: t.c, terms: t.terms, ticket: t, name: req.name, token: g.token, slot: g.slot, cancelWork: req.cancelWork}
	if !req.inGroup { // see entrust
		l.stallLimit, l.manual = req.stallLimit, req.manual
	}
	l.ctx.lease, l.chore.owner, l.ending.owner = l, l, l
	l.ctx.Context, l.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	return l
}

// start begins the lease's life, and reports false if the client is closing.
func (l *Lease) start(h holding, asked time.Time) (ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.c.update(func() {
		ok = !l.c.draining.Load()
		if ok {
			l.c.leases[l] = struct{}{}
		}
	})
	if !ok {
		l.endContexts(ErrClosed)
		return false
	}
	now := time.Now()
	l.granted, l.progressed = now, now
	if h.provisional {
		l.inherit(h.sent, now)
	} else {
		l.extend(h.sent)
	}
	l.report(Event{Kind: Granted, Latency: now.Sub(asked), Takeover: h.takeover}, now)
	l.arm()
	return true
}

// Name returns the name that is leased.
func (l *Lease) Name() string { return l.name }

// Token returns the fencing token, from 1 to 2^53-1. It is above every earlier
// token for the name, and does not change on renewal.
func (l *Lease) Token() int64 { return l.token }

// TakeoverDelay returns how long after its expiry the name is kept from others.
func (l *Lease) TakeoverDelay() time.Duration { return l.terms.delay }

// Context ends when the lease does, before Redis could grant the name again;
// context.Cause then returns what Err does. It has the values of the context
// given to Acquire, but not its deadline or cancellation.
func (l *Lease) Context() context.Context { return &l.ctx }

// Err returns nil while the lease is held, and then ErrReleased or a
// *LostError. It reads the clock, so it is right straight after a pause.
func (l *Lease) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.live(time.Now())
	return l.err
}

// Deadline returns when the lease will end unless it is renewed.
func (l *Lease) Deadline() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.deadline
}

// Expiring returns a channel that gets one signal when less than WarnBefore is
// left. A renewal that ends the alert takes back a signal that nobody has read.
func (l *Lease) Expiring() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.alert == nil {
		l.alert = make(chan struct{}, 1)
		l.signal()
	}
	return l.alert
}

// Progress says that the work is moving. See WithStallLimit.
func (l *Lease) Progress() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := time.Now(); l.live(now) {
		l.progressed = now
	}
}

// Lose ends the lease now and stops renewing it. The name stays taken until
// Release, or until the takeover delay is over.
//
// If cause has a FenceMax() int64 method, as a store's refusal does, Release
// lifts the name's counter above that fence, which heals a token that fell.
func (l *Lease) Lose(cause error) {
	var fence interface{ FenceMax() int64 }
	if errors.As(cause, &fence) {
		floor := min(fence.FenceMax(), keys.MaxToken)
		l.mu.Lock()
		if floor > max(l.floor, l.token) {
			l.floor = floor
		}
		l.mu.Unlock()
	}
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

// live reports whether the lease is held, and first ends it if its time is up.
func (l *Lease) live(now time.Time) bool {
	stalled := l.stallLimit > 0 && now.Sub(l.progressed) >= l.stallLimit
	switch {
	case l.err != nil:
	case stalled && l.deadline.Sub(l.progressed) > l.stallLimit:
		l.end(l.lost(ReasonStalled, fmt.Errorf("no progress for %v", l.stallLimit)), now)
	case !now.Before(l.deadline):
		l.end(l.lost(ReasonExpired, l.trouble), now)
	}
	return l.err == nil
}

// end cancels the contexts under mu, so whoever sees an Err finds them ended.
func (l *Lease) end(err error, now time.Time) {
	l.err = err
	l.endContexts(err)
	l.c.chores.remove(&l.chore)
	l.c.ends.remove(&l.ending)
	if l.renewal != nil {
		l.renewal.Withdraw()
		l.renewal = nil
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

func (l *Lease) endContexts(cause error) {
	l.cancel(cause)
	if l.cancelWork != nil {
		l.cancelWork(cause)
	}
	for f := range l.followers {
		f.cancel(cause)
	}
}

// report completes an event with the lease's state, and sends it.
func (l *Lease) report(e Event, now time.Time) {
	e.Name, e.Token, e.Time, e.Deadline, e.Held = l.name, l.token, now, l.deadline, now.Sub(l.granted)
	e.Limit, e.Slot = l.Limit(), l.slot
	if e.Remaining == 0 {
		e.Remaining, e.Provisional = max(l.deadline.Sub(now), 0), l.provisional
	}
	l.c.report(e)
}
