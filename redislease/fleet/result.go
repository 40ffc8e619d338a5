package fleet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/redislease"
)

// resultOf turns what a handler returned into a result, and the error to go with it.
func (r *run) resultOf(ctx context.Context, err error) (result, error) {
	var (
		crash *panicError
		sleep sleepError
	)
	leaseErr := r.lease.Err()
	switch {
	case errors.As(err, &crash):
		r.worker.log.Print(slog.LevelError, "fleet: a handler did not return normally",
			slog.String("name", r.name), slog.String("error", errorText(err)), slog.String("stack", crash.stack))
		return r.failure(err), err

	case errors.Is(err, ErrWorkerFault):
		v := r.failure(err)
		v.outcome = outcomeInterrupted
		return v, err

	case errors.Is(leaseErr, redislease.ErrLost):
		// Even nil proves nothing now: a handler may return it because its context ended.
		if err == nil {
			err = leaseErr
		} else if !errors.Is(err, leaseErr) {
			err = errors.Join(leaseErr, err)
		}
		if ownFault(leaseErr) {
			return r.failure(err), err
		}
		return result{outcome: outcomeInterrupted}, err

	case errors.Is(context.Cause(ctx), ErrNotFound):
		return result{outcome: outcomeInterrupted}, context.Cause(ctx)
	case err == nil && ctx.Err() != nil: // it may have stopped early
		return result{outcome: outcomeInterrupted}, context.Cause(ctx)
	case err == nil:
		return result{outcome: outcomeFinished}, nil
	case errors.As(err, &sleep):
		return result{outcome: outcomeSlept, wait: sleep.d, permit: sleep.permit}, nil
	case ctx.Err() != nil && leaseErr == nil: // a shutdown or a cancel
		return result{outcome: outcomeInterrupted}, err
	}
	return r.failure(err), err
}

// ownFault reports whether a lease was lost for something that its handler did.
func ownFault(leaseErr error) bool {
	var lost *redislease.LostError
	return errors.As(leaseErr, &lost) && (lost.Reason == redislease.ReasonStalled ||
		lost.Reason == redislease.ReasonGivenUp && !errors.Is(lost, ErrGraceExpired))
}

func (r *run) failure(err error) result {
	return result{outcome: outcomeFailed, wait: r.worker.opts.backoff(r.attempt()), text: errorText(err), final: errors.Is(err, ErrNoRetry)}
}

// settleBlame counts a run towards the worker's health, and returns its outcome. A
// failure that is not the name's becomes an interruption, which keeps its backoff.
func (r *run) settleBlame(v result, cause error) string {
	w := r.worker
	switch {
	case v.outcome == outcomeFinished, v.outcome == outcomeSlept && v.permit == "":
		w.noteRun(r.name, nil)
	case errors.Is(cause, ErrWorkerFault):
		w.noteRun(r.name, cause)
	case v.outcome == outcomeFailed && !v.final && errors.Is(cause, errPermitFailed) && !ownFault(r.lease.Err()):
		return outcomeInterrupted
	case v.outcome == outcomeFailed && !v.final:
		var crash *panicError
		if !errors.As(cause, &crash) && r.tryWrite() != nil {
			return outcomeInterrupted // most likely the handler met the same outage
		}
		if w.noteRun(r.name, cause); w.isToBlame() {
			return outcomeInterrupted
		}
	}
	return v.outcome
}

// conclude reports a result, and tells the user what came of it.
func (r *run) conclude(v result, cause error) {
	v.outcome = r.settleBlame(v, cause)
	v.progressed = r.progressed.Load()
	n, repeated, err := r.report(v)
	if n.word == replyCancelled {
		r.noteCancel(n.reason)
	}
	if n.isMissing() && !repeated && r.cancelled == nil {
		r.noteMissing()
	}
	switch {
	case err != nil && r.worker.reporting.Err() != nil:
		// Run has returned, and has said so.
	case r.cancelled != nil:
		r.emit(Cancelled, r.cancelled)
	case err != nil:
		r.emit(Superseded, errors.Join(cause, r.worker.wrap(fmt.Sprintf("report %q", r.name), err)))
	case n.word == replyAbsent && repeated && v.outcome == outcomeFinished:
		r.emit(Finished, nil) // by the try whose reply was lost
	case n.isMissing(), n.word == replyRemoved:
		r.emit(Superseded, cause)
	case v.outcome == outcomeFinished:
		r.emit(Finished, nil)
	case v.outcome == outcomeSlept:
		r.emit(Slept, nil)
	case v.outcome == outcomeInterrupted:
		r.emit(Interrupted, cause)
	default:
		r.emit(Failed, cause)
		if n.word == replyParked {
			r.emit(GaveUp, cause)
		}
	}
}

// tryWrite finds out whether the set can be written to just now.
func (r *run) tryWrite() error {
	try, cancel := context.WithTimeout(r.worker.reporting, callTimeout)
	defer cancel()
	_, err := r.worker.set.postpone(try, r.name, r.run, r.earliestTakeover())
	return err
}

// report repeats the call until it has an answer, or there is no hope of
// one. It is tried once even after Run has returned, since a handler that was
// left behind may yet end.
func (r *run) report(v result) (_ runReply, repeated bool, _ error) {
	w := r.worker
	for failures := 1; ; failures++ {
		ctx := w.reporting
		if ctx.Err() != nil && !repeated {
			ctx = context.WithoutCancel(ctx)
		}
		try, cancel := context.WithTimeout(ctx, callTimeout)
		sent := time.Now()
		n, err := w.set.report(try, r.runID, v, w.opts.MaxAttempts)
		w.holdOff.note(sent, time.Now(), err)
		cancel()
		if done := n.word == replyAbsent && v.outcome == outcomeFinished && !r.wasAdded; err == nil && n.isMissing() && !done {
			restored := false
			if restored, err = r.restore(ctx, n); restored {
				continue
			}
		}
		if err == nil {
			return n, repeated, nil
		}
		if r.noteFailure("fleet: cannot record the end of a run", err) || !pause.For(w.reporting, retryBackoff.After(failures)) {
			return runReply{}, repeated, err
		}
		repeated = true
		r.lease.Progress()
	}
}
