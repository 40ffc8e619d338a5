package fleet_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

func fail(context.Context, *redislease.Lease) error { return errBoom }

// skipTo returns the next event of a kind.
func (k *worker) skipTo(kind fleet.EventKind) fleet.Event {
	k.t.Helper()
	for {
		if e := servertest.Receive(k.t, "the event "+kind.String(), k.events); e.Kind == kind {
			return e
		}
	}
}

func TestSickWorkerSlowsDownAndAHealthyOneFinishes(t *testing.T) {
	w, _, _ := relayed(t)
	w.add(numbered(1000)...)
	var tries atomic.Int32
	began := time.Now()
	sick := w.start(setup{handler: func(context.Context, *redislease.Lease) error {
		tries.Add(1)
		return errBoom
	}})
	sick.skipTo(fleet.SlowedDown)
	w.start(setup{handler: succeed})
	w.awaitEmpty()
	if n, most := int(tries.Load()), 30+int(time.Since(began)/time.Second); n > most {
		t.Errorf("the sick worker ran %d names, want at most %d", n, most)
	}
}

func TestSickWorkerParksNothingWhileTheOthersAreBusy(t *testing.T) {
	w, _, _ := relayed(t)
	w.add("long")
	healthy := w.start(setup{Options: fleet.Options{Concurrency: 1, MaxAttempts: 2}})
	long := healthy.call()
	w.add(numbered(5)...)
	sick := w.start(setup{handler: fail, Options: fleet.Options{Concurrency: 1, MaxAttempts: 2}})
	sick.skipTo(fleet.SlowedDown)
	for range 3 {
		sick.skipTo(fleet.Interrupted)
	}
	w.wantStats(fleet.Stats{Running: 1, Waiting: 5})
	sick.shutDown()
	w.must(sick.result())
	long.end(nil)
	for range 5 {
		healthy.call().end(nil)
	}
	w.awaitEmpty()
}

func TestLoneWorkerParksBadNamesAndRecovers(t *testing.T) {
	w, _, _ := relayed(t)
	w.add(numbered(6)...)
	k := w.start(setup{Options: fleet.Options{Concurrency: 1, MaxAttempts: 1}})
	for range 6 {
		k.call().end(errBoom)
	}
	k.skipTo(fleet.SlowedDown)
	w.add("good")
	k.call().end(nil)
	k.skipTo(fleet.Recovered)
	k.expect(fleet.Finished)
	w.wantStats(fleet.Stats{Parked: 6})
}

func handlerSaysWhoseFaultItIs(w *world) {
	w.add("a")
	k := w.start(setup{Options: fleet.Options{MaxAttempts: 2}})
	for range 3 {
		k.call().end(fmt.Errorf("%w: no disk", fleet.ErrWorkerFault))
		k.expect(fleet.Started, fleet.Interrupted)
	}
	k.call().end(fmt.Errorf("%w: no such thread", fleet.ErrNoRetry))
	k.expect(fleet.Started, fleet.Failed, fleet.GaveUp)
	w.wantEntry("a", fleet.Parked, 1)
}

// Each worker has a long run, so each sees that another is busy.
func TestBadNamesAreParkedWhenEveryWorkerFailsThem(t *testing.T) {
	w, _, _ := relayed(t)
	running := make(chan string, 2)
	for _, long := range []string{"long/1", "long/2"} {
		w.start(setup{Options: fleet.Options{Concurrency: 2, MaxAttempts: 2, PollEvery: 10 * time.Millisecond},
			handler: func(ctx context.Context, lease *redislease.Lease) error {
				switch {
				case lease.Name() == long:
					running <- long
					<-ctx.Done()
				case strings.HasPrefix(lease.Name(), "long/"): // the other worker's
					return fleet.After(time.Millisecond)
				}
				return errBoom
			}})
		w.add(long)
		servertest.Receive(t, "the long run", running)
	}
	w.add(numbered(10)...)
	servertest.Eventually(t, "the parking of all ten", func() bool {
		stats, _ := w.Stats(t.Context())
		return stats.Parked == 10 && stats.Running == 2
	})
}
