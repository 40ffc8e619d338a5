package redislease

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Release says that the work has stopped. It ends the lease's context, and
// frees the name at once or hands it to the first waiter. Call it after a loss
// too, which spares the next holder the takeover delay.
//
// It works with a cancelled ctx, twice, and after Close. It waits for Redis for
// up to 5 s, and no more than 1 s once ctx has ended. If that fails the error
// matches ErrUnavailable, and it keeps trying in the background until Close or
// the end of the takeover delay. The error matches ErrLost if the lease had
// already been lost, or turns out to have been revoked.
func (l *Lease) Release(ctx context.Context) error {
	l.mu.Lock()
	floor, settled := l.floor, l.settled
	// Counted from before the lease ends, so that Shutdown never sees neither.
	l.c.update(func() { l.c.handBacks++ })
	if now := time.Now(); l.live(now) {
		l.end(ErrReleased, now)
	}
	l.released = true
	l.mu.Unlock()

	result := handBackResult{}
	if settled {
		l.c.update(func() { l.c.handBacks-- })
	} else {
		result = l.c.newHandBack(l.key, l.id, floor, l.terms).sendAndWait(ctx)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.settled = l.settled || result.err == nil && floor == l.floor
	l.revoked = l.revoked || result.revoked
	var lost error
	if errors.Is(l.err, ErrLost) {
		lost = l.err
	} else if l.revoked {
		lost = l.lost(ReasonRevoked, nil)
	}
	switch {
	case result.err == nil:
		return lost
	case lost == nil:
		return failed("release", l.name, result.err)
	}
	return fmt.Errorf("%w; release failed too: %w", lost, result.err)
}

func (l *Lease) isReleased() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.released
}
