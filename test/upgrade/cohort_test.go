package upgrade_test

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/fencepost/fencepost"
	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/test/upgrade/worker"
)

// withCohort returns clients in the test's own process, since a worker has only the released API.
func withCohort(t *testing.T, beside *process, c worker.Config, turn time.Duration) (*redislease.Client, fencedstore.Store) {
	rdb := servertest.Client(t, beside.server)
	leases, err := redislease.New(rdb, redislease.Options{
		Tokens: c.Tokens, Cohort: turn, TTL: 2 * time.Second, TakeoverDelay: redislease.NoDelay, Logger: slog.New(slog.DiscardHandler),
	})
	must(t, err)
	t.Cleanup(func() { _ = leases.Close() })
	store, err := fencedstore.NewRedis(rdb, fencedstore.Options{})
	must(t, err)
	return leases, store
}

func TestL8ReleaseServesACohortsPlaceAndHonoursItsBlock(t *testing.T) {
	inEachTokenMode(t, func(t *testing.T, c worker.Config) {
		old, _ := sideBySide(t, c)
		leases, _ := withCohort(t, old, c, time.Second)
		first, members, turns := old.acquire(hot), make(chan *redislease.Lease, 3), make(chan turn, 1)
		for place := 1; place <= 4; place++ {
			if place == 3 {
				join(t, old, place, turns)
				continue
			}
			go func() {
				if lease, err := leases.Acquire(t.Context(), hot); err == nil {
					members <- lease
				}
			}()
			servertest.Eventually(t, "a place", func() bool { return old.inspect(hot).Waiters == place })
		}

		time.Sleep(100 * time.Millisecond) // for the last answer to arrive
		old.release(first)                 // which reserves nothing
		lease := servertest.Receive(t, "the first member's lease", members)
		must(t, follows(c, first.Token, lease.Token()))
		must(t, lease.Release(t.Context()))
		second := servertest.Receive(t, "the second member's lease", members)
		must(t, second.Release(t.Context()))
		third := servertest.Receive(t, "the third member's lease, ahead of the old version's", members)
		must(t, leases.Close()) // before Redis has been told its token
		want(t, "the reserved token", third.Token(), second.Token()+1)
		must(t, follows(worker.Config{}, third.Token(), granted(t, turns, 3).Token))
	})
}

func TestL8UpdatesLoseNothingBesideTheRelease(t *testing.T) {
	const oldWorkers, newWorkers, each = 2, 4, 25
	plusOne := func(last fencedstore.Checkpoint) []byte {
		n, _ := strconv.Atoi(string(last.Data)) // 0 at first
		return []byte(strconv.Itoa(n + 1))
	}
	inEachTokenMode(t, func(t *testing.T, c worker.Config) {
		old, _ := sideBySide(t, c)
		leases, store := withCohort(t, old, c, 20*time.Millisecond)
		update := func(isOld bool) error {
			if !isOld {
				_, err := fencepost.Update(t.Context(), leases, store, hot, func(_ context.Context, last fencedstore.Checkpoint) ([]byte, error) {
					return plusOne(last), nil
				})
				return err
			}
			g, err := try[worker.Grant](old, "Acquire", worker.Ask{Name: hot})
			if err != nil {
				return err
			}
			last, err := try[fencedstore.Checkpoint](old, "Open", g)
			if err == nil {
				_, err = try[int64](old, "Save", worker.Save{Grant: g, Data: plusOne(last)})
			}
			_, releaseErr := try[none](old, "Release", g)
			return errors.Join(err, releaseErr)
		}
		done := make(chan error, oldWorkers+newWorkers)
		for i := range cap(done) {
			go func() {
				var err error
				for n := 0; n < each && err == nil; n++ {
					err = update(i < oldWorkers)
				}
				done <- err
			}()
		}
		for range cap(done) {
			must(t, servertest.Receive(t, "a worker's end", done))
		}
		want(t, "the counter", string(call[fencedstore.Checkpoint](old, "Get", hot).Data), strconv.Itoa(cap(done)*each))
	})
}
