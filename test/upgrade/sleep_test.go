package upgrade_test

import (
	"strings"
	"testing"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
	"github.com/fencepost/fencepost/test/upgrade/worker"
)

func TestL8SleepersAreWokenByTheOtherVersion(t *testing.T) {
	bothWays(t, worker.Config{}, func(t *testing.T, a, b *process) {
		call[none](a, "AddAfter", worker.Alarm{Name: "late", After: time.Hour})
		call[none](a, "AddAfter", worker.Alarm{Name: "soon", After: 100 * time.Millisecond})
		call[none](b, "Work", none{})
		g := b.nextRun()
		want(t, "the name that ran", g.Name, "soon")
		want(t, "Worked", call[bool](a, "Worked", none{}), true)

		call[none](b, "Finish", worker.Result{Grant: g, Sleep: time.Hour})
		a.awaitStats(fleet.Stats{Sleeping: 2})
		want(t, "a sleeper", call[fleet.Entry](a, "Entry", "soon").State, fleet.Sleeping)
		call[none](a, "Add", []string{"soon"})
		call[none](b, "Finish", worker.Result{Grant: b.nextRun()})
		call[none](b, "Remove", "late")
		a.awaitStats(fleet.Stats{})
	})
}

func TestL8AddsReachTheOtherVersionsRun(t *testing.T) {
	bothWays(t, worker.Config{}, func(_ *testing.T, a, b *process) {
		call[none](b, "Work", none{})
		call[none](a, "Add", []string{thread})
		g := b.nextRun()
		call[none](a, "Add", []string{thread})
		call[none](b, "Told", g)
		call[none](b, "Finish", worker.Result{Grant: g, Sleep: time.Hour})

		// An alarm that is set during a run is kept when that finishes.
		g = b.nextRun()
		call[none](a, "AddAfter", worker.Alarm{Name: thread, After: time.Hour})
		call[none](b, "Finish", worker.Result{Grant: g})
		a.awaitStats(fleet.Stats{Sleeping: 1})
	})
}

func TestL8CancelReachesTheOtherVersionsRun(t *testing.T) {
	bothWays(t, worker.Config{}, func(t *testing.T, a, b *process) {
		call[none](b, "Work", none{})
		call[none](a, "Add", []string{thread})
		g := b.nextRun()
		call[none](a, "Cancel", thread)
		_, err := try[none](b, "Told", g)
		wantErr(t, "the handler's context", err, fleet.ErrCancelled)
		want(t, "it has the reason", strings.Contains(err.Error(), "by "+a.owner), true)

		call[fencedstore.Checkpoint](b, "Open", g)
		call[int64](b, "Save", worker.Save{Grant: g, Data: []byte("a last save")})
		call[none](b, "Finish", worker.Result{Grant: g, Sleep: time.Hour})
		servertest.Eventually(t, "the release of the lease", func() bool { return a.inspect(thread).State == redislease.Free })
		a.awaitStats(fleet.Stats{})
	})
}
