package fleet_test

import (
	"strings"
	"testing"
	"time"

	"github.com/fencepost/fencepost/internal/testbed/servertest"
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
