package fleet_test

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/testbed/relay"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

// startIdle starts workers, and returns when each has subscribed and claimed.
func (w *world) startIdle(n int, s setup) (workers []*worker) {
	w.Helper()
	for range n {
		workers = append(workers, w.start(s))
	}
	servertest.Eventually(w, "idle workers", func() bool { return w.rdb.ZCard(w.Context(), w.IdleKey()).Val() == int64(n) })
	return workers
}

// costOfNames has idle workers run names one at a time, and returns what one cost Redis.
func costOfNames(t testing.TB, workers, names int, after time.Duration) (scripts, micros float64) {
	server := servertest.Real(t)
	w := newWorld(t, servertest.Client(t, server))
	finished := make(chan struct{})
	w.startIdle(workers, setup{handler: succeed, Options: fleet.Options{OnEvent: func(e fleet.Event) {
		if e.Kind == fleet.Finished {
			finished <- struct{}{}
		}
	}}})
	scriptsBefore, microsBefore := scriptCost(t, server)
	for _, name := range numbered(names) {
		w.addAfter(after, name)
		servertest.Receive(t, "the end of the run", finished)
		time.Sleep(5 * time.Millisecond) // so that the names share no claims
	}
	scripts, micros = scriptCost(t, server)
	return (scripts - scriptsBefore) / float64(names), (micros - microsBefore) / float64(names)
}

func TestIdleWorkersAddLittleToANamesCost(t *testing.T) {
	t.Parallel()
	for _, after := range []time.Duration{0, 10 * time.Millisecond} {
		one, _ := costOfNames(t, 1, 30, after)
		if many, _ := costOfNames(t, 50, 30, after); many > 2*one {
			t.Errorf("a name due after %v costs %.1f scripts with 50 workers, and %.1f with one", after, many, one)
		}
	}
}

func BenchmarkIdleWorkers(b *testing.B) {
	for _, workers := range []int{1, 50, 200} {
		b.Run(fmt.Sprint("workers=", workers), func(b *testing.B) {
			scripts, micros := costOfNames(b, workers, b.N, 0)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(scripts, "scripts/op")
			b.ReportMetric(micros, "redis-µs/op")
		})
	}
}

// No worker polls, so each must be told by the one before it.
func TestEveryIdleWorkerIsReached(t *testing.T) {
	t.Parallel()
	for kind, connect := range map[string]func() redis.UniversalClient{
		"redis": func() redis.UniversalClient { return servertest.Client(t, servertest.Real(t)) },
		"cluster": func() redis.UniversalClient {
			return servertest.ClusterClient(t, servertest.Cluster(t, servers.ClusterConfig{}))
		},
	} {
		const workers = 12
		w, began := newWorld(t, connect()), make(chan struct{}, workers)
		idle := w.startIdle(workers, setup{Options: fleet.Options{Concurrency: 1}, handler: func(ctx context.Context, _ *redislease.Lease) error {
			began <- struct{}{}
			<-ctx.Done()
			return nil
		}})
		w.addAfter(time.Second, "later")
		for _, k := range idle[workers/2:] { // most likely those on call among them
			k.shutDown()
			w.must(k.result())
		}
		servertest.Receive(t, "the sleeper on "+kind, began)
		w.add(numbered(workers/2 - 1)...)
		for range workers/2 - 1 {
			servertest.Receive(t, "a name on "+kind, began)
		}
	}
}

func TestWorkersOnCallMayDieOrFreeze(t *testing.T) {
	w, _, _ := relayed(t)
	k := w.startIdle(1, setup{})[0]
	onCall := func(ids ...string) {
		for _, id := range ids {
			w.must(w.rdb.ZAdd(t.Context(), w.IdleKey(), redis.Z{Member: id, Score: 47e14}).Err())
		}
	}
	onCall("dead", "dead too")
	w.add("a")
	k.call().end(nil)
	k.shutDown()
	w.must(k.result())

	frozen := w.rdb.Subscribe(t.Context(), w.IdleKey()+":frozen", w.IdleKey()+":frozen too")
	defer frozen.Close()
	k = w.startIdle(1, setup{Options: fleet.Options{PollEvery: 50 * time.Millisecond}})[0]
	onCall("frozen", "frozen too")
	w.add("b")
	k.call()
}

func TestNewWorkStartsAheadOfPacedTakeovers(t *testing.T) {
	w, _, _ := relayed(t)
	names := numbered(1000)
	w.add(names...)
	w.crash(redislease.NoDelay, names...)
	servertest.Eventually(t, "the end of the last lease", func() bool {
		status, _ := w.leases(w.rdb, redislease.Options{}).Inspect(t.Context(), names[len(names)-1])
		return status.State == redislease.Free
	})
	w.add("new")
	k := w.start(setup{handler: succeed})
	for takeovers := 0; k.skipTo(fleet.Started).Name != "new"; takeovers++ {
		if takeovers > len(names)/5 {
			t.Fatal("the new name waits behind the takeovers")
		}
	}
}

func TestLargeAddSharesRoundTrips(t *testing.T) {
	w, link, rdb := relayed(t)
	link.Delay(relay.Both, 5*time.Millisecond)
	names := numbered(20_000)
	newWorld(t, rdb).add(names...)
	if n := link.RoundTrips(); n > 60 {
		t.Errorf("200 pages took %d round trips", n)
	}
	w.wantStats(fleet.Stats{Waiting: len(names)})
}

// crowded returns a function that runs one short name, on a worker that has others running.
func crowded(t testing.TB, others int) (runOne func()) {
	w := newWorld(t, servertest.Client(t, servertest.Real(t)))
	var running atomic.Int64
	finished := make(chan struct{})
	w.add(numbered(others)...)
	w.start(setup{
		Options: fleet.Options{Concurrency: others + 10, OnEvent: func(e fleet.Event) {
			if e.Kind == fleet.Finished {
				finished <- struct{}{}
			}
		}},
		handler: func(ctx context.Context, lease *redislease.Lease) error {
			if lease.Name()[0] != '+' {
				running.Add(1)
				<-ctx.Done()
			}
			return nil
		},
	})
	for running.Load() < int64(others) {
		time.Sleep(10 * time.Millisecond)
	}
	runtime.GC()
	round := 0
	return func() {
		round++
		w.add(fmt.Sprint("+", round))
		<-finished
	}
}

func BenchmarkBeside(b *testing.B) {
	for _, others := range []int{0, 50_000} {
		b.Run(fmt.Sprint("running=", others), func(b *testing.B) {
			runOne := crowded(b, others)
			for b.Loop() {
				runOne()
			}
		})
	}
}

// BenchmarkCalls times each call of a Fleet, at two sizes and two distances.
func BenchmarkCalls(b *testing.B) {
	for _, latency := range []time.Duration{0, time.Millisecond} {
		for _, size := range []int{10_000, 100_000} {
			server := servertest.Real(b)
			link := servertest.Relay(b, server)
			link.Delay(relay.Both, latency)
			w, ctx, names := newWorld(b, servertest.Client(b, server, servertest.Via(link))), b.Context(), numbered(size)
			next := func() (name string) {
				name, names = names[0], names[1:]
				return name
			}
			for _, c := range []struct {
				name string
				call func() error
			}{
				{"AddAll", func() error {
					w.must(w.rdb.Unlink(ctx, w.Keys()...).Err())
					return w.Add(ctx, names...)
				}},
				{"List", func() (err error) {
					for _, err = range w.List(ctx) { //nolint:revive // the error is the last item
					}
					return err
				}},
				{"Add", func() error { return w.Add(ctx, "+"+next()) }},
				{"Inspect", func() error { _, err := w.Inspect(ctx, next()); return err }},
				{"Stats", func() error { _, err := w.Stats(ctx); return err }},
				{"Retry", func() error { return w.Retry(ctx, next()) }},
				{"Cancel", func() error { return w.Cancel(ctx, next(), "") }},
			} {
				b.Run(fmt.Sprintf("%s/names=%d/latency=%v", c.name, size, latency), func(b *testing.B) {
					for b.Loop() {
						w.must(c.call())
					}
				})
			}
		}
	}
}
