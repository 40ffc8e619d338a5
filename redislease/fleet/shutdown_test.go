package fleet_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

func shutdownHandsOverAndCostsNoAttempt(w *world) {
	w.add("a")
	options := fleet.Options{MaxAttempts: 1, Backoff: never, Grace: never}
	old := w.start(setup{Options: options})
	c := old.call()
	for range 3 { // a rolling deploy
		next := w.start(setup{Options: options})
		old.shutDown()
		servertest.Receive(w, "the end of the context", c.ctx.Done())
		w.must(c.lease.Renew(c.lease.Context())) // there is time for a last checkpoint
		next.wantNoCall()

		c.end(c.ctx.Err())
		w.must(old.result())
		old.expect(fleet.Started, fleet.Interrupted)
		old.wantNoCall()
		old, c = next, next.call()
		w.wantEntry("a", fleet.Running, 0)
	}

	old.shutDown()
	servertest.Receive(w, "the end of the context", c.ctx.Done())
	c.end(nil) // as a handler does that stops early
	w.must(old.result())
	if e := old.expect(fleet.Started, fleet.Interrupted); !errors.Is(e.Err, context.Canceled) {
		w.Errorf("got %+v", e)
	}
	w.start(setup{Options: options}).call().end(nil)
	w.awaitEmpty()
}

func graceEndsTheLease(w *world) {
	w.add("a")
	k := w.start(setup{Options: fleet.Options{MaxAttempts: 1, Grace: 50 * time.Millisecond}})
	c := k.call()
	c.do <- func() error {
		<-c.lease.Context().Done()
		return nil
	}
	k.shutDown()
	_ = k.result() // on a slow machine the report may come after it
	if e := k.expect(fleet.Started, fleet.Interrupted); !errors.Is(e.Err, fleet.ErrGraceExpired) {
		w.Errorf("got %+v", e)
	}
	w.wantEntry("a", fleet.Waiting, 0)
}

func deafHandlerIsLeftBehind(w *world) {
	w.add("a")
	k := w.start(setup{Options: fleet.Options{Grace: time.Millisecond}})
	c := k.call()
	k.shutDown()
	if err := k.result(); !errors.Is(err, fleet.ErrGraceExpired) || !strings.Contains(err.Error(), `"a"`) {
		w.Errorf("Run returned %v", err)
	}
	if c.lease.Err() == nil {
		w.Error("its lease is still being renewed")
	}
	// The work has not stopped, so the name must not be free.
	if status, err := k.leases.Inspect(w.Context(), "a"); err != nil || status.State != redislease.Held {
		w.Errorf("the lease is %v, %v", status.State, err)
	}

	next := w.start(setup{})
	c.end(errBoom)
	next.call()
	w.wantEntry("a", fleet.Running, 0)
}

func closingTheLeaseClientEndsRun(w *world) {
	w.add("a")
	k := w.start(setup{
		Options: fleet.Options{MaxAttempts: 1},
		handler: func(ctx context.Context, _ *redislease.Lease) error {
			<-ctx.Done()
			return ctx.Err()
		},
	})
	k.expect(fleet.Started)
	w.must(k.leases.Shutdown(w.Context()))
	if err := k.result(); !errors.Is(err, redislease.ErrClosed) {
		w.Errorf("Run returned %v", err)
	}
	w.wantEntry("a", fleet.Waiting, 0)
}

// Each worker in turn is shut down while every thread's call is in flight.
func TestManualsHandlerRepeatsNoCallInARollingDeploy(t *testing.T) {
	const threads, steps = 12, 3
	w, _, _ := relayed(t)
	w.add(numbered(threads)...)
	var calls atomic.Int32
	for step := range int32(steps) {
		inFlight, answer := make(chan context.Context, threads*steps), make(chan struct{})
		a := agent{store: w.store(), step: func(ctx context.Context, state []byte) ([]byte, error) {
			calls.Add(1)
			<-answer
			return append(state, '.'), ctx.Err()
		}}
		k := w.start(setup{Options: fleet.Options{Concurrency: threads, Grace: never}, handler: func(ctx context.Context, lease *redislease.Lease) error {
			inFlight <- ctx
			return a.runThread(ctx, lease)
		}})
		servertest.Eventually(t, "a call of each thread", func() bool { return calls.Load() == (step+1)*threads })
		k.shutDown()
		for range threads {
			servertest.Receive(t, "the end of a context", (<-inFlight).Done())
		}
		close(answer)
		w.must(k.result())
	}
	last := agent{store: w.store(), step: func(context.Context, []byte) ([]byte, error) { return nil, errBoom }}
	w.start(setup{handler: last.runThread}) // which finds them complete
	if w.awaitEmpty(); calls.Load() != threads*steps {
		t.Errorf("%d calls for %d steps", calls.Load(), threads*steps)
	}
}
