package redislease

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// What a waiter tells its caller when it gives up.

var errWaitLimit = errors.New("the wait limit has passed")

// firstAnswerGrace is how long even the shortest wait limit allows for Redis's first answer.
const firstAnswerGrace = 250 * time.Millisecond

// limitPassed ends the wait, or returns a last limit for the first answer.
func (w *waiter) limitPassed() (<-chan time.Time, error) {
	grace := firstAnswerGrace - time.Since(w.began)
	if grace <= 0 || !w.seen.at.IsZero() || w.trouble != nil {
		return nil, errWaitLimit
	}
	w.overLimit = true
	return time.After(grace), nil
}

// contextError matches both a context's error and its cause.
func contextError(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}

// outage returns what is wrong with Redis, if anything. Silence counts, since
// go-redis can take longer to report a dead server than a caller waits.
func (w *waiter) outage() error {
	tolerated := 50 * time.Millisecond
	if !w.seen.at.IsZero() {
		tolerated = 250 * time.Millisecond
	}
	if w.trouble == nil && !w.silent.IsZero() && time.Since(w.silent) > tolerated {
		return unavailable(errNoAnswer)
	}
	return w.trouble
}

func (w *waiter) withOutage(err error) error {
	if outage := w.outage(); outage != nil {
		return fmt.Errorf("%w; %w", err, outage)
	}
	return err
}

func (w *waiter) limitError(ctx context.Context) error {
	if w.seen.at.IsZero() {
		if outage := w.outage(); outage != nil {
			return outage
		}
		return unavailable(errNoAnswer)
	}
	held := &HeldError{Status: Status{Name: w.name, Token: w.seen.token}}
	if w.outage() == nil {
		ctx, cancel := context.WithTimeout(ctx, firstAnswerGrace)
		defer cancel()
		if status, err := w.c.Inspect(ctx, w.name); err == nil {
			held.Status = status
		}
	}
	return w.withOutage(held)
}
