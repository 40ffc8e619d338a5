package topology_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

// A Cluster's node that is dead, frozen or without slots costs only its own names.

func TestDeadMasterCostsOnlyItsOwnNames(t *testing.T) {
	slow(t)
	d := clusterOf(t, servers.ClusterConfig{
		Config: servers.Config{Args: []string{"--cluster-require-full-coverage", "no"}}, NodeTimeout: 2 * time.Second,
	})
	a, _ := d.pair(t, access{}, redislease.Options{TTL: ampleTTL})
	var leases []*redislease.Lease
	for i := range 300 {
		leases = append(leases, a.acquire(onEachShard[i%3], redislease.WithShared()))
	}
	d.nodes[0].Kill()
	servertest.Eventually(t, "the others know that it has failed", func() bool {
		return !strings.Contains(d.nodes[1].Do("CLUSTER", "INFO").String()+d.nodes[2].Do("CLUSTER", "INFO").String(), "cluster_slots_fail:0")
	})

	for range 5 {
		var renewed []func() error
		for _, l := range leases {
			renewed = append(renewed, async(t, func() (error, error) { return l.Renew(a.ctx), nil }))
		}
		for i, result := range renewed {
			if err := result(); (err != nil) != (i%3 == 0) {
				t.Fatalf("a renewal on shard %d: %v", i%3, err)
			}
		}
	}
	listed := 0
	for status, err := range a.leases.List(a.ctx, "") {
		if err == nil && status.Holders == 100 {
			listed++
		}
	}
	if listed != 2 {
		t.Fatalf("List found %d names on the two live masters", listed)
	}
	if got := a.observe(); got["observer_up"] != 0 || got["observed_leases"] != 200 {
		t.Fatalf("the observer has %v", got)
	}
}

func TestMasterWithNoSlotsIsLeftOut(t *testing.T) {
	slow(t)
	d := clusterOf(t, servers.ClusterConfig{Replicas: 1, NodeTimeout: 2 * time.Second})
	master, _ := d.shard(t, "job")
	master.Kill()
	d.shard(t, "job")
	a, _ := d.pair(t, access{}, redislease.Options{})
	a.acquire("job")
	servertest.Eventually(t, "List, Names, Ready and the observer work", func() bool {
		names := 0
		for _, err := range a.leases.List(a.ctx, "job") {
			if names++; err != nil {
				return false
			}
		}
		seen := a.observe()
		return names == 1 && seen["observer_up"] == 1 && seen["observed_leases"] == 1 && of(fleet.Names(a.ctx, a.rdb, "")).err == nil && a.leases.Ready(a.ctx) == nil
	})
}

// awaitListening waits until a name's master has seen the subscriptions of all who wait for it.
func awaitListening(t *testing.T, master *servers.Server, name string) {
	t.Helper()
	servertest.Eventually(t, "places are listening", func() bool {
		for field, value := range servertest.Client(t, master).HGetAll(t.Context(), keys.New(keys.DefaultPrefix, "lease").Key(name)).Val() {
			if field[0] == '@' && !strings.HasSuffix(value, " 1") {
				return false
			}
		}
		return true
	})
}

func TestHandOffsStayOnTheNamesMaster(t *testing.T) {
	slow(t)
	d := clusterOf(t, servers.ClusterConfig{NodeTimeout: never})
	for i, name := range onEachShard {
		a, b := d.pair(t, access{}, redislease.Options{})
		l := a.acquire(name)

		// A waiter that has died is passed over, on whichever master.
		options := d.cluster.Options()
		options.ClientName = "dead"
		dead := redis.NewClusterClient(options)
		doomed := newService(t, dead, redislease.Options{})
		ctx, cancel := context.WithCancel(t.Context())
		left := async(t, func() (error, error) { return of(doomed.leases.Acquire(ctx, name)).err, nil })
		servertest.Eventually(t, "a place in line", func() bool { return a.inspect(name).Waiters == 1 })
		granted := b.join(name)
		awaitListening(t, d.nodes[i], name)
		must(t, dead.Close())
		servertest.Eventually(t, "its subscription has gone", func() bool { return !strings.Contains(d.nodes[i].Do("CLIENT", "LIST").String(), "name=dead") })

		must(t, d.nodes[i].Do("CONFIG", "RESETSTAT").Err())
		a.release(l)
		if got := a.inspect(name); got.Waiters != 1 || got.Token == l.Token() {
			t.Fatalf("after the release: %+v", got)
		}
		b.wantHeld(granted())
		cancel()
		_ = left()

		stats := of(d.nodes[i].Info("commandstats")).must(t)
		if !strings.HasPrefix(d.nodes[i].Version(), "redis 6") && (stats["cmdstat_spublish"] == "" || stats["cmdstat_publish"] != "") {
			t.Fatalf("the hand-off was copied to every node: %v", stats)
		}
	}
}

func TestRedirectToAMasterThatTheMapLacksIsAnOutage(t *testing.T) {
	slow(t)
	d := clusterOf(t, servers.ClusterConfig{Replicas: 1, NodeTimeout: never})
	old, replicas := d.shard(t, "job")
	slots := of(servertest.Client(t, old).ClusterSlots(t.Context()).Result()).must(t) //nolint:staticcheck // go-redis's option takes this form
	a := newService(t, servertest.ClusterClient(t, d.cluster, func(o *redis.ClusterOptions) {
		o.ClusterSlots = func(context.Context) ([]redis.ClusterSlot, error) { return slots, nil }
	}), redislease.Options{})
	a.inspect("job")
	must(t, d.cluster.Failover(replicas[0]))
	must(t, d.cluster.Settle())
	// On a server that it cannot watch, it would neither settle nor wait for replicas.
	wantErr(t, "TryAcquire", of(a.leases.TryAcquire(a.ctx, "job")).err, redislease.ErrUnavailable)
	wantErr(t, "Put", a.put("job", 1, "x"), fencedstore.ErrUnavailable)
}
