package redislease

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	releaseWait  = 5 * time.Second
	releaseGrace = time.Second // after the caller's context has ended
)

// Release says that the work has stopped. It ends the lease's context, and
// frees the name at once or hands it on, unless a minimum hold is running. Call
// it after a loss too, which spares the next holder the takeover delay.
//
// It works with a cancelled ctx, twice, and after Close. It waits for Redis for
// up to 5 s, and no more than 1 s once ctx has ended. If that fails the error
// matches ErrUnavailable, and it keeps trying in the background until Close or
// the end of the takeover delay.
//
// The error matches ErrLost if the lease had already been lost, or if Redis's
// answer shows that it was revoked, or that the name was not this holder's any
// more. The lease's last event waits for that answer, for as long as Release does.
func (l *Lease) Release(ctx context.Context) (err error) {
	span := l.c.startSpan(ctx, "release", l.name)
	defer func() { span.End(l.token, err) }()
	r := l.beginRelease()
	if r == nil {
		return nil
	}
	select {
	case <-r.settled:
	case <-ctx.Done():
		select {
		case <-r.settled:
		case <-time.After(releaseGrace):
		}
	}

	result := r.outcome()
	lost := l.endRelease(r, result)
	switch {
	case result.err == nil:
		return lost
	case lost == nil:
		return failed("release", l.name, result.err)
	}
	return fmt.Errorf("%w; release failed too: %w", lost, result.err)
}

// Decline is Release for a lease under which no work has started: it gives up
// the minimum hold too, so that another replica can do the job.
func (l *Lease) Decline(ctx context.Context) error {
	l.markUnused()
	return l.Release(ctx)
}

// markUnused says that no work was done under the lease, so its release keeps no minimum hold.
func (l *Lease) markUnused() {
	l.mu.Lock()
	l.unused = true
	l.mu.Unlock()
	l.ticket.quote(0)
}

// beginRelease ends the lease here. Calls share one releaser while it serves.
// An exported lease has none.
func (l *Lease) beginRelease() *releaser {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.exported {
		return nil
	}
	if now := time.Now(); l.live(now) {
		l.end(ErrReleased, now)
	}
	if l.releaser == nil || l.releaser.floor != l.floor {
		l.releasers++
		l.releaser = l.ticket.release(l.floor)
	}
	return l.releaser
}

// endRelease sends the lease's last event if that is still due, and returns its loss, if any.
func (l *Lease) endRelease(r *releaser, result releaseResult) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if result.err != nil && l.releaser == r {
		l.releaser = nil
	}
	if errors.Is(l.err, ErrLost) {
		return l.err
	}

	// That the name is another's proves a loss only if nothing of ours can have
	// freed it, and the lease should still have been live (L5).
	proven := !l.unused && l.releasers == 1 && !result.firstCopy.IsZero() && result.firstCopy.Before(l.deadline)
	if reason := result.loss.reason; l.lostUnseen == nil && (reason == ReasonRevoked || reason != 0 && proven) {
		l.lostUnseen = l.lost(reason, result.loss.cause)
	}
	l.conclude(l.lostUnseen, time.Now())
	return l.lostUnseen
}
