package sqlstore_test

import (
	"testing"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/sqlstore"
)

const (
	deleteSteps = "SELECT @_retire('n'); DELETE FROM @_steps WHERE thread = 'n'"
	countOurs   = "SELECT (SELECT count(*) FROM @_checkpoints) + (SELECT count(*) FROM @_history)"
)

// sweepLater sweeps as a store would whose FenceFor has passed.
func (f *fixture) sweepLater(t *testing.T) {
	t.Helper()
	f.exec(t, f.db, "SELECT pg_sleep(0.005)")
	_, err := f.over(t, f.db, fencedstore.Options{FenceFor: time.Millisecond}).Sweep(t.Context())
	ok(t, err)
}

func TestRetireWaitsForALiveSaveAndShutsOutItsHolder(t *testing.T) {
	t.Parallel()
	f := protected(t)
	ok(t, f.Protect(t.Context(), sqlstore.Protection{Table: f.expand("@_steps"), Column: "thread", Strict: true}))
	f.fence(t, "n", 5)
	save := f.as(t, 0, 5)
	f.exec(t, save, addStep)
	job := f.begin(t, 0)
	deleted := background(t, func() error { return f.finish(job, deleteSteps) })
	f.awaitBlockedBy(t, save)
	ok(t, f.finish(save, addStep))
	ok(t, deleted())
	equal(t, "rows", f.number(t, f.db, countSteps), 0)
	refused(t, f.write(t, 0, 5, addStep), "below the fence 6")
	refused(t, f.write(t, 0, 0, "SELECT @_fence('n', 5)"), "below the fence 6")
	refused(t, f.write(t, 0, 0, "SELECT @_retire('other'); "+addStep), "strict")

	f.sweep(t, 0)
	_, err := f.over(t, f.db, fencedstore.Options{FenceFor: fencedstore.Forever}).Sweep(t.Context())
	ok(t, err)
	equal(t, "rows of ours within FenceFor", f.number(t, f.db, countOurs), 2)
	f.sweepLater(t)
	equal(t, "rows of ours after it", f.number(t, f.db, countOurs), 0)
	refused(t, f.write(t, 0, 5, addStep), "above the fence 0")
}

func TestRetireThatIsRolledBackLeavesTheHolderAlone(t *testing.T) {
	t.Parallel()
	f := protected(t)
	f.fence(t, "n", 5)
	job, save := f.begin(t, 0), f.as(t, 0, 5)
	f.exec(t, job, deleteSteps)
	saved := background(t, func() error { return f.finish(save, addStep) })
	f.awaitBlockedBy(t, job)
	ok(t, job.Rollback())
	ok(t, saved())
}

func TestS8RetiredNameThatIsUsedAgainKeepsItsFence(t *testing.T) {
	t.Parallel()
	for _, use := range []string{"SELECT @_fence('n', 6)", "SELECT @_fence('n', 7)", "SET LOCAL fencepost.token = 6; " + addStep, "SELECT @_raise('n', 7, true, 0, 0, 0)"} {
		f := protected(t)
		f.fence(t, "n", 5)
		ok(t, f.write(t, 0, 0, deleteSteps))
		ok(t, f.write(t, 0, 0, use))
		f.exec(t, f.db, "UPDATE @_checkpoints SET fence_until = 1") // as a Delete does, long ago
		f.sweepLater(t)
		refused(t, f.write(t, 0, 0, "SELECT @_fence('n', 5)"), "below the fence")
	}
}

func TestS8SweepThatWaitsForARetiredNamesNewHolderKeepsTheFence(t *testing.T) {
	t.Parallel()
	f := protected(t)
	ok(t, f.write(t, 0, 0, deleteSteps+"; SELECT pg_sleep(0.005)"))
	holder := f.begin(t, 0)
	f.exec(t, holder, "SELECT @_fence('n', 1)")
	brief := f.over(t, f.db, fencedstore.Options{FenceFor: time.Millisecond})
	swept := background(t, func() error { _, err := brief.Sweep(t.Context()); return err })
	f.awaitBlockedBy(t, holder)
	ok(t, holder.Commit())
	ok(t, swept())
	equal(t, "rows of ours", f.number(t, f.db, countOurs), 2)
}
