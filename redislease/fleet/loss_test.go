package fleet_test

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

// awaitLoss waits for a worker to tell of a loss.
func (k *worker) awaitLoss(text string) {
	k.t.Helper()
	if e := k.skipTo(fleet.DataLost); !strings.Contains(e.Err.Error(), text) {
		k.t.Errorf("got %+v, want %q", e, text)
	}
}

func TestHalfAFleetRunsAndIsLogged(t *testing.T) {
	for name, c := range map[string]struct {
		key   int
		sleep time.Duration
		want  string
	}{
		"records":  {0, 2 * time.Second, "lost the records"},
		"schedule": {1, 2 * time.Second, "lost the times"},
		"alarms":   {2, never, "lost the times of 300"},
	} {
		t.Run(name, func(t *testing.T) {
			w, _, _ := relayed(t)
			names := numbered(600) // more than a page of the rebuilding
			w.add(names[:300]...)
			w.addAfter(c.sleep, names[300:]...)
			w.must(w.rdb.Del(w.Context(), w.Keys()[c.key]).Err())

			k := w.start(setup{handler: succeed, Options: fleet.Options{Concurrency: 100}})
			logged := false
			for finished := 0; finished < len(names) || !logged; {
				switch e := servertest.Receive(w, "an event", k.events); {
				case e.Kind == fleet.Finished:
					finished++
				case e.Kind == fleet.DataLost && strings.Contains(e.Err.Error(), c.want):
					logged = true
				}
			}
			w.awaitEmpty()
		})
	}
}

func TestRunningWorkerRebuildsAndLeavesTheRestAlone(t *testing.T) {
	w, _, _ := relayed(t)
	w.add("parked", "running")
	k := w.start(setup{Options: fleet.Options{MaxAttempts: 1, Concurrency: 1, PollEvery: 10 * time.Millisecond}})
	k.call().end(errBoom)
	c := k.call()
	w.add("waiting")
	w.addAfter(never, "asleep")
	w.must(w.rdb.Del(t.Context(), w.Keys()[1]).Err())
	k.awaitLoss("lost the times")
	c.end(nil)
	k.call().end(nil)
	k.skipTo(fleet.Finished)
	k.skipTo(fleet.Finished)
	w.wantStats(fleet.Stats{Parked: 1, Sleeping: 1})
}

func TestLossOfSleepersIsLogged(t *testing.T) {
	t.Parallel()
	server := servertest.Real(t)
	w := newWorld(t, servertest.Client(t, server))
	w.addAfter(never, "asleep")
	k := w.startIdle(1, setup{})[0]
	servertest.Eventually(t, "an audit", func() bool { worked, _ := w.Worked(t.Context()); return worked })
	w.add("a") // a round trip, by when the audit's reply has come
	k.call().end(nil)
	k.skipTo(fleet.Finished)
	w.must(server.RestartEmpty())
	k.awaitLoss("forgotten")
}

// restartFrom returns a restart that brings back "nothing", or else what the server has now.
func (w *world) restartFrom(server *servers.Server, from string) func() error {
	if from == "nothing" {
		return server.RestartEmpty
	}
	w.must(server.Do("save").Err())
	return server.Restart
}

func TestRunningNamesOutliveARestart(t *testing.T) {
	for _, from := range []string{"nothing", "an old snapshot"} {
		t.Run(from, func(t *testing.T) {
			t.Parallel()
			server := servertest.Real(t)
			w := newWorld(t, servertest.Client(t, server))
			w.add("a", "b")
			restart := w.restartFrom(server, from)
			k := w.start(setup{Options: fleet.Options{Concurrency: 2}})
			goesOn, sleeps := k.call(), k.call()
			server.Kill()
			sleeps.end(fleet.After(never)) // its report meets the restart
			w.must(restart())

			for added := 0; added < 2; {
				if strings.Contains(k.skipTo(fleet.DataLost).Err.Error(), "added again") {
					added++
				}
			}
			entry := w.wantEntry(goesOn.lease.Name(), fleet.Running, 0)
			if w.must(goesOn.ctx.Err()); entry.Token != goesOn.lease.Token() {
				t.Errorf("got %+v", entry)
			}
			if from == "nothing" {
				goesOn.end(nil)
				k.skipTo(fleet.Finished)
				servertest.Eventually(t, "the sleep", func() bool { return w.entry(sleeps.lease.Name()).State == fleet.Sleeping })
				w.wantStats(fleet.Stats{Sleeping: 1})
			} else if name := k.call().lease.Name(); name != sleeps.lease.Name() { // it was waiting, as after an Add
				t.Errorf("%q ran", name)
			}
		})
	}
}

func TestCancelWaitsForALostRunToComeBack(t *testing.T) {
	for _, from := range []string{"nothing", "an old snapshot"} {
		t.Run(from, func(t *testing.T) {
			t.Parallel()
			server := servertest.Real(t)
			w, link := newWorld(t, servertest.Client(t, server)), servertest.Relay(t, server)
			w.add("a")
			restart := w.restartFrom(server, from)
			k := w.start(setup{rdb: servertest.Client(t, server, servertest.Via(link))})
			c := k.call()
			link.Refuse()
			server.Kill()
			w.must(restart())
			servertest.Eventually(t, "an answer", func() bool { _, err := w.Stats(t.Context()); return err == nil })

			defer time.AfterFunc(200*time.Millisecond, link.Resume).Stop() // the cancel comes first
			w.must(w.Cancel(t.Context(), "a", "stop"))
			w.awaitCancel(c, "stop")
			c.end(nil)
			k.skipTo(fleet.Cancelled)
			w.wantStats(fleet.Stats{})
		})
	}
}

func TestCancelOutlastsARestartBetweenItsCalls(t *testing.T) {
	t.Parallel()
	server := servertest.Real(t)
	rdb, link := servertest.Client(t, server), servertest.Relay(t, server)
	var armed atomic.Bool
	rdb.AddHook(servertest.AfterPipeline(func(cmd redis.Cmder) {
		if cmd.Err() == nil && slices.Contains(cmd.Args(), any("a")) && armed.CompareAndSwap(true, false) {
			link.Refuse()
			server.Kill()
			if err := server.Restart(); err != nil {
				t.Error(err)
			}
			time.AfterFunc(200*time.Millisecond, link.Resume)
		}
	}))
	w := newWorld(t, rdb)
	w.add("a")
	w.must(server.Do("save").Err())
	c := w.start(setup{rdb: servertest.Client(t, server, servertest.Via(link))}).call()
	armed.Store(true)
	w.must(w.Cancel(t.Context(), "a", "stop"))
	if w.awaitCancel(c, "stop"); armed.Load() {
		t.Error("Redis was not restarted")
	}
	c.end(nil)
}

func TestNameIsAddedAgainAfterAnOutageThatEndsItsLease(t *testing.T) {
	t.Parallel()
	server := servertest.Real(t)
	w := newWorld(t, servertest.Client(t, server))
	w.add("a")
	k := w.start(setup{lease: redislease.Options{TTL: 2 * shortTTL}})
	c := k.call()
	server.Kill()
	servertest.Receive(t, "the end of the lease", c.ctx.Done())
	c.end(nil)
	w.must(server.RestartEmpty())
	k.call()
}

func TestRemovedNameIsNoLoss(t *testing.T) {
	w, _, _ := relayed(t)
	w.add("a")
	k := w.start(setup{})
	c := k.call()
	w.must(w.Remove(t.Context(), "a"))
	servertest.Receive(t, "the end of the context", c.ctx.Done())
	c.end(nil)
	k.expect(fleet.Started, fleet.Superseded)
}

// The restart loses nothing, so the first worker has no reason to add the name.
func TestNameThatEndedElsewhereStaysGoneAfterARestart(t *testing.T) {
	for _, end := range []fleet.EventKind{fleet.Cancelled, fleet.Finished} {
		t.Run(end.String(), func(t *testing.T) {
			t.Parallel()
			server := servertest.Real(t)
			w, link := newWorld(t, servertest.Client(t, server)), servertest.Relay(t, server)
			w.add("a")
			cutOff := w.start(setup{rdb: servertest.Client(t, server, servertest.Via(link)), lease: redislease.Options{TTL: 2 * shortTTL, TakeoverDelay: delay}})
			first := cutOff.call()
			link.Refuse()
			other := w.start(setup{Options: fleet.Options{PollEvery: 10 * time.Millisecond}})
			second := other.call()
			if end == fleet.Cancelled {
				w.must(w.Cancel(t.Context(), "a", "stop"))
			}
			second.end(nil)
			other.skipTo(end)
			other.shutDown()
			w.must(other.result())
			w.must(server.Do("save").Err())
			server.Kill()
			w.must(server.Restart())

			link.Resume()
			first.end(nil)
			cutOff.expect(fleet.Started, fleet.Superseded)
			w.wantStats(fleet.Stats{})
		})
	}
}
