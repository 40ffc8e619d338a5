package fleet

import (
	"context"
	"fmt"
	"time"
)

// watch checks the name until running or the lease ends: whenever that is
// requested, and often enough to keep other workers from looking. If the set no
// longer records this run, it returns the cause with which to stop the handler.
func (r *run) watch(running context.Context) error {
	timer := time.NewTimer(r.untilNextCheck())
	defer timer.Stop()
	for requested, failures := false, 0; ; {
		select {
		case <-running.Done():
			return nil
		case <-r.lease.Context().Done():
			return nil
		case <-r.checkNow:
			requested = true
		case <-r.lease.TakenBack():
			requested = true
		case <-timer.C:
		}
		if r.lease.Err() != nil {
			return nil
		}

		n, err := r.check(running)
		if err == nil && n.isMissing() {
			restored := false
			if restored, err = r.restore(running, n); restored {
				r.requestCheck()
				continue
			}
			if requested = true; r.lease.Err() != nil && !r.disowned && r.server.Replaced() {
				return nil // the report adds the name again
			}
		}
		wait := r.untilNextCheck()
		switch {
		case err != nil && requested: // the message will not come again
			failures++
			wait = min(wait, retryBackoff.After(failures))
		case err != nil:
		case n.word == replyStale, n.word == replyRemoved:
			if n.word == replyStale {
				r.noteMissing()
			}
			r.disowned = true
			return fmt.Errorf("fleet %q: run %q: %w, or has moved on", r.worker.name, r.name, ErrNotFound)
		case n.word == replyCancelled:
			r.noteCancel(n.reason)
			return r.cancelled
		default:
			requested, failures, r.server = false, 0, n.server
			if n.word == replyAdded && !r.wasAdded {
				r.wasAdded = true
				close(r.added)
			}
		}
		timer.Reset(wait)
	}
}

func (r *run) check(ctx context.Context) (runReply, error) {
	try, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return r.worker.set.check(try, r.runID, r.earliestTakeover(), r.progressed.Load())
}

func (r *run) untilNextCheck() time.Duration {
	return max(time.Until(r.lease.Deadline())/2, firstLook)
}

// requestCheck has watch check the name now.
func (r *run) requestCheck() {
	select {
	case r.checkNow <- struct{}{}:
	default:
	}
}

func (r *run) noteCancel(reason string) {
	r.cancelled = fmt.Errorf("fleet %q: run %q: %w", r.worker.name, r.name, &CancelledError{Reason: reason})
}

// progress tells the set before it returns, since the worker may be about to
// crash. Once is enough: a run's count of failures cannot rise while it lasts.
func (r *run) progress() {
	r.lease.Progress()
	if r.progressed.Swap(true) || r.failures == 0 {
		return
	}
	if _, err := r.check(r.lease.Context()); err != nil {
		r.requestCheck()
	}
	r.lease.Progress()
}
