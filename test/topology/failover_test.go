package topology_test

import (
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/relay"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

// failover is a master and a replica behind one address, as a managed Redis is.
type failover struct {
	master  *servers.Server
	replica servers.Nodes
	front   *relay.Relay
}

func newFailover(t *testing.T) failover {
	master, replica := servertest.Replicated(t, 1)
	return failover{master, replica, servertest.Relay(t, master)}
}

func (f failover) pair(t *testing.T, opts redislease.Options) (a, b *service) {
	return newService(t, servertest.Client(t, f.master, servertest.Via(f.front)), opts),
		newService(t, servertest.Client(t, f.master, servertest.Via(f.front)), opts)
}

// lag leaves the replica with all that happened so far, and nothing after.
func (f failover) lag(t *testing.T) {
	must(t, f.replica.AwaitInStep(f.master))
	lag(t, f.replica)
}

func (f failover) promote(t *testing.T) {
	f.master.Kill()
	must(t, f.replica[0].Promote())
	f.front.Retarget(f.replica[0].Addr())
}

// The replica remembers a holder and a waiter that have long since moved on.
func TestGrantsGoOnAfterALaggingReplicaIsPromoted(t *testing.T) {
	slow(t)
	f := newFailover(t)
	a, b := f.pair(t, redislease.Options{TTL: 5 * time.Second})
	holder := a.acquire("job")
	for round := range 12 {
		granted := b.join("job")
		switch round {
		case 3:
			f.lag(t)
		case 7:
			f.promote(t)
		}
		if err := holder.Release(a.ctx); round != 7 {
			must(t, err)
		}
		next := granted()
		wantAbove(t, next, holder)
		holder, a, b = next, b, a
	}
}

func TestWaiterOutwaitsAHolderThatNeverReachesTheNewMaster(t *testing.T) {
	slow(t)
	f := newFailover(t)
	opts := redislease.Options{TTL: 6 * time.Second}
	a := newService(t, servertest.Client(t, f.master), opts)
	_, b := f.pair(t, opts)
	f.lag(t)
	holder := a.acquire("job")
	granted := b.join("job")
	f.promote(t)
	next := granted()
	wantErr(t, "the first lease, when the second began", holder.Err(), redislease.ErrLost)
	wantAbove(t, next, holder)
}

func TestL13HolderKeepsItsNameWhenALaggingReplicaIsPromoted(t *testing.T) {
	slow(t)
	opts := redislease.Options{TTL: time.Hour} // so that no ordinary renewal finds the new master
	keeps := func(t *testing.T, a, b *service, lag, failOver func()) {
		b.release(b.acquire("job"))
		lag()
		l := a.acquire("job")
		b.wantHeld(l)
		failOver()
		b.wantRefused("job")
		servertest.Receive(t, "the lease is taken back", l.TakenBack())
		granted := b.join("job")
		a.release(l)
		wantAbove(t, granted(), l)
	}
	t.Run("one address", func(t *testing.T) {
		t.Parallel()
		f := newFailover(t)
		a, b := f.pair(t, opts)
		keeps(t, a, b, func() { f.lag(t) }, func() { f.promote(t) })
	})
	eachOf(t, replicated, func(t *testing.T, start starter) {
		d := start(t, servers.Config{}, 3*time.Second)
		a, b := d.pair(t, access{}, opts)
		master, replicas := d.shard(t, "job")
		keeps(t, a, b, func() {
			must(t, replicas.AwaitInStep(master))
			lag(t, replicas)
		}, func() {
			master.Kill()
			catchUp(t, replicas)
			d.shard(t, "job")
		})
	})
}

// The server's run id is the same afterwards, and no connection to it breaks.
func TestL13FailoverAndBackIsAnotherServer(t *testing.T) {
	slow(t)
	f := newFailover(t)
	a, b := f.pair(t, redislease.Options{TTL: time.Hour})
	f.lag(t)
	l := a.acquire("job")
	b.wantHeld(l)
	must(t, f.replica[0].Promote())
	must(t, f.replica[0].CatchUp())
	must(t, servers.Nodes{f.master}.Follow(f.replica[0]))
	must(t, f.master.Promote())
	servertest.Receive(t, "the lease is taken back", l.TakenBack())
	b.wantHeld(l)
}

// The store is on another server, which keeps the fence that the counter lost.
func TestCounterThatFellInAFailoverHeals(t *testing.T) {
	t.Parallel()
	f := newFailover(t)
	a, _ := f.pair(t, redislease.Options{Tokens: redislease.TokensCounter})
	a.store = newService(t, servertest.Client(t, servertest.Real(t)), redislease.Options{}).store
	f.lag(t)
	for range 5 {
		l := a.acquire("job")
		a.open(l)
		a.release(l)
	}
	f.promote(t)

	fallen := a.acquire("job")
	wantErr(t, "Open", of(fencedstore.Open(a.ctx, a.store, fallen)).err, fencedstore.ErrFenced)
	wantErr(t, "Release", fallen.Release(a.ctx), redislease.ErrLost)
	healed := a.acquire("job")
	if a.open(healed); healed.Token() <= 5 {
		t.Fatalf("token %d repeats", healed.Token())
	}
}

func TestLeasesRideOutAFailover(t *testing.T) {
	slow(t)
	eachOf(t, replicated, func(t *testing.T, start starter) {
		for name, fail := range map[string]func(*servers.Server) error{
			"killed": func(s *servers.Server) error { s.Kill(); return nil },
			"frozen": (*servers.Server).Freeze,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				rideOut(t, start(t, servers.Config{}, 5*time.Second), fail)
			})
		}
	})
}

func rideOut(t *testing.T, d deployment, fail func(*servers.Server) error) {
	const renewEvery = 2 * time.Second
	a, b := d.pair(t, access{}, redislease.Options{TTL: ampleTTL, RenewEvery: renewEvery})
	master, replicas := d.shard(t, "job")

	// There is a lease at each point of the renewal period.
	var leases []*redislease.Lease
	tick := time.NewTicker(renewEvery / 10)
	defer tick.Stop()
	for i := 0; len(leases) < 10; i++ {
		name := "job/" + strconv.Itoa(i)
		if m, _ := d.shard(t, name); m == master {
			<-tick.C
			leases = append(leases, a.acquire(name))
		}
	}
	granted := b.join(leases[0].Name())
	must(t, replicas.AwaitInStep(master))

	failed := time.Now()
	skipIfUnsupported(t, fail(master))
	d.shard(t, "job")
	outage := time.Since(failed)

	for _, l := range leases {
		servertest.Eventually(t, "a renewal by the new master", func() bool {
			return l.Err() != nil || l.Deadline().After(failed.Add(ampleTTL))
		})
		b.wantHeld(l)
	}
	t.Logf("Redis failed over in %v, and every lease was renewed after %v", outage, time.Since(failed))
	a.release(leases[0])
	wantAbove(t, granted(), leases[0])
}

// The old master is alive throughout. Cluster pauses it first, and Sentinel does not.
func TestPlannedFailoverUnderLoadLosesNothing(t *testing.T) {
	slow(t)
	eachOf(t, replicated, func(t *testing.T, start starter) {
		d := start(t, servers.Config{}, never)
		opts := redislease.Options{TTL: ampleTTL, RenewEvery: time.Second}
		a, b := d.pair(t, access{}, opts)
		old, replicas := d.shard(t, "job")
		l := a.acquire("job")
		w := a.open(l)
		var settled atomic.Bool
		threads := of(fleet.New(a.rdb, a.leases, "threads", fleet.Options{Logger: quiet})).must(t)
		added := async(t, func() (adds int, err error) {
			for ; !settled.Load() && err == nil; adds++ {
				time.Sleep(10 * time.Millisecond)
				err = threads.Add(a.ctx, strconv.Itoa(adds))
			}
			return adds, err
		})
		saved := async(t, func() (saves int64, err error) {
			for last := false; !last && err == nil; saves++ {
				last = settled.Load()
				time.Sleep(2 * time.Millisecond) // leaves the servers some CPU
				_, err = w.Save(a.ctx, nil)
			}
			return saves, err
		})

		if d.sentinel != nil {
			of(d.sentinel.Failover()).must(t)
			must(t, d.sentinel.Settle())
		} else {
			must(t, d.cluster.Failover(replicas[0]))
			must(t, d.cluster.Settle())
		}
		settled.Store(true)
		saves := saved()
		if master, _ := d.shard(t, "job"); master == old {
			t.Fatal("the master did not change")
		}
		b.wantHeld(l)
		if adds, stats := added(), of(threads.Stats(a.ctx)).must(t); int(stats.Waiting) != adds {
			t.Fatalf("%d names were added, and the fleet has %+v", adds, stats)
		}
		if c := of(b.store.Get(b.ctx, "job")).must(t); c.Version != saves {
			t.Fatalf("%d saves left version %d", saves, c.Version)
		}
	})
}

func skipIfUnsupported(t *testing.T, err error) {
	t.Helper()
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	}
	must(t, err)
}
