package upgrade_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/test/upgrade/worker"
)

// The release meets the records that a restart or the threat of eviction leaves.

const hotKey = "fencepost:lease:{" + hot + "}"

// succeeds checks that the release sees a grant, waits behind it, and then has the name.
func succeeds(t *testing.T, released, current *process, g worker.Grant) worker.Grant {
	t.Helper()
	want(t, "the token that the release sees", released.inspect(hot).Token, g.Token)
	refuse[worker.Grant](released, "Acquire", worker.Ask{Name: hot, Try: true}, redislease.ErrHeld)
	turns := make(chan turn, 1)
	join(t, released, 1, turns)
	call[none](current, "Renew", g)
	current.release(g)
	next := servertest.Receive(t, "the release's turn", turns)
	must(t, next.err)
	want(t, "the next token is higher", next.grant.Token > g.Token, true)
	call[none](released, "Renew", next.grant)
	return next.grant
}

func TestL8ReleaseRespectsALeaseThatWasTakenBack(t *testing.T) {
	inEachTokenMode(t, func(t *testing.T, c worker.Config) {
		released, current := sideBySide(t, c)
		current.mayWarn = true
		g := current.acquire(hot)
		must(t, current.server.RestartEmpty())
		servertest.Eventually(t, "the lease is taken back", func() bool { return current.server.Do("HGET", hotKey, "e").Err() == nil })
		released.release(succeeds(t, released, current, g))
		want(t, "the token after that is higher", current.acquire(hot).Token > g.Token+1, true)
	})
}

func TestL8ReleaseRespectsAPinnedKey(t *testing.T) {
	t.Parallel()
	for _, ask := range []worker.Ask{{Name: hot}, {Name: hot, Permits: 2}} {
		t.Run(fmt.Sprint("permits ", ask.Permits), func(t *testing.T) {
			released, current := sideBySide(t, worker.Config{TTL: time.Hour})
			current.mayWarn = true
			s := current.server
			must(t, s.Do("SETRANGE", "filler", 85<<20, "x").Err())
			must(t, s.Do("CONFIG", "SET", "maxmemory-policy", "volatile-lru").Err())
			must(t, s.Do("CONFIG", "SET", "maxmemory", "110mb").Err())
			expires := func() bool { return s.Do("PTTL", hotKey).Val() != int64(-1) }

			g := call[worker.Grant](current, "Acquire", ask)
			want(t, "a live lease's key expires", expires(), false)
			released.release(succeeds(t, released, current, g))
			want(t, "the key expires once the release has let it go", expires(), true)

			// Its holder dies, and only the release comes back to the name.
			g = call[worker.Grant](current, "Acquire", ask)
			handle := call[string](current, "Export", g)
			released.release(call[worker.Grant](released, "Resume", handle))
			want(t, "the key expires once the release has resumed it", expires(), true)
		})
	}
}

func TestL8ReleaseKeepsARecordsKeep(t *testing.T) {
	released, current := sideBySide(t, worker.Config{Keep: 3})
	unset := start(t, current.program, "new", worker.Config{Addr: current.server.Addr()})
	for i, p := range []*process{current, released, unset, released, unset} {
		call[int64](p, "Put", fencedstore.Write{Name: thread, Token: 1, Expect: int64(i)})
		want(t, "checkpoints kept", len(call[[]fencedstore.Checkpoint](released, "History", thread)), min(i+1, 3))
	}
}
