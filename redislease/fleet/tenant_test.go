package fleet_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

func TestFullTenantSleepsAndAnotherRuns(t *testing.T) {
	const threads, permits = 40, 5
	w, _, _ := relayed(t)
	w.add(numbered(threads)...)
	var inside, most atomic.Int32
	other, proceed := make(chan struct{}), make(chan struct{})
	handler := capped(func(ctx context.Context, lease *redislease.Lease) error {
		if lease.Name() == "other/1" {
			close(other)
			return nil
		}
		if n := inside.Add(1); n > permits {
			most.Store(n)
		}
		defer inside.Add(-1)
		select {
		case <-proceed:
		case <-ctx.Done():
		}
		return ctx.Err()
	})
	var refused sync.Map
	for range 2 { // with 6 slots, the five that run leave one for the rest
		w.start(setup{handler: handler, Options: fleet.Options{Concurrency: 3, MaxAttempts: 1, OnEvent: func(e fleet.Event) {
			if e.Kind == fleet.Slept {
				refused.Store(e.Name, true)
			}
		}}})
	}
	servertest.Eventually(t, "five running and the rest put to sleep", func() bool {
		slept := 0
		for range refused.Range {
			slept++
		}
		return inside.Load() == permits && slept >= threads-permits
	})
	w.add("other/1")
	servertest.Receive(t, "the other tenant's thread", other)
	close(proceed)
	if w.awaitEmpty(); most.Load() > 0 {
		t.Errorf("%d ran at once", most.Load())
	}
}

// costInLine returns the scripts that one job costs, with jobs of 2 ms queued behind a cap.
func costInLine(t testing.TB, queued int) (scripts, micros float64) {
	server := servertest.Real(t)
	w := newWorld(t, servertest.Client(t, server))
	w.add(numbered(queued)...)
	var finished atomic.Int64
	k := w.start(setup{
		Options: fleet.Options{Concurrency: 50, OnEvent: func(fleet.Event) {}},
		handler: capped(func(context.Context, *redislease.Lease) error {
			time.Sleep(2 * time.Millisecond)
			finished.Add(1)
			return nil
		}),
	})
	for n := int64(0); n < int64(queued); n = finished.Load() {
		servertest.Eventually(t, "another job", func() bool { return finished.Load() > n })
	}
	w.awaitEmpty()
	k.shutDown()
	scripts, micros = scriptCost(t, server)
	return scripts / float64(queued), micros / float64(queued)
}

func TestCapCostsAFewScriptsAJob(t *testing.T) {
	t.Parallel()
	if scripts, _ := costInLine(t, 500); scripts > 30 {
		t.Errorf("a job costs %.1f scripts", scripts)
	}
}

func BenchmarkCap(b *testing.B) {
	for _, queued := range []int{100, 1000, 10_000} {
		b.Run(fmt.Sprint("queued=", queued), func(b *testing.B) {
			scripts, micros := costInLine(b, queued)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(scripts, "scripts/job")
			b.ReportMetric(micros, "redis-µs/job")
		})
	}
}

// The permit's first holder is outside the fleet, and so wakes nobody.
func lineForAPermitMoves(w *world) {
	wantInvalid(w.TB.(*testing.T), fleet.DoWithPermit(w.Context(), "permit", 1, nil), "handler")
	outsider, err := w.leases(w.rdb, redislease.Options{}).Acquire(w.Context(), "permit")
	w.must(err)
	var elsewhere atomic.Bool
	ran := make(chan string, 10)
	k := w.start(setup{Options: fleet.Options{Concurrency: 1}, handler: func(ctx context.Context, lease *redislease.Lease) error {
		if lease.Name() == "leaves" && elsewhere.Load() {
			return fleet.After(2 * never)
		}
		return fleet.DoWithPermit(ctx, "permit", 1, func(context.Context) error {
			ran <- lease.Name()
			return nil
		})
	}})
	for _, name := range []string{"z", "cancelled", "leaves", "y", "x"} {
		w.add(name)
		for k.skipTo(fleet.Slept).Name != name { //nolint:revive // the first in line polls
		}
	}
	w.must(w.Cancel(w.Context(), "cancelled", ""))
	elsewhere.Store(true)
	w.add("leaves")
	servertest.Eventually(w, "its own sleep", func() bool { return w.entry("leaves").DueIn > never })

	w.must(outsider.Release(w.Context()))
	for _, want := range []string{"z", "y", "x"} {
		if got := servertest.Receive(w, "a run of "+want, ran); got != want {
			w.Errorf("%q ran, want %q", got, want)
		}
	}
	w.wantAsleep("leaves", 2*never)
}

// A restart ends a permit, though the name's own lease is taken back.
func TestLostPermitCostsNoAttempt(t *testing.T) {
	t.Parallel()
	server := servertest.Real(t)
	w := newWorld(t, servertest.Client(t, server))
	w.add("tenant/1")
	inside := make(chan struct{}, 2)
	k := w.start(setup{Options: fleet.Options{MaxAttempts: 1}, handler: capped(func(ctx context.Context, _ *redislease.Lease) error {
		inside <- struct{}{}
		<-ctx.Done()
		return ctx.Err()
	})})
	servertest.Receive(t, "the first run", inside)
	server.Kill()
	w.must(server.RestartEmpty())
	k.skipTo(fleet.Interrupted)
	servertest.Receive(t, "the second run", inside)
}

// A full Redis refuses the permit and takes the report, as when the permit is on a Cluster's dead node.
func TestPermitOutOfReachCostsNoAttempt(t *testing.T) {
	w, _, _ := relayed(t)
	w.add("a")
	k := w.start(setup{Options: fleet.Options{MaxAttempts: 1}})
	c := k.call()
	w.must(w.rdb.ConfigSet(t.Context(), "maxmemory", "1").Err())
	c.end(fleet.DoWithPermit(c.ctx, "permit", 1, func(context.Context) error { return nil }))
	k.expect(fleet.Started, fleet.Interrupted)
}
