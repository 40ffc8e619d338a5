package topology_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

func evicting(t *testing.T, policy string) *servers.Server {
	return servertest.Real(t, "--maxmemory", "20mb", "--maxmemory-policy", policy)
}

func evicted(t *testing.T, s *servers.Server) string {
	return of(s.Info("stats")).must(t)["evicted_keys"]
}

// fill has somebody else write keys of 64 KiB, which expire unless ttl is 0.
func fill(t *testing.T, s *servers.Server, from, count int, ttl time.Duration) {
	rdb := servertest.Client(t, s)
	for i := range count {
		must(t, rdb.Set(t.Context(), fmt.Sprint("cache/", from+i), make([]byte, 64<<10-100), ttl).Err())
	}
}

func TestSavesAreRefusedBeforeAnyIsEvicted(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		policy        string
		keepFor       time.Duration
		size, writers int
	}{
		"any key":        {"allkeys-lru", 0, 20 << 10, 1},
		"many at once":   {"allkeys-random", 0, 20 << 10, 100},
		"large":          {"allkeys-lru", 0, 3 << 20, 4},
		"with an expiry": {"volatile-lru", time.Hour, 20 << 10, 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := evicting(t, c.policy)
			store, changes := watchedStore(t, servertest.Client(t, s), fencedstore.Options{KeepFor: c.keepFor})
			put := func(name string) error {
				return of(store.Put(t.Context(), fencedstore.Write{Name: name, Token: 1, Data: make([]byte, c.size)})).err
			}
			must(t, put("first"))
			var writers sync.WaitGroup
			var next, refused atomic.Int32
			for range c.writers {
				writers.Go(func() {
					for i := int(next.Add(1)); i*c.size < 30<<20; i = int(next.Add(1)) {
						if err := put(fmt.Sprint("chat/", i)); errors.Is(err, fencedstore.ErrUnavailable) && strings.Contains(err.Error(), "noeviction") {
							refused.Add(1)
						} else if err != nil {
							t.Error(err)
						}
					}
				})
			}
			writers.Wait()
			if n := evicted(t, s); n != "0" || refused.Load() == 0 {
				t.Fatalf("%s keys were evicted, and %d saves refused", n, refused.Load())
			}
			if c.size < 1<<20 {
				servertest.Eventually(t, "a look", func() bool { _ = put("more"); return len(changes) > 0 })
				wantChange(t, changes, "nearly_full")
				must(t, of(store.Get(t.Context(), "first")).err)
			}
			must(t, of(store.Delete(t.Context(), fencedstore.Write{Name: "first", Token: 1, Expect: 1})).err)
		})
	}
}

func TestServerThatMayEvictAnyKeyCountsAsFull(t *testing.T) {
	t.Parallel()
	s := evicting(t, "allkeys-lru")
	d := deployment{nodes: servers.Nodes{s}}
	a, _ := d.pair(t, access{}, redislease.Options{})
	l := a.acquire("job")
	fill(t, s, 0, 255, 0)

	servertest.Eventually(t, "it is not ready", func() bool { return errors.Is(a.leases.Ready(a.ctx), redislease.ErrUnavailable) })
	wantErr(t, "Add", of(fleet.New(a.rdb, a.leases, "threads", fleet.Options{Logger: quiet})).must(t).Add(a.ctx, "n"), redislease.ErrUnavailable)
	must(t, l.Renew(a.ctx))
	a.release(l)

	bold, _ := d.pair(t, access{}, redislease.Options{AllowEviction: true})
	bold.acquire("job")
	must(t, of(fleet.New(bold.rdb, bold.leases, "threads", fleet.Options{Logger: quiet})).must(t).Add(a.ctx, "n"))
	must(t, s.Do("DEL", "cache/0").Err())
	must(t, s.Do("CONFIG", "SET", "maxmemory", "40mb").Err())
	must(t, a.leases.Ready(a.ctx))
}

func TestLiveLeasesOutlastAVolatilePolicy(t *testing.T) {
	t.Parallel()
	s := evicting(t, "volatile-lru")
	a, b := deployment{nodes: servers.Nodes{s}}.pair(t, access{}, redislease.Options{TTL: time.Hour})
	expires := func(name string) bool {
		return a.rdb.PTTL(a.ctx, keys.New(keys.DefaultPrefix, "lease").Key(name)).Val() != -1
	}
	var leases []*redislease.Lease
	for i := range 250 {
		leases = append(leases, a.acquire(fmt.Sprint("early/", i)))
	}
	if !expires("early/0") {
		t.Fatal("a key is pinned though memory is ample")
	}

	fill(t, s, 0, 255, time.Hour)
	servertest.Eventually(t, "the holder pins its keys unasked", func() bool { return !expires("early/0") && !expires("early/249") })
	for i := range 250 {
		leases = append(leases, a.acquire(fmt.Sprint("late/", i), redislease.WithPermits(1+i%2)))
	}
	dead := a.acquire("dead", redislease.WithTTL(100*time.Millisecond))
	dead.Lose(nil)
	if fill(t, s, 255, 1000, time.Hour); evicted(t, s) == "0" {
		t.Fatal("nothing was evicted")
	}
	for _, l := range leases {
		b.wantHeld(l)
	}

	a.release(leases[0])
	a.release(leases[251])
	if !expires(leases[0].Name()) || !expires(leases[251].Name()) || expires("dead") {
		t.Fatal("a released key is still pinned, or a dead holder's never was")
	}
	servertest.Eventually(t, "List sweeps the dead holder's key", func() bool {
		for _, err := range b.leases.List(b.ctx, "dead") {
			must(t, err)
		}
		return expires("dead")
	})
}

func TestLeaseIsPinnedThoughMemoryDippedAsItWasGranted(t *testing.T) {
	t.Parallel()
	s := servertest.Real(t, "--maxmemory", "1gb", "--maxmemory-policy", "volatile-lru")
	a, _ := deployment{nodes: servers.Nodes{s}}.pair(t, access{}, redislease.Options{TTL: time.Hour})
	fill(t, s, 0, 600, 0)
	isPinned := func(name string) func() bool {
		return func() bool { return a.rdb.PTTL(a.ctx, keys.New(keys.DefaultPrefix, "lease").Key(name)).Val() == -1 }
	}
	use := func(percent int) {
		used := of(strconv.Atoi(of(s.Info("memory")).must(t)["used_memory"])).must(t)
		limitMemory(t, s, strconv.Itoa(used*100/percent))
	}
	a.acquire("first")
	use(85)
	servertest.Eventually(t, "the first is pinned", isPinned("first"))
	use(78)
	time.Sleep(1500 * time.Millisecond) // for a look
	a.acquire("second")
	use(95)
	servertest.Eventually(t, "the second is pinned", isPinned("second"))
}
