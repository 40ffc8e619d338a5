package redislease

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/fencepost/fencepost/redislease/internal/calls"
	"github.com/fencepost/fencepost/redislease/internal/upkeep"
)

// releaseGrace is how long Release waits for Redis after the caller's context has ended.
const releaseGrace = time.Second

// ending is the part of a Lease that says how it ended.
type ending struct {
	floor      int64       // the highest fence that a store has reported
	lostUnseen error       // a loss that only the release showed
	vouched    atomic.Bool // by a fence that does not share Redis's losses
	vacated    bool        // its grant outlasts it, for the next member or a script that releases it
	passedOn   bool        // so the grant is another's now
	concluded  bool        // the last event was sent
}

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
	return l.awaitRelease(&patience{ctx: ctx}, l.beginRelease())
}

// patience is how long a caller waits for its releases: until releaseGrace after ctx has ended.
type patience struct {
	ctx   context.Context
	until time.Time // zero until that is noticed
}

func (p *patience) wait(settled <-chan struct{}) {
	select {
	case <-settled:
	case <-p.ctx.Done():
		if p.until.IsZero() {
			p.until = time.Now().Add(releaseGrace)
		}
		select {
		case <-settled:
		case <-time.After(time.Until(p.until)):
		}
	}
}

func (l *Lease) awaitRelease(p *patience, r *upkeep.Release) error {
	if r == nil {
		return nil
	}
	p.wait(r.Settled())
	loss, err := l.grant.Outcome(r)
	lost := l.endRelease(loss)
	switch {
	case err == nil:
		return lost
	case lost == nil:
		return failed("release", l.name, err)
	}
	return fmt.Errorf("%w; release failed too: %w", lost, err)
}

// Decline is Release for a lease under which no work has started: it gives up
// the minimum hold too, so that another replica can do the job.
func (l *Lease) Decline(ctx context.Context) error {
	l.decline()
	return l.Release(ctx)
}

func (l *Lease) decline() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.turn == nil { // a cohort has no minimum hold to give up
		l.grant.Decline()
	}
}

// beginRelease ends the lease here, before Redis can hear of it.
// It returns nil if there is nothing to tell Redis: the lease was exported, or passed on.
func (l *Lease) beginRelease() *upkeep.Release {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if l.live(now) {
		l.vacated = l.turn != nil
		l.end(ErrReleased, now)
		if found, _ := l.turn.next(now, false); found {
			l.conclude(nil, now) // before the next member's first event
			l.passedOn = true
			l.turn.passOn()
		}
	}
	if l.passedOn {
		return nil
	}
	return l.grant.Release(l.floor, now)
}

// endRelease takes any loss that the release has shown. It sends the lease's last
// event if that is still due, and returns its loss, if any.
func (l *Lease) endRelease(shown calls.Loss) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if errors.Is(l.err, ErrLost) {
		return l.err
	}
	if l.lostUnseen == nil && shown != "" {
		l.lostUnseen = lostError(l.name, l.token, shown)
	}
	l.conclude(l.lostUnseen, time.Time{})
	return l.lostUnseen
}
