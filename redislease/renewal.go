package redislease

import (
	"context"
	"time"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/pause"
)

// extendAfter spares a handed-over lease its extension if the work is brief.
const extendAfter = 100 * time.Millisecond

// Renew extends the lease to a full TTL now. Only WithManualRenewal needs it.
// If the lease has ended it returns what Err does; after any other error the
// lease is still held, until its old deadline.
func (l *Lease) Renew(ctx context.Context) error {
	began := time.Now()
	for failures := 1; ; failures++ {
		done := make(chan error, 2) // for the answer, and the news that it is overdue
		wanted := ctx.Err() == nil  // outside mu, which the lease's own context takes
		l.mu.Lock()
		if now := time.Now(); l.live(now) && wanted {
			l.sendRenewal(now, done)
		}
		l.mu.Unlock()

		var err error
		select {
		case err = <-done:
		case <-l.ctx.Done():
		case <-ctx.Done():
			err = contextError(ctx)
		}
		if ended := l.Err(); ended != nil || err == nil {
			return ended
		}
		if !worthResending(err, failures, time.Since(began)) {
			return failed("renew", l.name, err)
		}
		pause.For(ctx, retryIn(failures, time.Second))
	}
}

// tick runs when the schedule says that something is due.
func (l *Lease) tick() {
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
	if !l.manual && !now.Before(l.renewAt) {
		// If this one hangs, another goes while there is still time.
		l.renewAt = now.Add(min(max(l.deadline.Sub(now)/3, 5*time.Millisecond), 2*time.Second))
		if l.renewal == nil || !l.renewal.Queued() {
			l.sendRenewal(now, nil)
		}
	}
	l.arm()
}

// renewed takes Redis's answer to a renewal, on a flight's goroutine.
func (l *Lease) renewed(op *batch.Op, asked time.Time, r renewal) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if !l.live(now) { // a reply that comes after the deadline revives nothing
		return l.err
	}
	if l.renewal == op {
		l.renewal = nil
	}
	switch {
	case r.err != nil:
		return l.renewalFailed(r.err, asked, now)
	case r.loss.reason != 0:
		l.end(l.lost(r.loss.reason, r.loss.cause), now)
	default:
		l.renewalSucceeded(asked, r.sent, now)
	}
	return l.err
}

// The methods below need mu held.

func (l *Lease) sendRenewal(now time.Time, done chan<- error) {
	var op *batch.Op
	op = renewOp(l.ticket, l.token, l.deadline, func(r renewal) {
		if err := l.renewed(op, now, r); done != nil {
			done <- err
		}
	})
	if done != nil {
		op.Overdue = func(r batch.Result) { done <- classify(r.Err) }
	}
	l.renewal, l.awaited = op, done != nil
	l.c.submit(op)
}

func (l *Lease) renewalSucceeded(asked, sent, now time.Time) {
	e := Event{Kind: Renewed, Latency: now.Sub(asked), Remaining: l.deadline.Sub(now), Provisional: l.provisional}
	l.extend(sent)
	l.failures, l.trouble = 0, nil
	if l.renewal != nil && !l.awaited && l.renewal.Withdraw() { // a repeat would only hold up other leases
		l.renewal = nil
	}
	l.report(e, now)
	if e.Latency > (l.terms.ttl-l.terms.renewEvery)/4 {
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

func (l *Lease) renewalFailed(err error, asked, now time.Time) error {
	l.report(Event{Kind: RenewFailed, Latency: now.Sub(asked), Err: err}, now)
	if !safeUntil(asked, l.terms.ttl).After(l.deadline) && !l.provisional {
		return err // a later renewal has succeeded since
	}
	l.failures++
	l.trouble = err
	l.renewAt = now.Add(retryIn(l.failures, min(l.deadline.Sub(now)/3, time.Second)))
	l.arm()
	return err
}

// extend counts a full TTL from when a successful request was sent. Replies
// can come out of order, so it never moves the deadline back.
func (l *Lease) extend(sent time.Time) {
	l.provisional = false
	if deadline := safeUntil(sent, l.terms.ttl); deadline.After(l.deadline) {
		l.deadline = deadline
		l.renewAt = sent.Add(min(l.terms.renewEvery, deadline.Sub(sent)*19/20))
	}
}

// inherit gives a handed-over lease the deadline of its place.
func (l *Lease) inherit(sent, now time.Time) {
	l.provisional = true
	l.deadline = safeUntil(sent, l.terms.period)
	l.renewAt = now.Add(min(extendAfter, l.terms.renewEvery, l.deadline.Sub(now)/8))
}

// warnAt is when the alert is due. A handed-over lease starts short, and is in
// trouble only once its extension has used half of the time that it had.
func (l *Lease) warnAt() time.Time {
	before := l.terms.warnBefore
	if l.provisional {
		before = min(before, l.deadline.Sub(l.granted)/2)
	}
	return l.deadline.Add(-before)
}

func (l *Lease) signal() {
	if l.expiring {
		select {
		case l.alert <- struct{}{}:
		default:
		}
	}
}

// arm schedules the lease's end, and its next renewal or alert.
func (l *Lease) arm() {
	end := l.deadline
	if l.stallLimit > 0 && l.stallLimit < end.Sub(l.progressed) {
		end = l.progressed.Add(l.stallLimit)
	}
	l.c.ends.set(&l.ending, end)

	var chore time.Time
	if !l.manual {
		chore = l.renewAt
	}
	if !l.expiring {
		chore = earlier(chore, l.warnAt())
	}
	if !chore.IsZero() {
		l.c.chores.set(&l.chore, chore)
	}
}
