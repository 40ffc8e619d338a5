package fencedstore_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/relay"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
)

func TestOptionsOutOfRangeAreRefused(t *testing.T) {
	must(t, fencedstore.Options{}.Validate())
	must(t, fencedstore.Options{KeepFor: fencedstore.Forever, FenceFor: fencedstore.Forever}.Validate())
	rdb := servertest.Client(t, servertest.Mini(t))
	for cause, opts := range map[string]fencedstore.Options{
		"prefix has 257":       {Prefix: strings.Repeat("p", 257)},
		"MaxSize is -1":        {MaxSize: -1},
		"MaxSize is 536870913": {MaxSize: 512<<20 + 1},
		"Keep is -1":           {Keep: -1},
		"Keep is 10001":        {Keep: 10_001},
		"KeepFor is -1s":       {KeepFor: -time.Second},
		"KeepFor is 30ns":      {KeepFor: 30},
		"FenceFor is -1s":      {FenceFor: -time.Second},
		"FenceFor is 30ns":     {FenceFor: 30},
		"Replicas is -2":       {Replicas: -2},
	} {
		_, err := fencedstore.NewRedis(rdb, opts)
		wantError(t, err, fencedstore.ErrInvalid)
		wantError(t, opts.Validate(), fencedstore.ErrInvalid)
		wantMessage(t, err, cause)
	}
}

func wantMessage(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got the error %v; want it to say %q", err, part)
	}
}

func TestRingAndNilAreRefused(t *testing.T) {
	ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": servertest.Mini(t).Addr()}})
	defer ring.Close()
	_, err := fencedstore.NewRedis(ring, fencedstore.Options{})
	wantError(t, err, fencedstore.ErrInvalid)
	wantMessage(t, err, "Ring")

	for _, rdb := range []redis.UniversalClient{nil, (*redis.Client)(nil)} {
		_, err = fencedstore.NewRedis(rdb, fencedstore.Options{})
		wantError(t, err, fencedstore.ErrInvalid)
	}
}

func TestPrefixesNeverShareAKey(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		rdb := servertest.Client(t, server)
		for _, pair := range [][2]string{
			{"a", "b"}, {"A", "b"}, {"a", "x}:fence:{b"}, {"a:fence:{x}", "b"}, {"a", "fence:{b"}, {"a:fence:{", "b"}, {"a:fence", "b"},
		} {
			store := newStore(t, rdb, fencedstore.Options{Prefix: pair[0]})
			put(t, store, fencedstore.Write{Name: pair[1], Token: 1}, 1)
		}
	})
}

func TestEachCallIsOneRoundTrip(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		r := newRig(t, server, fencedstore.Options{Keep: 2, KeepFor: time.Hour})
		r.relay.ResetCounts()
		w := open(t, r.store, fencedstore.Static(name, 1))
		save(t, w, "small", 1)
		wantStored(t, r.store, 1, "small")
		save(t, w, strings.Repeat("x", 256<<10), 2)
		must(t, w.Delete(t.Context()))
		if got := r.relay.RoundTrips(); got != 5 {
			t.Fatalf("5 calls took %d round trips: %v", got, r.relay.Commands())
		}
	})
}

// together runs fn on n goroutines, and fails the test with any error.
func together(t *testing.T, n int, fn func(i int) error) {
	t.Helper()
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			if err := fn(i); err != nil {
				t.Errorf("goroutine %d: %v", i, err)
			}
		})
	}
	wg.Wait()
}

func TestSmallSavesShareARoundTripAndFailAlone(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		const writers = 64
		r := newRig(t, server, fencedstore.Options{})
		must(t, r.rdb.Set(t.Context(), "fencepost:fence:{7}", "a string", 0).Err())
		r.relay.Delay(relay.Replies, 50*time.Millisecond)
		r.relay.ResetCounts()
		together(t, writers, func(i int) error {
			version, err := r.store.Put(t.Context(), fencedstore.Write{Name: strconv.Itoa(i), Token: 1})
			if (i == 7) != (err != nil) || err == nil && version != 1 {
				return fmt.Errorf("Put = %d, %w", version, err)
			}
			return nil
		})
		if got := r.relay.RoundTrips(); got > writers/2 {
			t.Fatalf("%d saves at once took %d round trips", writers, got)
		}
	})
}

func TestLargeSavesTravelAloneAndHoldUpNothing(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		r := newRig(t, server, fencedstore.Options{})
		large := fencedstore.Write{Name: "large", Token: 1, Data: make([]byte, 256<<10)}
		stuck := r.relay.HoldRequest(relay.Script("fencepost:fence:{large}"))
		wait := inBackground(t, func() (int64, error) { return r.store.Put(t.Context(), large) })
		servertest.Receive(t, "the large save to leave", stuck.Caught())
		put(t, r.store, write(1, 0, "small"), 1)
		stuck.Release()
		_, err := wait()
		must(t, err)

		mixed := r.relay.Record(func(req relay.Request) bool {
			return relay.Script(string(large.Data))(req) && req[2] != "2" // the count of keys
		})
		together(t, 16, func(i int) error {
			_, err := r.store.Put(t.Context(), fencedstore.Write{Name: strconv.Itoa(i), Token: 1, Data: large.Data[:i%2*len(large.Data)]})
			return err
		})
		select {
		case <-mixed.Caught():
			t.Fatal("a large save shared a script")
		default:
		}
	})
}

// A read's size is not known until Redis has looked, so a batch of them could be huge.
func TestLargeReadsTravelAlone(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		r := newRig(t, server, fencedstore.Options{})
		data := strings.Repeat("x", 256<<10)
		put(t, r.direct, write(1, 0, data), 1)
		r.relay.ResetCounts()
		together(t, 8, func(int) error {
			c, err := r.store.Fence(t.Context(), name, 2)
			if err == nil && (string(c.Data) != data || c.Fence != 2) {
				return fmt.Errorf("Fence read %d bytes and the fence %d", len(c.Data), c.Fence)
			}
			return err
		})
		if got := r.relay.RoundTrips(); got <= 8 {
			t.Fatalf("8 large reads took %d round trips; want one each, after asking their size", got)
		}
	})
}

func TestLongHistoryComesInPages(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		const kept, last = 135, 140
		r := newRig(t, server, fencedstore.Options{Keep: kept})
		data := func(version int64) []byte {
			if version > last-3 {
				return bytes.Repeat([]byte{byte(version)}, 300<<10)
			}
			return []byte{byte(version)}
		}
		for v := int64(1); v <= last; v++ {
			put(t, r.store, write(v, v-1, string(data(v))), v)
		}
		for q, want := range map[fencedstore.Query]int{
			{}: kept, {NoData: true}: kept, {Limit: 2}: 2, {Limit: 128, NoData: true}: 128, {Limit: 129, NoData: true}: 129,
		} {
			r.relay.ResetCounts()
			list, err := r.store.History(t.Context(), name, q)
			if err != nil || len(list) != want {
				t.Fatalf("History(%+v) = %d checkpoints, %v; want %d", q, len(list), err, want)
			}
			for i, c := range list {
				if v := int64(last - i); c.Version != v || c.Token != v || !q.NoData && !bytes.Equal(c.Data, data(v)) {
					t.Fatalf("History(%+v)[%d] has version %d, token %d and %d bytes", q, i, c.Version, c.Token, len(c.Data))
				}
			}
			if paged := r.relay.RoundTrips() > 1; paged != (q.Limit != 128) {
				t.Fatalf("History(%+v) took %d round trips", q, r.relay.RoundTrips())
			}
		}
	})
}

// Clients with different Keep share a name. Each write trims to its own.
func TestHistoryFollowsEachWritersKeep(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		rdb := servertest.Client(t, server)
		random := rand.New(rand.NewPCG(1, 2))
		kept := 0
		for v := int64(1); v <= 80; v++ {
			keep := []int{1, 2, 5, 9, 9, 9}[random.IntN(6)]
			store := newStore(t, rdb, fencedstore.Options{Keep: keep})
			if random.IntN(15) == 0 {
				_, err := store.Delete(t.Context(), write(1, v-1, ""))
				must(t, err)
				kept = 0
			} else {
				put(t, store, write(1, v-1, fmt.Sprint(v)), v)
				kept = min(kept+1, keep)
			}
			list, err := store.History(t.Context(), name, fencedstore.Query{})
			if fields := rdb.HLen(t.Context(), dataKey).Val(); err != nil || len(list) != kept || fields != 2*int64(kept) {
				t.Fatalf("version %d: %d checkpoints in %d fields, %v; want %d", v, len(list), fields, err, kept)
			}
			for i, c := range list {
				if c.Version != v-int64(i) || string(c.Data) != fmt.Sprint(c.Version) {
					t.Fatalf("version %d: History[%d] = version %d, %q", v, i, c.Version, c.Data)
				}
			}
		}
	})
}

func TestWindowIsPacked(t *testing.T) {
	t.Parallel()
	rdb := servertest.Client(t, servertest.Real(t))
	store := newStore(t, rdb, fencedstore.Options{})
	for v := range int64(200) {
		w := write(1, v, "x")
		w.Key = strings.Repeat("k", 500) + fmt.Sprint(v)
		put(t, store, w, v+1)
	}
	size, err := rdb.MemoryUsage(t.Context(), recordKey, 0).Result()
	if t.Logf("the record takes %d bytes", size); err != nil || size > 3<<10 {
		t.Fatalf("the record takes %d bytes, %v; want at most 3 KiB", size, err)
	}
}
