package fleet

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/redislease"
)

const (
	// A name whose holder may let go at any moment is looked at again after a
	// wait that grows between these.
	firstLook, lastLook = 20 * time.Millisecond, 5 * time.Second
	// leaveFor is how long a name waits that this worker cannot take, but another may.
	leaveFor = time.Second
	// A slot rests after a lease's error, or a worker would race through its
	// whole backlog against a Redis that refuses every grant.
	pauseAfterError = 100 * time.Millisecond
)

// attempt tries for the lease of a claimed name, and runs the name if it is granted.
func (w *worker) attempt(rec record) {
	if wait := w.holdOff.left(time.Now()); rec.State == Running && wait > 0 {
		w.postpone(rec, wait)
		return
	}
	granted, admitted := false, false
	// What TryDo says of a granted lease, the run has already reported.
	r := newRun(w, rec)
	err := w.leases.TryDo(context.WithValue(w.claiming, runKey{}, r), rec.Name, func(ctx context.Context, lease *redislease.Lease) error {
		granted = true
		r.lease, r.token = lease, lease.Token()
		risky := w.isRisky(rec)
		if admitted = w.admit(r, risky); admitted {
			defer w.dismiss(r, risky)
			defer context.AfterFunc(lease.Context(), func() { w.noteLeaseEnded(r) })()
			r.do(ctx)
		}
		return nil
	}, w.opts.LeaseOptions...)

	var held *redislease.HeldError
	switch {
	case r.cancelled != nil:
		w.makeDue(rec.Name)
	case admitted:
	case granted:
		w.postpone(rec, leaveFor)
	case errors.As(err, &held):
		w.postpone(rec, nextLook(rec, held.Status))
	case errors.Is(err, redislease.ErrClosed), errors.Is(err, redislease.ErrInvalid):
		w.stop(fatalError{err})
		w.postpone(rec, 0)
	case w.claiming.Err() != nil:
		w.postpone(rec, 0)
	default:
		// An error is never read as "free", and is no fault of the name's.
		w.log.Print(slog.LevelWarn, "fleet: cannot take a name's lease, and will try again", slog.String("name", rec.Name), slog.Any("error", err))
		w.postpone(rec, min(max(rec.Age/2, leaveFor), lastLook))
		pause.For(w.claiming, pauseAfterError)
	}
}

// nextLook says when a name whose lease was refused is next worth a try.
func nextLook(rec record, lease redislease.Status) time.Duration {
	const rounding = time.Millisecond
	soon := min(max(rec.Age/2, firstLook), lastLook)
	switch lease.State {
	case redislease.Cooling:
		return lease.Remaining + rounding
	case redislease.Held:
		free := lease.Remaining + lease.TakeoverDelay + rounding
		if rec.State == Running && lease.Token == rec.Token {
			return free // if it lets go sooner, its report says so
		}
		// The holder is outside the fleet, or a worker between two steps.
		return min(soon, free)
	case redislease.Free, redislease.Unknown:
	}
	return soon // others are in line
}

// postpone gives a claimed name back. If that fails, the claim runs out instead.
func (w *worker) postpone(rec record, after time.Duration) {
	ctx, cancel := context.WithTimeout(w.reporting, hideFor)
	defer cancel()
	_, _ = w.set.postpone(ctx, rec.Name, rec.stamp, after)
}

// makeDue makes a name due that was added after a cancel, and has been put off
// because the cancelled run still had its lease. A failure only delays it.
func (w *worker) makeDue(name string) {
	ctx, cancel := context.WithTimeout(w.reporting, hideFor)
	defer cancel()
	if rec, err := w.set.inspect(ctx, name); err == nil && rec.State == Waiting && rec.Token == 0 {
		w.postpone(rec, 0)
	}
}

// isRisky reports whether a name has just crashed and is down to the last of
// several attempts. A crash is charged to every name on the worker, so names
// that are taken over together would all be parked with the one that kills it.
// A worker therefore runs one such name at a time.
func (w *worker) isRisky(rec record) bool {
	attempt := rec.Attempts + 2 // after the crash that is about to be counted
	return rec.State == Running && attempt == w.opts.MaxAttempts && attempt > 2
}

// admit enters a run, unless the worker must not have it now.
func (w *worker) admit(r *run, risky bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.runs[r.name] != nil || risky && w.risky {
		return false
	}
	w.runs[r.name] = r
	w.risky = w.risky || risky
	return true
}

func (w *worker) noteLeaseEnded(r *run) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.runs[r.name] == r {
		w.leaseless[r.name] = true
	}
}

func (w *worker) dismiss(r *run, risky bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.runs, r.name)
	delete(w.leaseless, r.name)
	w.risky = w.risky && !risky
}
