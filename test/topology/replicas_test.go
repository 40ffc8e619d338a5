package topology_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

func wantTooFew(t *testing.T, what string, err, kind error) {
	t.Helper()
	wantErr(t, what, err, kind)
	if !strings.Contains(err.Error(), "replica") {
		t.Fatalf("%s: the error does not name its cause: %v", what, err)
	}
}

// Each case asks for two replicas, and takes one of the two away for a time.
func TestTooFewReplicasIsAnError(t *testing.T) {
	t.Parallel()
	eachOf(t, replicated, func(t *testing.T, start starter) {
		d := start(t, servers.Config{}, never)
		master, replicas := d.shard(t, "job")
		for name, test := range map[string]func(t *testing.T, a, b *service, lose, regain func()){
			"grant": grantNeedsReplicas, "hand-off": handOffNeedsReplicas,
			"renewal": renewalNeedsReplicas, "store": storeNeedsReplicas,
		} {
			t.Run(name, func(t *testing.T) {
				a, b := d.pair(t, access{}, redislease.Options{Prefix: ownPrefix(), Replicas: 2})
				for _, s := range []*service{a, b} {
					s.inspect("job") // learn the topology while every node answers
				}
				// A frozen replica stays connected, so WAIT still counts it for a
				// connection that has written nothing since.
				lose := func() { skipIfUnsupported(t, replicas[0].Freeze()) }
				regain := func() {
					skipIfUnsupported(t, replicas[0].Thaw())
					must(t, replicas.AwaitInStep(master))
				}
				defer regain()
				test(t, a, b, lose, regain)
			})
		}
	})
}

func grantNeedsReplicas(t *testing.T, a, b *service, lose, regain func()) {
	lose()
	l, err := a.leases.TryAcquire(a.ctx, "job")
	wantTooFew(t, "TryAcquire", err, redislease.ErrUnavailable)
	if l != nil {
		t.Fatal("an error came with a lease")
	}
	// The master did grant it, and must get it back long before it would expire.
	regain()
	a.wantHeld(b.acquire("job", redislease.WithWaitLimit(20*time.Second)))
}

func handOffNeedsReplicas(t *testing.T, a, b *service, lose, regain func()) {
	first := a.acquire("job")
	var back atomic.Bool
	granted := async(t, func() (*redislease.Lease, error) {
		l, err := b.leases.Acquire(b.ctx, "job")
		if err == nil && !back.Load() {
			err = errors.New("the lease was handed over with a replica missing")
		}
		return l, err
	})
	servertest.Eventually(t, "a place in line", func() bool { return a.inspect("job").Waiters == 1 })
	lose()
	a.release(first)

	// A second waiter's whole wait is also the time that the first has to go wrong.
	ctx, cancel := context.WithTimeout(a.ctx, 2500*time.Millisecond)
	defer cancel()
	wantErr(t, "Acquire", of(a.leases.Acquire(ctx, "job")).err, context.DeadlineExceeded)
	back.Store(true)
	regain()
	second := granted()
	wantAbove(t, second, first)
	a.wantHeld(second)
}

func renewalNeedsReplicas(t *testing.T, a, _ *service, lose, regain func()) {
	l := a.acquire("job", redislease.WithManualRenewal())
	deadline := l.Deadline()
	lose()
	wantTooFew(t, "Renew", l.Renew(a.ctx), redislease.ErrUnavailable)
	if !l.Deadline().Equal(deadline) {
		t.Fatalf("the deadline moved by %v", l.Deadline().Sub(deadline))
	}
	regain()
	must(t, l.Renew(a.ctx))
	if !l.Deadline().After(deadline) {
		t.Fatal("an acknowledged renewal did not move the deadline")
	}
}

func storeNeedsReplicas(t *testing.T, a, b *service, lose, regain func()) {
	put := fencedstore.Write{Name: "job", Token: 7, Key: "put", Data: []byte("x")}
	del := fencedstore.Write{Name: "job", Token: 7, Key: "delete", Expect: 1}
	must(t, of(b.store.Fence(b.ctx, "job", 1)).err)
	lose()
	// b repeats on a connection whose own earlier writes every replica has.
	for _, s := range []*service{a, b} {
		wantTooFew(t, "Put", of(s.store.Put(s.ctx, put)).err, fencedstore.ErrUnknownOutcome)
	}
	wantTooFew(t, "Fence", of(a.store.Fence(a.ctx, "job", 7)).err, fencedstore.ErrUnknownOutcome)
	wantTooFew(t, "Delete", of(a.store.Delete(a.ctx, del)).err, fencedstore.ErrUnknownOutcome)
	regain()
	if v1, v2 := of(b.store.Put(b.ctx, put)).must(t), of(b.store.Delete(b.ctx, del)).must(t); v1 != 1 || v2 != 2 {
		t.Fatalf("the repeats settled as versions %d and %d, want 1 and 2", v1, v2)
	}
}

// The master dies at the worst moment: with a save that no replica has.
func TestKillingTheMasterLosesNothingAcknowledged(t *testing.T) {
	slow(t)
	eachOf(t, replicated, func(t *testing.T, start starter) {
		d := start(t, servers.Config{}, 3*time.Second)
		a, b := d.pair(t, access{}, redislease.Options{Replicas: 1, TTL: ampleTTL, RenewEvery: time.Second})
		master, replicas := d.shard(t, "job")
		// Redis prefers the replica that has more, but only Replicas: 2 would not depend on that.
		neverPromote(t, replicas[0])
		lag(t, replicas[:1])
		l := a.acquire("job")
		w := a.open(l)
		for i := range 20 {
			a.save(w, strconv.Itoa(i+1))
		}

		lag(t, replicas[1:])
		brief, cancel := context.WithTimeout(a.ctx, 2500*time.Millisecond)
		defer cancel()
		_, unreplicated := w.Save(brief, []byte("21"))
		b.wantData("job", "21")
		master.Kill()
		catchUp(t, replicas)
		if promoted, _ := d.shard(t, "job"); promoted != replicas[1] {
			t.Fatal("Redis promoted the replica that had less")
		}

		// The Writer knows of 20 saves, and settles the next one before it goes on.
		if version := of(w.Save(a.ctx, []byte("22"))).must(t); version != 22 {
			t.Fatalf("the save made version %d, want 22", version)
		}
		wantErr(t, "the save that no replica had", unreplicated, fencedstore.ErrUnknownOutcome)
		b.wantHeld(l)
		awaitRenewal(t, l)
		a.wantData("job", "22")
		wantErr(t, "a lower token", a.put("job", l.Token()-1, "stale"), fencedstore.ErrFenced)
	})
}

// Every replica is stale, so one read from any of them fails a case.
func TestClientsThatPreferReplicasStillReadTheMaster(t *testing.T) {
	t.Parallel()
	eachOf(t, replicated, func(t *testing.T, start starter) {
		d := start(t, servers.Config{}, never)
		d.addUser(t, "least", append(leastACL(t, d, aclLeases, aclCheckpoints, aclFleet, aclChannels), "+readonly"))
		for _, name := range onEachShard {
			_, replicas := d.shard(t, name)
			lag(t, replicas)
		}
		clients := map[string]access{"RouteByLatency": {user: "least", routeByLatency: true}}
		if d.cluster != nil {
			clients["ReadOnly"] = access{user: "least", readOnly: true}
		}
		for name, how := range clients {
			t.Run(name, func(t *testing.T) {
				s := setup{deployment: d, access: how}
				s.run(t, leaseCases)
				t.Run("NoUpdateIsLost", s.noUpdateIsLost)
				t.Run("Fleet", s.fleetFinishesEveryName)
			})
		}
		d.wantNoDenials(t, "least")
	})
}
