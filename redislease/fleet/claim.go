package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/pause"
)

// claimLoop claims names whenever one may be due and there is room for it.
func (w *worker) claimLoop() {
	accepted := false
	for failures := 0; w.claiming.Err() == nil; {
		w.waker.reset()
		next, err := w.claim()
		switch {
		case err == nil:
			accepted, failures = true, 0
			w.waker.wakeIn(next)
		case errors.Is(err, redis.ErrClosed), !accepted && !batch.Transient(err):
			w.stop(fatalError{err})
		default:
			w.logFailure("fleet: cannot claim names, and will keep trying", err)
			failures++
			pause.For(w.claiming, retryBackoff.After(failures))
			continue
		}
		w.waker.wait(w.claiming)
	}
}

// claim sets off as many names as there is room for, and returns how long the
// worker may sleep if nothing wakes it.
func (w *worker) claim() (time.Duration, error) {
	request, failing := w.newRequest(), w.health.isFailing()
	switch wait := time.Until(w.slowUntil); {
	case request.room == 0:
		return longestDuration, nil // the end of an attempt wakes the loop
	case failing && wait > 0:
		return wait, nil
	case failing: // it polls, so a healthy worker that is idle gets each name first
		request.room, request.state, w.slowUntil = 1, workerAway, time.Now().Add(slowPace)
	case request.state == workerIdle && w.isNew.Swap(false):
		request.state = workerNew
	}

	// The call outlives a shutdown by a moment, so that what it hid can be given back.
	ctx, cancel := context.WithTimeout(w.reporting, callTimeout)
	defer cancel()
	defer context.AfterFunc(w.claiming, func() {
		pause.For(ctx, lastClaim)
		cancel()
	})()
	sent := time.Now()
	got, err := w.set.claim(ctx, request, &w.opts)
	w.holdOff.note(sent, time.Now(), err)
	if err != nil {
		return 0, err
	}
	if got.restored > 0 {
		w.emit(Event{Kind: DataLost, Err: fmt.Errorf("it had lost the records of %d names, which now run", got.restored)})
	}
	w.setOff(got.records)

	poll := w.opts.PollEvery
	if failing {
		poll = slowPace
	} else if w.subscribed.Load() {
		poll = w.opts.slowPoll()
	}
	if got.next < 0 {
		return poll, nil
	}
	return min(got.next, poll), nil
}

// newRequest passes over the names whose handlers here have outlived their leases.
// A worker that may have to leave a name to others does not go on call.
func (w *worker) newRequest() claimRequest {
	w.mu.Lock()
	defer w.mu.Unlock()
	c := claimRequest{worker: w.id, state: workerAway, room: w.opts.Concurrency - w.busy, hide: hideFor}
	for name := range w.leaseless {
		if c.skip = append(c.skip, name); len(c.skip) == page {
			break
		}
	}
	if w.subscribed.Load() && len(c.skip) == 0 && !w.risky {
		c.state = workerIdle
	}
	return c
}

func (w *worker) setOff(records []record) {
	w.mu.Lock()
	w.busy += len(records)
	w.mu.Unlock()
	for _, rec := range records {
		w.attempts.Go(func() {
			w.attempt(rec)
			w.mu.Lock()
			w.busy--
			w.mu.Unlock()
			w.waker.wakeIn(0)
		})
	}
}

// stepDown lets another worker go on call. If it fails, one does at its next poll.
func (w *worker) stepDown() {
	ctx, cancel := context.WithTimeout(w.reporting, lastClaim)
	defer cancel()
	_, _ = w.set.claim(ctx, claimRequest{worker: w.id, state: workerAway}, &w.opts)
}
