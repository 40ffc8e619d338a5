package upgrade_test

import (
	"errors"
	"testing"
	"time"

	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/test/upgrade/worker"
)

// granted waits for the next grant, which must go to the given place.
func granted(t *testing.T, turns <-chan turn, place int) worker.Grant {
	t.Helper()
	next := servertest.Receive(t, "the next grant", turns)
	must(t, next.err)
	want(t, "the place that was served", next.place, place)
	return next.grant
}

func TestL8ReadersAndWritersShareOneLine(t *testing.T) {
	reader := worker.Ask{Name: hot, Shared: true}
	inEachTokenMode(t, func(t *testing.T, c worker.Config) {
		bothWays(t, c, func(t *testing.T, a, b *process) {
			writer := a.acquire(hot)
			toB, toA, toWriter := make(chan turn, 1), make(chan turn, 1), make(chan turn, 1)
			joinFor(t, b, reader, 1, toB)
			joinFor(t, a, reader, 2, toA)
			join(t, b, 3, toWriter)
			call[none](a, "Renew", writer)
			a.release(writer)

			first, second := granted(t, toB, 1), granted(t, toA, 2)
			must(t, errors.Join(follows(c, writer.Token, first.Token), follows(c, first.Token, second.Token)))
			call[none](b, "Renew", first)
			call[none](a, "Renew", second)
			want(t, "the readers", b.inspect(hot).Holders, 2)
			b.release(first)
			want(t, "the line, while one reader is left", a.inspect(hot).Waiters, 1)
			a.release(second)

			writer = granted(t, toWriter, 3)
			must(t, follows(c, second.Token, writer.Token))
			refuse[worker.Grant](a, "Acquire", worker.Ask{Name: hot, Shared: true, Try: true}, redislease.ErrHeld)
			b.release(writer)
			must(t, follows(c, writer.Token, a.acquire(hot).Token))
		})
	})
}

// The holder's release is the first to see that the next in line is of another kind.
func TestL8PermitsAreCountedAcrossVersions(t *testing.T) {
	permit := worker.Ask{Name: hot, Permits: 2}
	bothWays(t, worker.Config{}, func(t *testing.T, a, b *process) {
		alone, turns := a.acquire(hot), make(chan turn, 1)
		joinFor(t, b, permit, 1, turns)
		a.release(alone)
		first := granted(t, turns, 1)
		second := call[worker.Grant](a, "Acquire", permit)
		for _, p := range []*process{a, b} {
			refuse[worker.Grant](p, "Acquire", worker.Ask{Name: hot, Permits: 2, Try: true}, redislease.ErrHeld)
		}
		joinFor(t, a, permit, 1, turns)
		b.release(first)
		must(t, follows(worker.Config{}, second.Token, granted(t, turns, 1).Token))
		want(t, "the holders", b.inspect(hot).Holders, 2)
	})
}

func TestL8MinimumHoldOutlastsItsRelease(t *testing.T) {
	const hold = time.Second
	bothWays(t, worker.Config{}, func(t *testing.T, a, b *process) {
		asked := time.Now()
		a.release(call[worker.Grant](a, "Acquire", worker.Ask{Name: hot, MinHold: hold}))
		if b.acquire(hot); time.Since(asked) < hold {
			t.Errorf("granted again after %v", time.Since(asked))
		}
	})
}

func TestL8HandleWorksOnceOnTheOtherVersion(t *testing.T) {
	bothWays(t, worker.Config{}, func(t *testing.T, a, b *process) {
		exported, turns := a.acquire(hot), make(chan turn, 1)
		handle := call[string](a, "Export", exported)
		join(t, a, 1, turns)
		resumed := call[worker.Grant](b, "Resume", handle)
		must(t, follows(worker.Config{}, exported.Token, resumed.Token))
		refuse[worker.Grant](a, "Resume", handle, redislease.ErrLost)
		want(t, "the other version's view", a.inspect(hot).Token, resumed.Token)
		b.release(resumed)
		granted(t, turns, 1)
	})
}
