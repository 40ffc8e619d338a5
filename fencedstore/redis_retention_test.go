package fencedstore_test

import (
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
)

// What PTTL says of a key with no expiry, and of none.
const never, missing = time.Duration(-1), time.Duration(-2)

func wantExpiry(t *testing.T, rdb *redis.Client, record, data time.Duration) {
	t.Helper()
	for key, want := range map[string]time.Duration{recordKey: record, dataKey: data} {
		got, err := rdb.PTTL(t.Context(), key).Result()
		if err != nil || want < 0 && got != want || want > 0 && (got-want).Abs() > time.Minute {
			t.Fatalf("%s expires in %v, %v; want %v", key, got, err, want)
		}
	}
}

func TestS7KeysExpireAsTheOptionsSay(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		const month = 30 * 24 * time.Hour
		rdb := servertest.Client(t, server)
		usual := newStore(t, rdb, fencedstore.Options{})
		short := newStore(t, rdb, fencedstore.Options{KeepFor: time.Hour, FenceFor: 2 * time.Hour})
		endless := newStore(t, rdb, fencedstore.Options{KeepFor: time.Hour, FenceFor: fencedstore.Forever})
		fence := func(s fencedstore.Store) { open(t, s, fencedstore.Static(name, 1)) }
		remove := func(s fencedstore.Store) { must(t, open(t, s, fencedstore.Static(name, 1)).Delete(t.Context())) }

		fence(short)
		wantExpiry(t, rdb, 2*time.Hour, missing)
		fence(usual)
		wantExpiry(t, rdb, month, missing)
		fence(short) // must not cut short what another client asked for
		wantExpiry(t, rdb, month, missing)

		put(t, usual, write(1, 0, "a"), 1)
		fence(short)
		wantExpiry(t, rdb, never, never)
		put(t, short, write(1, 1, "b"), 2)
		fence(usual)
		wantExpiry(t, rdb, 3*time.Hour, time.Hour)
		put(t, usual, write(1, 2, "c"), 3)
		wantExpiry(t, rdb, never, never)

		remove(usual)
		wantExpiry(t, rdb, month, missing)
		put(t, endless, write(1, 4, "d"), 5)
		wantExpiry(t, rdb, never, time.Hour)
		remove(endless)
		fence(usual)
		wantExpiry(t, rdb, never, missing)
	})
}

func TestNothingIsLeftAfterRetention(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		rdb := servertest.Client(t, server)
		store := newStore(t, rdb, fencedstore.Options{Keep: 3, KeepFor: 20 * time.Millisecond, FenceFor: 20 * time.Millisecond})
		put(t, store, write(1, 0, "a"), 1)
		open(t, store, fencedstore.Static("only fenced", 1))
		_, err := store.Delete(t.Context(), fencedstore.Write{Name: "only deleted", Token: 1})
		must(t, err)
		servertest.Eventually(t, "every key to go", func() bool {
			left, err := rdb.Keys(t.Context(), "*").Result()
			return err == nil && len(left) == 0
		})
	})
}

// A miniredis of the user's own never expires a key.
func TestDeadlinesHoldWithoutKeyExpiry(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		rdb := servertest.Client(t, server)
		store := newStore(t, rdb, fencedstore.Options{Keep: 3, KeepFor: time.Hour})
		put(t, store, write(9, 0, "a"), 1)
		put(t, store, write(9, 1, "b"), 2)

		must(t, rdb.HSet(t.Context(), recordKey, "retention", "1 2 1 0").Err())
		wantStored(t, store, 2, "")
		_, err := store.Put(t.Context(), write(8, 2, "stale"))
		wantError(t, err, fencedstore.ErrFenced)

		must(t, rdb.HSet(t.Context(), recordKey, "retention", "1 2 1 1").Err())
		wantStored(t, store, 0, "")
		put(t, newStore(t, rdb, fencedstore.Options{}), write(1, 0, "anew"), 1)
		wantExpiry(t, rdb, never, never)
		if fields := rdb.HLen(t.Context(), dataKey).Val(); fields != 2 {
			t.Fatalf("the data has %d fields; want the old history gone", fields)
		}
	})
}

func TestS10HalfACheckpointIsNoFreshStart(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		rdb := servertest.Client(t, server)
		store := newStore(t, rdb, fencedstore.Options{Keep: 3})
		for _, half := range []string{dataKey, recordKey} {
			w := open(t, store, fencedstore.Static(name, 9))
			_, err := w.Save(t.Context(), []byte("a"))
			must(t, err)
			must(t, rdb.Del(t.Context(), half).Err())

			next := fencedstore.Static(name, 10)
			_, openErr := fencedstore.Open(t.Context(), store, next)
			_, getErr := store.Get(t.Context(), name)
			_, historyErr := store.History(t.Context(), name, fencedstore.Query{})
			for _, err := range []error{openErr, getErr, historyErr, next.Err()} {
				wantError(t, err, fencedstore.ErrDataLost)
				wantError(t, err, fencedstore.ErrConflict)
				wantMessage(t, err, "afresh")
			}
			if half == recordKey {
				_, err = w.Save(t.Context(), []byte("b"))
				wantError(t, err, fencedstore.ErrDataLost)
				_, err = store.Put(t.Context(), write(9, 0, "as if it were new"))
				wantError(t, err, fencedstore.ErrDataLost)
			}

			_, err = store.Delete(t.Context(), fencedstore.Write{Name: name, Token: 9, Expect: fencedstore.AnyVersion})
			must(t, err)
			if last := open(t, store, fencedstore.Static(name, 9)).Last(); last.Exists {
				t.Fatalf("after starting afresh: %+v", last)
			}
		}
	})
}

func TestS10WriterFindsThatItsSaveWasReplaced(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		rdb, events := servertest.Client(t, server), make(chan fencedstore.EventKind, 20)
		store := newStore(t, rdb, fencedstore.Options{OnEvent: func(e fencedstore.Event) { events <- e.Kind }})
		old := open(t, store, fencedstore.Static(name, 100))
		save(t, old, "a", 1)
		record, data := rdb.HGetAll(t.Context(), recordKey).Val(), rdb.HGetAll(t.Context(), dataKey).Val()
		w := open(t, store, fencedstore.Static(name, 200))
		save(t, w, "lost", 2)
		must(t, errors.Join(rdb.HSet(t.Context(), recordKey, record).Err(), rdb.HSet(t.Context(), dataKey, data).Err()))
		save(t, old, "stale", 2)

		_, err := w.Save(t.Context(), []byte("built on the lost one"))
		wantError(t, err, fencedstore.ErrDataLost)
		wantStored(t, store, 2, "stale")
		for servertest.Receive(t, "an event of the loss", events) != fencedstore.DataLost {
			continue
		}
	})
}

func TestUnsetKeepTakesNothingAway(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		rdb := servertest.Client(t, server)
		put(t, newStore(t, rdb, fencedstore.Options{Keep: 3}), write(1, 0, "first"), 1)
		script := newStore(t, rdb, fencedstore.Options{})
		for i, want := range []int{2, 3, 3, 3} {
			if i == 3 { // a record need not say
				must(t, rdb.HDel(t.Context(), recordKey, "keep").Err())
			}
			put(t, script, write(1, int64(i+1), "next"), int64(i+2))
			if list, err := script.History(t.Context(), name, fencedstore.Query{}); err != nil || len(list) != want {
				t.Fatalf("History = %v, %v; want %d checkpoints", list, err, want)
			}
		}
	})
}
