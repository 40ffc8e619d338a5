package topology_test

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/relay"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/metrics"
	"github.com/fencepost/fencepost/redislease"
)

const manyNames = 200

// takeMany has a take many names at once, so that they would share scripts, and
// checks one by one that b finds each held and fenced.
func takeMany(t *testing.T, a, b *service, prefix string) {
	t.Helper()
	leases := make([]*redislease.Lease, manyNames)
	var wg sync.WaitGroup
	for i := range leases {
		wg.Go(func() {
			l, err := a.leases.Acquire(a.ctx, prefix+strconv.Itoa(i), redislease.WithTTL(ampleTTL))
			if leases[i] = l; err == nil {
				err = a.put(l.Name(), l.Token(), "new")
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	if wg.Wait(); t.Failed() {
		t.FailNow()
	}
	for _, l := range leases {
		b.wantHeld(l)
		wantErr(t, "a stale write", b.put(l.Name(), l.Token()-1, "stale"), fencedstore.ErrFenced)
	}
}

func (s *service) count() (n int, err error) {
	for _, err := range s.leases.List(s.ctx, "") {
		if err != nil {
			return n, err
		}
		n++
	}
	return n, nil
}

func TestBehindAShardingProxy(t *testing.T) {
	for name, c := range map[string]relay.ShardedConfig{"silent": {}, "CROSSSLOT": {CrossSlot: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			proxy, shards := servertest.Sharded(t, c, 2)
			connect := func() *service {
				return newService(t, servertest.Client(t, shards[0], servertest.Via(proxy)), redislease.Options{})
			}
			a, b := connect(), connect()
			takeMany(t, a, b, "before the probe/")
			refused := len(proxy.CrossSlots())
			takeMany(t, a, b, "after it/")
			for _, key := range proxy.CrossSlots()[refused:] {
				if !strings.Contains(key, ":probe:") { // which a client's look can bring at any time
					t.Errorf("a call for %s met CROSSSLOT", key)
				}
			}

			l := a.acquire("turns")
			granted := b.join("turns")
			a.release(l)
			wantAbove(t, granted(), l)

			if n, err := b.count(); err == nil || !strings.Contains(err.Error(), "several servers") {
				t.Errorf("List gave %d names and %v", n, err)
			}
			if up, found := b.observe()["observer_up"]; up != 0 || !found {
				t.Error("the observer does not say that it is blind")
			}
		})
	}
}

// Only the first shard has a replica, and it gets every WAIT.
func TestFirstWaitIsNotConfirmedByAnotherShard(t *testing.T) {
	t.Parallel()
	first, _ := servertest.Replicated(t, 1)
	proxy := of(relay.ShardedConfig{PassWait: true}.Start(first.Addr(), servertest.Real(t).Addr())).must(t)
	t.Cleanup(proxy.Close)
	fresh := func() *service {
		return newService(t, servertest.Client(t, first, servertest.Via(proxy)), redislease.Options{Replicas: 1})
	}
	name := "n"
	for proxy.Shard("{"+name+"}") == 0 {
		name += "n"
	}
	if got := of(fresh().rdb.Do(t.Context(), "wait", 1, 0).Int()).must(t); got != 1 {
		t.Fatalf("a bare WAIT got %d", got)
	}
	wantErr(t, "the first Put", fresh().put(name, 1, "unreplicated"), fencedstore.ErrUnknownOutcome)
	for range 4 { // it draws a name, and so a shard
		if err := fresh().leases.Ready(t.Context()); err == nil || !strings.Contains(err.Error(), "several servers") {
			t.Fatalf("the first Ready: %v", err)
		}
	}
}

// observe scrapes a new observer once, and returns its gauges, summed over their labels.
func (s *service) observe() map[string]float64 {
	registry := prometheus.NewRegistry()
	observer := of(metrics.NewObserver(s.rdb, metrics.ObserverOptions{Logger: quiet, Timeout: 5 * time.Second})).must(s.t)
	defer observer.Close()
	registry.MustRegister(observer)
	gauges := map[string]float64{}
	for _, family := range of(registry.Gather()).must(s.t) {
		for _, m := range family.GetMetric() {
			gauges[strings.TrimPrefix(family.GetName(), "fencepost_")] += m.GetGauge().GetValue()
		}
	}
	return gauges
}

// embedding is the usual wrapper. hiding is one that tells nothing of what it wraps.
type (
	embedding struct{ redis.UniversalClient }
	hidden    = redis.UniversalClient
	hiding    struct{ hidden }
)

func TestWrappedClients(t *testing.T) {
	t.Parallel()
	one, other := servertest.Real(t), servertest.Real(t)
	nodes := servertest.Cluster(t, servers.ClusterConfig{NodeTimeout: never})
	ring := func() redis.UniversalClient {
		rdb := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"one": one.Addr(), "other": other.Addr()}})
		t.Cleanup(func() { must(t, rdb.Close()) })
		return rdb
	}
	if _, err := redislease.New(embedding{ring()}, redislease.Options{}); err == nil || !strings.Contains(err.Error(), "Ring") {
		t.Errorf("a wrapped Ring: %v", err)
	}

	for name, c := range map[string]struct {
		connect func() redis.UniversalClient
		lists   bool
	}{
		"one server":        {func() redis.UniversalClient { return embedding{servertest.Client(t, one)} }, true},
		"one hidden server": {func() redis.UniversalClient { return hiding{servertest.Client(t, one)} }, true},
		"Cluster":           {func() redis.UniversalClient { return embedding{servertest.ClusterClient(t, nodes)} }, true},
		"hidden Cluster":    {func() redis.UniversalClient { return hiding{servertest.ClusterClient(t, nodes)} }, false},
		"hidden Ring":       {func() redis.UniversalClient { return hiding{ring()} }, false},
	} {
		t.Run(name, func(t *testing.T) {
			opts := redislease.Options{Prefix: ownPrefix()}
			a, b := newService(t, c.connect(), opts), newService(t, c.connect(), opts)
			takeMany(t, a, b, "before the probe/")
			takeMany(t, a, b, "after it/")
			if n, err := b.count(); c.lists != (err == nil) || c.lists && n != 2*manyNames || errors.Is(err, redislease.ErrUnavailable) {
				t.Errorf("List gave %d names and %v", n, err)
			}
		})
	}
}
