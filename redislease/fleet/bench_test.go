package fleet_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

// BenchmarkTakeover kills a worker process, and measures from the end of its
// takeover delay to the call of a survivor's handler. The end is read from Redis
// and dated from before the question was sent, so the figure errs on the late side.
func BenchmarkTakeover(b *testing.B) {
	for _, held := range []int{1, 10} {
		b.Run(fmt.Sprintf("names=%d", held), func(b *testing.B) {
			server := servertest.Real(b)
			w := newWorld(b, servertest.Client(b, server))
			var late []time.Duration
			for round := 0; b.Loop(); round++ {
				names := numbered(held)
				w.add(names...)
				victim := w.startChild(server)
				for range names {
					victim.await("started")
				}
				survivor := w.start(setup{Options: fleet.Options{PollEvery: time.Second}})
				time.Sleep(shortTTL * time.Duration(round%7) / 7) // so that it dies at every phase of its renewals
				victim.Kill()
				victim.await("")

				free := map[string]time.Time{}
				for _, name := range names {
					asked := time.Now()
					status, err := survivor.leases.Inspect(b.Context(), name)
					if err != nil || status.State != redislease.Held {
						b.Fatalf("just after the kill the lease is %v, %v", status.State, err)
					}
					free[name] = asked.Add(status.Remaining + status.TakeoverDelay)
				}
				for range names {
					c := survivor.call()
					late = append(late, c.at.Sub(free[c.lease.Name()]))
					c.end(nil)
				}
				survivor.shutDown()
				w.must(survivor.result())
			}
			reportLateness(b, late)
		})
	}
}

func reportLateness(b *testing.B, late []time.Duration) {
	slices.Sort(late)
	b.ReportMetric(0, "ns/op")
	for unit, d := range map[string]time.Duration{"min": late[0], "p50": late[len(late)/2], "max": late[len(late)-1]} {
		b.ReportMetric(d.Seconds()*1000, unit+"-ms-late")
	}
}

// BenchmarkLatency measures from the call of Cancel or Add until a running handler
// knows, and from a sleeper's time, dated from before AddAfter, until it starts.
// The set holds 100,000 other sleepers.
func BenchmarkLatency(b *testing.B) {
	const sleep = 50 * time.Millisecond
	w := newWorld(b, servertest.Client(b, servertest.Real(b)))
	w.addAfter(never, numbered(100_000)...)
	k := w.start(setup{Options: fleet.Options{OnEvent: func(fleet.Event) {}}})
	w.awaitSubscriber()
	round := 0
	measure := func(what string, once func(name string) time.Duration) {
		b.Run(what, func(b *testing.B) {
			var late []time.Duration
			for b.Loop() {
				round++
				late = append(late, once(fmt.Sprint("news/", round)))
			}
			reportLateness(b, late)
		})
	}
	measure("cancel", func(name string) time.Duration {
		w.add(name)
		c, asked := k.call(), time.Now()
		defer c.end(nil)
		w.must(w.Cancel(b.Context(), name, "enough"))
		<-c.ctx.Done()
		return time.Since(asked)
	})
	measure("added", func(name string) time.Duration {
		w.add(name)
		c, asked := k.call(), time.Now()
		defer func() {
			c.end(nil)
			k.call().end(nil)
		}()
		w.add(name)
		<-fleet.Added(c.ctx)
		return time.Since(asked)
	})
	measure("wake", func(name string) time.Duration {
		due := time.Now().Add(sleep)
		w.addAfter(sleep, name)
		c := k.call()
		c.end(nil)
		return c.at.Sub(due)
	})
}

// BenchmarkIdle counts what three idle workers, at the default PollEvery, ask of
// Redis in the 30 s after they have settled.
func BenchmarkIdle(b *testing.B) {
	for _, sleepers := range []int{0, 100_000} {
		b.Run(fmt.Sprintf("sleepers=%d", sleepers), func(b *testing.B) {
			server := servertest.Real(b)
			link := servertest.Relay(b, server)
			w := newWorld(b, servertest.Client(b, server))
			w.addAfter(never, numbered(sleepers)...)
			for range 3 {
				w.start(setup{rdb: servertest.Client(b, server, servertest.Via(link)), Options: fleet.Options{PollEvery: time.Second}})
			}
			time.Sleep(2 * time.Second)
			link.ResetCounts()
			for b.Loop() {
				time.Sleep(30 * time.Second)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(link.RoundTrips())/float64(b.N), "calls/30s")
		})
	}
}

// BenchmarkClaim claims one name from a set of the given size. The name is due
// again at once, at the back, so the set keeps its size.
func BenchmarkClaim(b *testing.B) {
	eachSize(b, func(b *testing.B, w *world, _ int) {
		for b.Loop() {
			if n, err := w.Claim(b.Context(), 1, 0); n != 1 {
				b.Fatal(n, err)
			}
		}
	})
}

// BenchmarkRun is a name's whole life on a worker that runs one at a time:
// claim, acquire, start, report and release, and an Add to keep the set's size.
func BenchmarkRun(b *testing.B) {
	eachSize(b, func(b *testing.B, w *world, size int) {
		ran := make(chan struct{})
		w.start(setup{
			Options: fleet.Options{Concurrency: 1, OnEvent: func(fleet.Event) {}},
			handler: func(ctx context.Context, _ *redislease.Lease) error {
				select {
				case ran <- struct{}{}:
				case <-ctx.Done():
				}
				return nil
			},
		})
		for i := size; b.Loop(); i++ {
			<-ran
			w.add(fmt.Sprintf("thread/%06d", i))
		}
	})
}

// eachSize also reports the time that Redis spent in scripts, and the set's memory.
func eachSize(b *testing.B, run func(b *testing.B, w *world, size int)) {
	for _, size := range []int{100, 1000, 100_000} {
		b.Run(fmt.Sprintf("names=%d", size), func(b *testing.B) {
			server := servertest.Real(b)
			w := newWorld(b, servertest.Client(b, server))
			w.add(numbered(size)...)
			var bytes int64
			for _, key := range w.Keys() {
				bytes += w.rdb.MemoryUsage(b.Context(), key, 0).Val()
			}
			_, before := scriptCost(b, server)
			run(b, w, size)
			_, after := scriptCost(b, server)
			b.ReportMetric((after-before)/float64(b.N), "redis-µs/op")
			b.ReportMetric(float64(bytes)/float64(size), "redis-B/name")
		})
	}
}

// scriptCost returns how many scripts Redis has run, and in how many microseconds.
func scriptCost(b testing.TB, server *servers.Server) (scripts, micros float64) {
	stats, err := server.Info("commandstats")
	if err != nil {
		b.Fatal(err)
	}
	for _, command := range []string{"cmdstat_eval", "cmdstat_evalsha"} {
		var calls, spent int64
		if line, used := stats[command]; used {
			if _, err := fmt.Sscanf(line, "calls=%d,usec=%d", &calls, &spent); err != nil {
				b.Fatalf("reading %q: %v", line, err)
			}
		}
		scripts, micros = scripts+float64(calls), micros+float64(spent)
	}
	return scripts, micros
}
