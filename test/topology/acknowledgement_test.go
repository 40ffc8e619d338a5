package topology_test

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

// watchedStore returns a store with the default options, and the changes that it finds.
func watchedStore(t *testing.T, rdb redis.UniversalClient, opts fencedstore.Options) (*fencedstore.Redis, <-chan string) {
	changes := make(chan string, 100)
	opts.Logger, opts.OnEvent = quiet, func(e fencedstore.Event) {
		if e.Kind == fencedstore.ServerChanged {
			changes <- e.Change
		}
	}
	return of(fencedstore.NewRedis(rdb, opts)).must(t), changes
}

func wantChange(t *testing.T, changes <-chan string, want string) {
	t.Helper()
	if got := servertest.Receive(t, "the change "+want, changes); got != want {
		t.Fatalf("the change is %q, want %q", got, want)
	}
}

func TestS9WritesThatALaggingReplicaLacksAreNotAcknowledged(t *testing.T) {
	t.Parallel()
	f := newFailover(t)
	a, _ := f.pair(t, redislease.Options{})
	threads := of(fleet.New(a.rdb, a.leases, "threads", fleet.Options{Logger: quiet})).must(t)
	must(t, threads.Add(a.ctx, "early"))
	w := a.open(a.acquire("job"))
	a.save(w, "replicated")

	f.lag(t)
	saved := async(t, func() (int64, error) { return w.Save(a.ctx, []byte("in doubt")) })
	added := async(t, func() (bool, error) { return threads.Add(a.ctx, "late") == nil, nil })
	servertest.Eventually(t, "the master has both", func() bool {
		return string(of(a.store.Get(a.ctx, "job")).value.Data) == "in doubt" && of(threads.Stats(a.ctx)).value.Waiting == 2
	})
	f.promote(t)

	saved()
	for acknowledged := added(); !acknowledged && a.ctx.Err() == nil; { // an Add does not wait out an outage
		acknowledged = threads.Add(a.ctx, "late") == nil
	}
	a.wantData("job", "in doubt")
	if stats := of(threads.Stats(a.ctx)).must(t); stats.Waiting != 2 {
		t.Fatalf("the fleet has %+v", stats)
	}
}

func TestS9ReplicaThatStopsIsLeftOutUntilItIsBack(t *testing.T) {
	slow(t)
	for name, fault := range map[string][2]func(*servers.Server) error{
		"frozen":  {(*servers.Server).Freeze, (*servers.Server).Thaw},
		"cut off": {(*servers.Server).Lag, (*servers.Server).CatchUp},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			master, replicas := servertest.Replicated(t, 1)
			store, changes := watchedStore(t, servertest.Client(t, master), fencedstore.Options{})
			w := of(fencedstore.Open(bounded(t), store, fencedstore.Static("job", 1))).must(t)
			save := func() { of(w.Save(bounded(t), nil)).must(t) }
			isAwaited := func() {
				skipIfUnsupported(t, fault[0](replicas[0]))
				brief, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
				defer cancel()
				wantErr(t, "a save that the replica lacks", of(w.Save(brief, nil)).err, fencedstore.ErrUnknownOutcome)
			}

			isAwaited()
			save()
			wantChange(t, changes, "replica_left_out")
			must(t, fault[1](replicas[0]))
			servertest.Eventually(t, "the replica is back", func() bool { save(); return len(changes) > 0 })
			wantChange(t, changes, "replica_back")
			isAwaited()
			must(t, fault[1](replicas[0]))
		})
	}
}

func TestS9WaitsForNobodyIfToldOrRefused(t *testing.T) {
	t.Parallel()
	master, replicas := servertest.Replicated(t, 1)
	must(t, master.AddUser("app", userPassword, "~*", "+@all", "-wait"))
	told, toldChanges := watchedStore(t, servertest.Client(t, master), fencedstore.Options{Replicas: fencedstore.NoReplicas})
	refused, refusedChanges := watchedStore(t, deployment{nodes: servers.Nodes{master}}.connect(t, access{user: "app"}), fencedstore.Options{})
	for range 2 {
		of(told.Fence(bounded(t), "job", 1)).must(t)
		of(refused.Fence(bounded(t), "job", 1)).must(t)
		lag(t, replicas)
	}
	if len(toldChanges)+len(refusedChanges) > 0 {
		t.Fatal("a write waited until the replica was left out")
	}
}
