package fleet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/redislease"
)

// run is one worker's turn at one name, from the grant of its lease to its report.
type run struct {
	runID
	worker   *worker
	lease    *redislease.Lease
	takeover bool
	failures int         // attempts used before this one
	returned atomic.Bool // only the report is left
	giveUpAt time.Time   // zero unless the set has refused a call since its last answer

	checkNow   chan struct{} // the set may have changed; holds one signal
	added      chan struct{} // closed by watch
	progressed atomic.Bool
	cancelled  error         // the cause, once the set has said so
	disowned   bool          // the set has said that it no longer records this run
	server     *batch.Server // the last that was seen to record this run
	wasAdded   bool          // added is closed
}

func newRun(w *worker, rec record) *run {
	return &run{
		runID:  runID{name: rec.Name, stamp: rec.stamp, run: runMark + w.id + newID()},
		worker: w, takeover: rec.State == Running, checkNow: make(chan struct{}, 1), added: make(chan struct{}),
	}
}

// attempt counts from 1.
func (r *run) attempt() int {
	if r.progressed.Load() {
		return 1
	}
	return r.failures + 1
}

// do starts the run, calls the handler and reports. ctx ends with the lease, or
// when a shutdown begins.
func (r *run) do(ctx context.Context) {
	a, err := r.start(ctx)
	r.failures, r.server = a.failures, a.server
	switch {
	case err == nil && a.word == replyStale:
		return // whoever changed the record has also scheduled it
	case err == nil && a.word == replyParked:
		r.failures-- // the event is about the attempt that crashed
		r.emit(GaveUp, errors.New(a.lastError))
		return
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	ctx = handlerContext{ctx, r.lease}
	if err != nil || ctx.Err() != nil {
		// This is right whether the start has arrived, will arrive or never will.
		r.returned.Store(true)
		n, _, _ := r.report(result{outcome: outcomeInterrupted}) // which logs its error
		if n.word == replyCancelled {
			r.noteCancel(n.reason)
			r.emit(Cancelled, r.cancelled)
		}
		return
	}

	r.emit(Started, nil)
	var v result
	var cause error
	running, returned := context.WithCancel(context.WithoutCancel(ctx))
	go callHandler(ctx, r.worker.handler, r.lease, func(err error) {
		v, cause = r.resultOf(ctx, err)
		r.returned.Store(true)
		returned()
	})
	if stop := r.watch(running); stop != nil {
		cancel(stop)
	}
	if r.cancelled != nil && pause.For(running, r.worker.opts.Grace) {
		r.lease.Lose(ErrGraceExpired)
	}
	// The lease is released when do returns, and that says that the work has
	// stopped. So do waits, however long the handler ignores its context.
	if err := r.awaitHang(running); err != nil {
		r.conclude(r.failure(err), err)
		<-running.Done()
		return
	}
	<-running.Done()
	r.conclude(v, cause)
}

// awaitHang waits for the end of the handler or its lease. It returns an error if the
// lease ended by the name's own fault and the handler has still not returned.
// That run has failed whatever comes, and if every worker kept quiet about it,
// none would be left to count the attempt.
func (r *run) awaitHang(running context.Context) error {
	select {
	case <-running.Done():
	case <-r.lease.Context().Done():
		if err := r.lease.Err(); ownFault(err) && pause.For(running, returnWithin) {
			return fmt.Errorf("%w, and the handler has not returned", err)
		}
	}
	return nil
}

// start repeats the call until it has an answer, ctx ends or noteFailure gives up.
func (r *run) start(ctx context.Context) (startReply, error) {
	for failures := 1; ctx.Err() == nil; failures++ {
		try, cancel := context.WithTimeout(ctx, callTimeout)
		a, err := r.worker.set.start(try, r.runID, r.earliestTakeover(), &r.worker.opts)
		cancel()
		if err == nil {
			r.giveUpAt = time.Time{}
			return a, nil
		}
		if r.noteFailure("fleet: cannot record the start of a run", err) {
			return startReply{}, err
		}
		r.sleep(ctx, retryBackoff.After(failures))
	}
	return startReply{}, ctx.Err()
}

// noteFailure logs a failed call, and reports whether to stop repeating it. An
// outage is waited out. An error that waiting does not cure gets the time that
// the lease had left, since renewals would otherwise hold the name for ever.
func (r *run) noteFailure(failure string, err error) (giveUp bool) {
	if !batch.Transient(err) {
		if r.giveUpAt.IsZero() {
			r.giveUpAt = r.lease.Deadline()
		}
		if errors.Is(err, redis.ErrClosed) || !time.Now().Before(r.giveUpAt) {
			r.worker.log.Print(slog.LevelError, failure+", and has given up", slog.String("name", r.name), slog.Any("error", err))
			return true
		}
	}
	r.worker.logFailure(failure+", and will keep trying", err)
	return false
}

// earliestTakeover is how soon the lease could be granted to another worker, were
// this one to die now. The local deadline comes before the expiry in Redis.
func (r *run) earliestTakeover() time.Duration {
	return time.Until(r.lease.Deadline()) + r.lease.TakeoverDelay()
}

// sleep waits in a way that is no stall.
func (r *run) sleep(ctx context.Context, d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end) && pause.For(ctx, min(time.Until(end), firstLook)); {
		r.lease.Progress()
	}
}

func (r *run) emit(kind EventKind, err error) {
	r.worker.emit(Event{Kind: kind, Name: r.name, Token: r.token, Attempt: r.attempt(), Takeover: r.takeover, Err: err})
}
