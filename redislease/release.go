package redislease

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/fencepost/fencepost/internal/batch"
)

const (
	releaseWait  = 5 * time.Second
	releaseGrace = time.Second // after the caller's context has ended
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
	done := make(chan handBackResult, 1)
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
		l.c.newHandBack(l.key, l.id, floor, l.terms, done).send()
		result = awaitHandBack(ctx, done)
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

func awaitHandBack(ctx context.Context, done <-chan handBackResult) handBackResult {
	timer := time.NewTimer(releaseWait)
	defer timer.Stop()
	for cancelled := ctx.Done(); ; {
		select {
		case result := <-done:
			return result
		case <-cancelled:
			cancelled = nil
			timer.Reset(releaseGrace)
		case <-timer.C:
			return handBackResult{err: unavailable(errNoAnswer)}
		}
	}
}

// handBack gives an id's lease or place back to Redis. It has no goroutine:
// each failure sets a timer for the next try, until the client closes or
// whatever the id had must have expired.
type handBack struct {
	c        *Client
	key      [1]string
	args     []any
	began    time.Time
	lifetime time.Duration
	failures int
	done     chan<- handBackResult // told once, of success or of an outage; may be nil
}

type handBackResult struct {
	revoked bool
	err     error
}

// handBack gives back, in the background, an id under which no work runs.
func (c *Client) handBack(key, id string, t *terms) {
	c.update(func() { c.handBacks++ })
	c.newHandBack(key, id, 0, t, nil).send()
}

// newHandBack leaves it to the caller to count it in c.handBacks.
func (c *Client) newHandBack(key, id string, floor int64, t *terms, done chan<- handBackResult) *handBack {
	h := &handBack{c: c, key: [1]string{key}, args: []any{id}, began: time.Now(), lifetime: t.ttl + t.delay, done: done}
	if floor > 0 {
		h.args = append(h.args, floor)
	}
	return h
}

func (h *handBack) send() {
	h.c.calls.Submit(&batch.Op{Name: "release", Keys: h.key[:], Args: h.args, Done: h.answered})
}

func (h *handBack) answered(r batch.Result) {
	var result handBackResult
	if r.Err == nil {
		reply, _ := r.Reply.(string)
		outcome, message, handedOff := strings.Cut(reply, " ")
		if handedOff {
			h.c.deliver(message)
		}
		result.revoked = outcome == "revoked"
	} else {
		h.failures++
		result.err = classify(r.Err)
		if elapsed := time.Since(h.began); errors.Is(result.err, ErrUnavailable) {
			quick := worthResending(h.failures, elapsed)
			if !quick {
				h.tell(result)
			}
			if quick || elapsed < h.lifetime && h.c.life.Err() == nil {
				time.AfterFunc(backoff(h.failures, time.Second/2), h.send)
				return
			}
		}
	}
	h.c.update(func() { h.c.handBacks-- })
	h.tell(result)
}

func (h *handBack) tell(result handBackResult) {
	if h.done != nil {
		h.done <- result
		h.done = nil
	}
}
