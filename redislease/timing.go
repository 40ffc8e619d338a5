package redislease

import (
	"context"
	"fmt"
	"time"

	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/redislease/internal/calls"
	"github.com/fencepost/fencepost/redislease/internal/schedule"
	"github.com/fencepost/fencepost/redislease/internal/upkeep"
)

// timing is the part of a Lease that knows when it ends, and warns of that.
type timing struct {
	granted     time.Time
	deadline    time.Time // the grant's, as last told
	progressed  time.Time
	stallLimit  time.Duration
	alarm       schedule.Entry // for the alert or the end, whichever is next
	alert       chan struct{}  // made on demand
	retaken     chan struct{}  // likewise
	trouble     error          // of the last renewal
	provisional bool
	expiring    bool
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

// TakenBack returns a channel that gets a signal after a restart or a failover has lost
// the lease, and it has been taken back. Whatever else that Redis held may be lost too.
func (l *Lease) TakenBack() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.takenBack()
}

// Progress says that the work is moving. See WithStallLimit.
func (l *Lease) Progress() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := time.Now(); l.live(now) {
		l.progressed = now
	}
}

// Renew extends the lease to a full TTL now. Only WithManualRenewal needs it.
// If the lease has ended it returns what Err does; after any other error the
// lease is still held, until its old deadline.
func (l *Lease) Renew(ctx context.Context) error {
	began := time.Now()
	for failures := 1; ; failures++ {
		var done <-chan error
		if ctx.Err() == nil && l.Err() == nil {
			done = l.grant.Renew()
		}
		var err error
		select {
		case err = <-done:
		case <-l.Context().Done():
		case <-ctx.Done():
			err = contextError(ctx)
		}
		if ended := l.Err(); ended != nil || err == nil {
			return ended
		}
		if !calls.WorthResending(err, failures, time.Since(began)) {
			return failed("renew", l.name, err)
		}
		pause.For(ctx, calls.RetryIn(failures, time.Second))
	}
}

// holder is a Lease as its grant and its schedule see it.
type holder Lease

func (h *holder) Err() error { return (*Lease)(h).Err() }

// Tick raises the alert, or ends the lease.
func (h *holder) Tick() {
	l := (*Lease)(h)
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if !l.live(now) {
		return
	}
	if !l.expiring && !now.Before(l.warnAt()) {
		l.expiring = true
		l.signal()
		l.report(Event{Kind: Expiring, Err: l.trouble}, now)
	}
	l.arm()
}

func (h *holder) Renewed(r upkeep.Renewal) {
	l := (*Lease)(h)
	l.mu.Lock()
	defer l.mu.Unlock()
	switch now := time.Now(); {
	case !l.live(now):
	case r.Err != nil:
		l.report(Event{Kind: RenewFailed, Latency: r.Latency, Err: r.Err}, now)
		if !r.Outdated {
			l.trouble = r.Err
		}
	case r.Loss != "":
		l.end(lostError(l.name, l.token, r.Loss), now)
	default:
		l.extend(r, now)
	}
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

// extend takes a renewal that succeeded.
func (l *Lease) extend(r upkeep.Renewal, now time.Time) {
	e := Event{Kind: Renewed, Latency: r.Latency, Remaining: l.deadline.Sub(now), Provisional: l.provisional}
	l.provisional, l.trouble = false, nil
	if r.Deadline.After(l.deadline) {
		l.deadline = r.Deadline
	}
	l.report(e, now)
	if r.Moved != nil {
		l.c.update(func() { l.c.listenerOf(r.Moved) })
	}
	if r.Retaken {
		l.report(Event{Kind: TakenBack}, now)
		select {
		case l.takenBack() <- struct{}{}:
		default:
		}
	}
	if terms := l.grant.Terms; r.Latency > (terms.TTL-terms.RenewEvery)/4 {
		e.Kind = RenewSlow
		l.report(e, now)
	}
	if l.expiring && now.Before(l.warnAt()) {
		l.expiring = false
		select {
		case <-l.alert:
		default:
		}
		l.report(Event{Kind: Recovered}, now)
	}
	l.arm()
}

// warnAt is when the alert is due. A handed-over lease starts short, and is in
// trouble only once its extension has used half of the time that it had.
func (l *Lease) warnAt() time.Time {
	before := l.grant.Terms.WarnBefore
	if l.provisional {
		before = min(before, l.deadline.Sub(l.granted)/2)
	}
	return l.deadline.Add(-before)
}

func (l *Lease) takenBack() chan struct{} {
	if l.retaken == nil {
		l.retaken = make(chan struct{}, 1)
	}
	return l.retaken
}

func (l *Lease) signal() {
	if l.expiring {
		select {
		case l.alert <- struct{}{}:
		default:
		}
	}
}

// arm schedules the lease's alert, or its end if that comes first.
func (l *Lease) arm() {
	at := l.deadline
	if !l.expiring {
		at = l.warnAt()
	}
	if l.stallLimit > 0 && l.stallLimit < at.Sub(l.progressed) {
		at = l.progressed.Add(l.stallLimit)
	}
	l.c.ends.Set(&l.alarm, at)
}
