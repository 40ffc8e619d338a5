package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/redislease"
)

// longestInLine is when a name that waits for a permit tries again, if nothing wakes it.
const longestInLine = time.Hour

// errPermitFailed marks an error that is the fault of neither the name nor the worker.
var errPermitFailed = errors.New("the permit was lost or out of reach")

// DoWithPermit caps the runs that have something in common, such as a tenant. It
// calls fn under one of n permits of the lease name permit, as
// [redislease.Client.TryDo] does with [redislease.WithPermits]. ctx must come from
// a handler's context or its lease's.
//
// If no permit is free its error matches [redislease.ErrHeld], and the handler
// must return that. The name then sleeps in a line, with no slot, until a permit is
// released. What a run costs does not grow with the line. If the permit is lost, as
// in a restart of Redis, or cannot be asked for, that error costs no attempt.
func DoWithPermit(ctx context.Context, permit string, n int, fn func(context.Context) error) error {
	r, ok := ctx.Value(runKey{}).(*run)
	if !ok {
		return invalid(errors.New("fleet: DoWithPermit needs the context of a handler"))
	}
	var held *redislease.Lease
	err := r.worker.leases.TryDo(ctx, permit, func(ctx context.Context, lease *redislease.Lease) error {
		held = lease
		r.advance(permit) // more than one may be free
		return fn(ctx)
	}, redislease.WithPermits(n))
	switch {
	case held != nil:
		if r.advance(permit); err != nil && errors.Is(held.Err(), redislease.ErrLost) {
			return kindError{errPermitFailed, err}
		}
	case errors.Is(err, redislease.ErrUnavailable):
		return kindError{errPermitFailed, err}
	case errors.Is(err, redislease.ErrHeld):
		return fmt.Errorf("%w: %w", sleepError{pause.Jitter(longestInLine), permit}, err)
	}
	return err
}

// advance leaves a permit's line, and wakes the next name in it. If that fails,
// the first in line still polls.
func (r *run) advance(permit string) {
	ctx, cancel := context.WithTimeout(r.lease.Context(), callTimeout)
	defer cancel()
	for again := true; again; {
		again, _ = r.worker.set.advance(ctx, permit, r.name)
	}
}
