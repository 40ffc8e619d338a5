package topology_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

// awaitRefusal waits until s has answered some client with the error code.
func awaitRefusal(t *testing.T, s *servers.Server, codes ...string) {
	t.Helper()
	servertest.Eventually(t, strings.Join(codes, " or "), func() bool {
		stats := of(s.Info("errorstats")).must(t)
		for _, code := range codes {
			if stats["errorstat_"+code] != "" {
				return true
			}
		}
		return false
	})
}

// migrate starts to move a name's slot, with both nodes' error counts at zero.
func (d deployment) migrate(t *testing.T, name string) *servers.Migration {
	t.Helper()
	m := of(d.cluster.Migrate(name)).must(t)
	must(t, m.From.Do("CONFIG", "RESETSTAT").Err())
	must(t, m.To.Do("CONFIG", "RESETSTAT").Err())
	return m
}

func TestSlotMigration(t *testing.T) {
	t.Parallel()
	for _, replicas := range []int{0, 1} {
		t.Run(fmt.Sprint("Replicas", replicas), func(t *testing.T) {
			t.Parallel()
			d := clusterOf(t, servers.ClusterConfig{Replicas: replicas, NodeTimeout: never})
			d.addUser(t, "least", leastACL(t, d, aclLeases, aclCheckpoints, aclFleet, aclChannels, aclReplicas))
			setup{deployment: d, access: access{user: "least"}, replicas: replicas}.run(t, cases{
				"LeaseFollowsASKAndMOVED": setup.leaseFollowsItsSlot,
				"NewNameGoesToTheTarget":  setup.newNameGoesToTheTarget,
				"SaveOutwaitsTRYAGAIN":    setup.saveOutwaitsTryAgain,
				"FleetOutwaitsTRYAGAIN":   setup.fleetOutwaitsTryAgain,
				"UnderLoad":               setup.migrationUnderLoad,
				"UnderLoadInCohorts":      inCohorts(setup.migrationUnderLoad),
			})
			d.wantNoDenials(t, "least")
		})
	}
}

func (s setup) leaseFollowsItsSlot(t *testing.T) {
	a, b := s.pair(t, redislease.Options{})
	first := a.acquire("moving")
	granted := b.join("moving")
	m := s.migrate(t, "moving")
	must(t, first.Renew(a.ctx))

	must(t, m.Move(of(m.Keys()).must(t)...))
	must(t, first.Renew(a.ctx))
	awaitRefusal(t, m.From, "ASK")
	b.wantHeld(first)
	listed := 0
	for _, err := range a.leases.List(a.ctx, "") {
		must(t, err)
		listed++
	}
	if listed != 1 {
		t.Errorf("List gave the name %d times", listed)
	}
	a.release(first)
	second := granted()
	wantAbove(t, second, first)

	must(t, m.Finish())
	must(t, second.Renew(b.ctx))
	awaitRefusal(t, m.From, "MOVED")
	a.wantHeld(second)
}

func (s setup) newNameGoesToTheTarget(t *testing.T) {
	a, b := s.pair(t, redislease.Options{})
	m := s.migrate(t, "new")
	l := of(a.leases.TryAcquire(a.ctx, "new")).must(t)
	b.wantHeld(l)
	// The target refuses two keys of which one is missing, until it owns the slot.
	opened := async(t, func() (*fencedstore.Writer, error) { return fencedstore.Open(a.ctx, a.store, l) })
	awaitRefusal(t, m.To, "TRYAGAIN")
	must(t, m.Finish())
	a.save(opened(), "first")
	b.wantData("new", "first")
	b.wantHeld(l)
}

func (s setup) saveOutwaitsTryAgain(t *testing.T) {
	for _, moved := range []string{":fence:", ":checkpoint:"} {
		a, b := s.pair(t, redislease.Options{})
		l := a.acquire("split")
		w := a.open(l)
		a.save(w, "before")
		m := s.migrate(t, "split")
		must(t, m.Move(a.opts.Prefix+moved+"{split}"))
		saved := async(t, func() (int64, error) { return w.Save(a.ctx, []byte("during")) })
		awaitSplit(t, m)
		must(t, l.Renew(a.ctx))

		must(t, m.Move(of(m.Keys()).must(t)...))
		if version := saved(); version != 2 {
			t.Fatalf("the save made version %d, want 2", version)
		}
		wantErr(t, "a lower token", b.put("split", l.Token()-1, "stale"), fencedstore.ErrFenced)
		must(t, m.Finish())
		b.wantData("split", "during")
	}
}

// awaitSplit waits for a TRYAGAIN, which before Redis 7 comes from the target.
func awaitSplit(t *testing.T, m *servers.Migration) {
	t.Helper()
	if strings.HasPrefix(m.From.Version(), "redis 6.") {
		awaitRefusal(t, m.To, "TRYAGAIN")
	} else {
		awaitRefusal(t, m.From, "TRYAGAIN")
	}
}

func (s setup) fleetOutwaitsTryAgain(t *testing.T) {
	a, b := s.pair(t, redislease.Options{})
	must(t, a.fleet().Add(a.ctx, onEachShard...))
	m := s.migrate(t, "fleet")
	must(t, m.Move(of(m.Keys()).must(t)[0]))
	added := async(t, func() (bool, error) { return true, b.fleet().Add(b.ctx, "late") })
	awaitSplit(t, m)
	must(t, m.Finish())
	added()
	ran := make(chan string, 100)
	runFleet(t, func(_ context.Context, l *redislease.Lease) error { ran <- l.Name(); return nil }, a, b)
	if len(ran) != len(onEachShard)+1 {
		t.Fatalf("%d runs, want %d", len(ran), len(onEachShard)+1)
	}
}

func (s setup) migrationUnderLoad(t *testing.T) {
	a, b := s.pair(t, redislease.Options{})
	c, finish := contend(t, "busy", a, b)
	for range 4 {
		c.advance(t, 10)
		m := s.migrate(t, "busy")
		c.advance(t, 5)
		for _, key := range of(m.Keys()).must(t) {
			must(t, m.Move(key))
		}
		c.advance(t, 5)
		must(t, m.Finish())
	}
	c.advance(t, 10)
	finish()
}

// After a redirect, the acknowledgement must come from the target's replicas.
func TestRedirectedCallWaitsForTheRightReplicas(t *testing.T) {
	slow(t)
	d := clusterOf(t, servers.ClusterConfig{Replicas: 1, NodeTimeout: never})
	a, b := d.pair(t, access{}, redislease.Options{Replicas: 1})
	l := a.acquire("job", redislease.WithManualRenewal())
	must(t, b.put("job", 1, "before"))
	m := d.migrate(t, "job")
	must(t, m.Move(of(m.Keys()).must(t)...))
	lag(t, d.cluster.Peers(m.To))
	for _, redirect := range []string{"ASK", "MOVED"} {
		wantTooFew(t, "Renew after "+redirect, l.Renew(a.ctx), redislease.ErrUnavailable)
		wantTooFew(t, "Put after "+redirect, b.put("job", 1, "after"), fencedstore.ErrUnknownOutcome)
		awaitRefusal(t, m.From, redirect)
		must(t, m.Finish())
	}
}

func TestFrozenNodeDelaysNoOtherNode(t *testing.T) {
	slow(t)
	d := clusterOf(t, servers.ClusterConfig{NodeTimeout: never})
	// The TTL is below go-redis's read timeout, so one renewal stuck behind the
	// frozen node would be fatal.
	a, b := d.pair(t, access{}, redislease.Options{TTL: 2500 * time.Millisecond, RenewEvery: 100 * time.Millisecond})
	var leases []*redislease.Lease
	for i, name := range onEachShard {
		if master, _ := d.shard(t, name); master != d.nodes[i] {
			t.Fatalf("%q is not on shard %d", name, i)
		}
		leases = append(leases, a.acquire(name))
		b.inspect(name)
	}
	skipIfUnsupported(t, d.nodes[0].Freeze())
	defer d.nodes[0].Kill() // ends the calls that hang on it

	servertest.Receive(t, "the end of the frozen node's lease", leases[0].Context().Done())
	for _, l := range leases[1:] {
		for range 20 {
			awaitRenewal(t, l)
		}
		a.save(a.open(l), "saved")
		granted := b.join(l.Name())
		master, _ := d.shard(t, l.Name())
		awaitListening(t, master, l.Name()) // on its own master, whichever node is frozen
		a.release(l)
		wantAbove(t, granted(), l)
	}
}
