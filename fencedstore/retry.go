package fencedstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/fencepost/fencepost/internal/pause"
)

const retryFor = 30 * time.Second

var retryBackoff = pause.Backoff{First: 5 * time.Millisecond, Max: 250 * time.Millisecond}

// retry calls try, and again after each transient error until retryFor has gone
// by, or ctx or the holder has ended.
func (w *Writer) retry(ctx context.Context, try func(context.Context) error) error {
	start := time.Now()
	err := try(ctx)
	if err == nil || !transient(err) {
		return err
	}
	// The first try goes without this timer, which most writes would never use.
	bounded, cancel := context.WithDeadline(ctx, start.Add(retryFor))
	defer cancel()
	for failures := 1; ; failures++ {
		pause.For(bounded, retryBackoff.After(failures))
		if why := w.mayStart(ctx); why != nil {
			return &stoppedError{fault: err, why: why}
		}
		if bounded.Err() != nil {
			return &stoppedError{fault: err, why: fmt.Errorf("it has lasted %v", retryFor)}
		}
		next := try(bounded)
		switch {
		case next == nil:
			return nil
		case bounded.Err() != nil && errors.Is(next, bounded.Err()):
			// This try was only cut short: err still names the fault.
		case transient(next):
			err = next
		default:
			return next
		}
	}
}

// transient reports whether another try may end differently. Network errors count
// even when a Store has not marked them.
func transient(err error) bool {
	if errors.Is(err, ErrTooLarge) {
		return false
	}
	var network *net.OpError
	return errors.Is(err, ErrUnknownOutcome) || errors.Is(err, ErrUnavailable) ||
		errors.As(err, &network) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// stoppedError is a transient error, and the reason that it was not retried.
type stoppedError struct {
	fault, why error
}

func (e *stoppedError) Error() string {
	return fmt.Sprintf("%v (not retried further: %v)", e.fault, e.why)
}

func (e *stoppedError) Unwrap() []error { return []error{e.fault, outsideError{e.why}} }

// ended is ctx.Err, with the cause as well where there is one.
func ended(ctx context.Context) error {
	err := ctx.Err()
	if err == nil {
		return nil
	}
	if cause := context.Cause(ctx); !errors.Is(err, cause) {
		return fmt.Errorf("%w: %w", err, outsideError{cause})
	}
	return err
}

// outsideError is why a context or a holder ended. That can be a store's answer
// to another call, which must not pass for the answer to this one, so it matches
// whatever its cause does except this package's errors.
type outsideError struct{ cause error }

func (e outsideError) Error() string { return e.cause.Error() }

func (e outsideError) Is(target error) bool {
	answers := []error{ErrFenced, ErrConflict, ErrDataLost, ErrKeyReused, ErrTooLarge, ErrNotFound, ErrUnknownOutcome, ErrUnavailable, ErrInvalid}
	isAnswer := slices.ContainsFunc(answers, func(answer error) bool { return errors.Is(target, answer) })
	return !isAnswer && errors.Is(e.cause, target)
}

func (e outsideError) As(target any) bool {
	switch target.(type) {
	case **FencedError, **ConflictError, **UnknownOutcomeError, *interface{ FenceMax() int64 }:
		return false
	}
	return errors.As(e.cause, target)
}
