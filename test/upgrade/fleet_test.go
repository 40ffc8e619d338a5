package upgrade_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease/fleet"
	"github.com/fencepost/fencepost/test/upgrade/worker"
)

func (p *process) nextRun() worker.Grant {
	p.t.Helper()
	return call[worker.Grant](p, "NextRun", none{})
}

// awaitStats waits until p counts these names in the fleet.
func (p *process) awaitStats(want fleet.Stats) {
	p.t.Helper()
	servertest.Eventually(p.t, fmt.Sprintf("the %s version to count %+v", p.owner, want), func() bool {
		got := call[fleet.Stats](p, "Stats", none{})
		got.Lag = 0
		return got == want
	})
}

func TestL8FleetRunsEachNameOnce(t *testing.T) {
	const concurrency, rounds = 10, 5
	released, current := sideBySide(t, worker.Config{})
	both := []*process{released, current}
	for i := range 2 * concurrency * rounds {
		call[none](both[i%2], "Add", []string{fmt.Sprint("thread/", i)})
	}
	for _, p := range both {
		call[none](p, "Work", none{})
	}
	ran := map[string]bool{}
	for round := 1; round <= rounds; round++ {
		// No handler returns until both workers are full, so each does half.
		running := map[worker.Grant]*process{}
		for i := range 2 * concurrency {
			g := both[i%2].nextRun()
			want(t, g.Name+" has run before", ran[g.Name], false)
			ran[g.Name], running[g] = true, both[i%2]
		}
		for _, p := range both {
			p.awaitStats(fleet.Stats{Running: 2 * concurrency, Waiting: 2 * concurrency * (rounds - round)})
		}
		for g, p := range running {
			call[none](p, "Finish", worker.Result{Grant: g})
		}
	}
	for _, p := range both {
		p.awaitStats(fleet.Stats{})
	}
}

func TestL8FleetIsSteeredByTheOtherVersion(t *testing.T) {
	bothWays(t, worker.Config{MaxAttempts: 2}, func(t *testing.T, a, b *process) {
		a.mayWarn = true
		call[none](a, "Work", none{})
		call[none](b, "Add", []string{thread})
		g := a.nextRun()

		call[none](b, "Add", []string{thread})
		e := call[fleet.Entry](b, "Entry", thread)
		e.Age = 0
		want(t, "a name added while it runs", e, fleet.Entry{Name: thread, State: fleet.Running, Token: g.Token, Again: true})
		call[none](a, "Finish", worker.Result{Grant: g})

		for range 2 {
			g = a.nextRun()
			call[none](a, "Finish", worker.Result{Grant: g, Failure: "no luck"})
		}
		b.awaitStats(fleet.Stats{Parked: 1})
		e = call[fleet.Entry](b, "Entry", thread)
		e.Age = 0
		want(t, "a parked name", e, fleet.Entry{Name: thread, State: fleet.Parked, Token: g.Token, Attempts: 2, LastError: "no luck"})

		call[none](b, "Retry", thread)
		a.nextRun()
		call[none](b, "Remove", thread)
		refuse[fleet.Entry](a, "Entry", thread, fleet.ErrNotFound)
	})
}

func TestL8FleetFinishesAKilledWorkersName(t *testing.T) {
	bothWays(t, worker.Config{TTL: 5 * time.Second}, func(t *testing.T, a, b *process) {
		a.mayWarn, b.mayWarn = true, true
		call[none](a, "Work", none{})
		call[none](a, "Add", []string{thread})
		dead := a.nextRun()
		call[fencedstore.Checkpoint](a, "Open", dead)
		call[int64](a, "Save", worker.Save{Grant: dead, Data: []byte("half done")})
		call[none](b, "Work", none{})
		a.Kill()

		g := b.nextRun()
		must(t, follows(worker.Config{}, dead.Token, g.Token))
		want(t, "the checkpoint", string(call[fencedstore.Checkpoint](b, "Open", g).Data), "half done")
		want(t, "attempts used", call[fleet.Entry](b, "Entry", thread).Attempts, 1)
		call[none](b, "Finish", worker.Result{Grant: g})
		b.awaitStats(fleet.Stats{})
	})
}
