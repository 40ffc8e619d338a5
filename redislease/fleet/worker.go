package fleet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/redislease"
)

const (
	// hideFor is how long a claim keeps other workers from a name, and so what
	// a worker costs that dies between its claim and its start.
	hideFor = 3 * time.Second
	// callTimeout bounds one try of a call to the set.
	callTimeout = 5 * time.Second
	// lastClaim is how long a claim that is under way may outlive a shutdown.
	lastClaim = 500 * time.Millisecond
	// returnWithin is how long a handler has to return once its lease has ended, before
	// it is taken to hang.
	returnWithin = 2 * time.Second
)

// retryBackoff is the wait before a failed call to the set is repeated.
var retryBackoff = pause.Backoff{First: 20 * time.Millisecond, Max: 500 * time.Millisecond}

// ErrGraceExpired is why a lease ends whose handler outlasts [Options.Grace].
// Run's error matches it if such a handler was left running.
var ErrGraceExpired = errors.New("the grace period ended")

// Run claims names and calls handler for each, under the name's lease, until ctx
// ends. It waits through outages.
//
// When ctx ends, Run stops claiming and ends the handlers' contexts. Their leases
// last for [Options.Grace] more, so they can save a last checkpoint. As each
// returns, its name goes to another worker at once, and no attempt is used.
// Run then returns nil.
//
// When the grace period ends, so do the leases. If a handler still has not
// returned two seconds later, Run leaves it behind and returns an error that
// matches [ErrGraceExpired]. Its name is treated like a dead worker's.
//
// Run shuts down in the same way, and returns the cause, if it finds one of its
// clients closed or [Options.LeaseOptions] invalid, or if Redis refuses it from
// the start, as for a wrong password or a set in a newer format.
func (f *Fleet) Run(ctx context.Context, handler Handler) error {
	switch {
	case handler == nil:
		return f.wrap("run", invalid(errors.New("the handler is nil")))
	case f.leases == nil:
		return f.wrap("run", invalid(errors.New("the lease client given to New is nil")))
	}
	w := &worker{
		Fleet: f, id: newWorkerID(), handler: handler, waker: newWaker(), auditor: newWaker(),
		health: health{failed: map[string]bool{}}, runs: map[string]*run{}, leaseless: map[string]bool{},
	}
	w.claiming, w.stop = context.WithCancelCause(ctx)
	defer w.stop(nil)
	var abandon context.CancelFunc
	w.reporting, abandon = context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()

	var background sync.WaitGroup
	background.Go(func() { w.listen(w.claiming) })
	background.Go(w.keepAuditing)
	w.claimLoop()
	background.Go(w.stepDown)
	err := w.drain()

	last, cancel := context.WithTimeout(w.reporting, time.Second)
	defer cancel()
	f.events.Flush(last)
	f.log.Flush(last)
	wait(last, &background)

	var fatal fatalError
	if errors.As(context.Cause(w.claiming), &fatal) {
		err = errors.Join(f.wrap("run", fatal.error), err)
	}
	return err
}

// fatalError is the cause with which a worker stops itself.
type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

// worker is the state of one call to Run.
type worker struct {
	*Fleet
	id         string
	handler    Handler
	claiming   context.Context // ends when the shutdown begins
	stop       context.CancelCauseFunc
	reporting  context.Context // ends when Run returns
	waker      *waker          // of the claim loop
	auditor    *waker
	subscribed atomic.Bool
	isNew      atomic.Bool // it has not claimed since it subscribed
	health     health
	slowUntil  time.Time // when a worker that is failing may claim again
	holdOff    holdOff
	attempts   sync.WaitGroup

	mu        sync.Mutex
	busy      int             // names claimed and not yet let go
	runs      map[string]*run // those of them whose lease was granted
	leaseless map[string]bool // those of them whose lease has ended
	risky     bool            // one of them is suspected of killing workers
}

// logFailure logs a call to the set that failed.
func (w *worker) logFailure(message string, err error) {
	if w.claiming.Err() == nil || !errors.Is(err, context.Canceled) {
		w.log.Print(slog.LevelWarn, message, slog.Any("error", err))
	}
}

// drain waits for the attempts that are under way when the shutdown begins.
func (w *worker) drain() error {
	grace, cancel := context.WithTimeout(w.reporting, w.opts.Grace)
	defer cancel()
	if wait(grace, &w.attempts) {
		return nil
	}
	for _, r := range w.snapshot() {
		if !r.returned.Load() {
			r.lease.Lose(ErrGraceExpired)
		}
	}
	last, cancel := context.WithTimeout(w.reporting, returnWithin)
	defer cancel()
	if wait(last, &w.attempts) {
		return nil
	}

	var running, unreported []string
	for _, r := range w.snapshot() {
		if r.returned.Load() {
			unreported = append(unreported, r.name)
		} else {
			running = append(running, r.name)
		}
	}
	var errs []error
	if len(running) > 0 {
		errs = append(errs, fmt.Errorf("fleet %q: shut down: %w with handlers still running: %s", w.name, ErrGraceExpired, sample(running)))
	}
	if len(unreported) > 0 {
		errs = append(errs, kindError{redislease.ErrUnavailable,
			fmt.Errorf("fleet %q: shut down: could not tell Redis how these names ended, so they will be taken over: %s", w.name, sample(unreported))})
	}
	return errors.Join(errs...)
}

func (w *worker) snapshot() []*run {
	w.mu.Lock()
	defer w.mu.Unlock()
	runs := make([]*run, 0, len(w.runs))
	for _, r := range w.runs {
		runs = append(runs, r)
	}
	return runs
}

// sample quotes the first few names.
func sample(names []string) string {
	const most = 5
	slices.Sort(names)
	if len(names) > most {
		return fmt.Sprintf("%q and %d more", names[:most], len(names)-most)
	}
	return fmt.Sprintf("%q", names)
}

// wait reports whether the group ended before ctx did. Its goroutine ends with the group.
func wait(ctx context.Context, group *sync.WaitGroup) bool {
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}
