package topology_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/storetest"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

// setup is one way to use one deployment.
type setup struct {
	deployment
	access
	replicas   int
	noChannels bool
	cohort     time.Duration
}

func (s setup) pair(t *testing.T, opts redislease.Options) (a, b *service) {
	t.Helper()
	opts.Prefix, opts.Replicas, opts.Cohort = ownPrefix(), s.replicas, s.cohort
	return s.deployment.pair(t, s.access, opts)
}

func inCohorts(test func(setup, *testing.T)) func(setup, *testing.T) {
	return func(s setup, t *testing.T) {
		s.cohort = 100 * time.Millisecond
		test(s, t)
	}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	eachOf(t, topologies, func(t *testing.T, start starter) {
		t.Run("plain", func(t *testing.T) {
			t.Parallel()
			d := start(t, servers.Config{}, never)
			t.Log(d.nodes[0].Version())
			conform(t, "RESP2", setup{deployment: d, access: access{protocol: 2}})
			conform(t, "RESP3", setup{deployment: d, access: access{protocol: 3}})
		})
		t.Run("TLS", func(t *testing.T) {
			t.Parallel()
			d := start(t, servers.Config{TLS: servertest.Certificates(t), Password: "the default user's"}, never)
			replicas := min(len(d.nodes)-1, 1)
			parts := []string{aclLeases, aclCheckpoints, aclFleet}
			if replicas > 0 {
				parts = append(parts, aclReplicas)
			}
			d.addUser(t, "deaf", leastACL(t, d, parts...))
			d.addUser(t, "least", leastACL(t, d, append(parts, aclChannels)...))
			t.Cleanup(func() { d.wantNoDenials(t, "least") })
			conform(t, "LeastACL", setup{deployment: d, access: access{user: "least"}, replicas: replicas})
			conform(t, "NoChannels", setup{deployment: d, access: access{user: "deaf", protocol: 2}, noChannels: true})
		})
	})
}

func conform(t *testing.T, name string, s setup) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		s.run(t, leaseCases)
		s.run(t, jointCases)
		t.Run("Fleet", s.fleetFinishesEveryName)
		t.Run("Store", s.storeConforms)
	})
}

type cases map[string]func(setup, *testing.T)

func (s setup) run(t *testing.T, all cases) {
	for _, name := range slices.Sorted(maps.Keys(all)) {
		t.Run(name, func(t *testing.T) { all[name](s, t) })
	}
}

var leaseCases = cases{
	"L1_OneHolder":      setup.oneHolder,
	"L6_LineKeepsOrder": setup.lineKeepsOrder,
	"L1_EveryKind":      setup.everyKind,
	"Renewal":           setup.renewsInTheBackground,
	"RevokeAndWatch":    setup.revokeIsSeen,
	"ListOddNames":      setup.listsOddNames,
	"WakeUps":           setup.messagesWakeWaiters,
}

var jointCases = cases{
	"S1_ExpiredHolderIsFenced": setup.expiredHolderIsFenced,
	"NoUpdateIsLost":           setup.noUpdateIsLost,
	"NoUpdateIsLostInCohorts":  inCohorts(setup.noUpdateIsLost),
}

func (s setup) oneHolder(t *testing.T) {
	for _, tokens := range []redislease.TokenMode{redislease.TokensClock, redislease.TokensCounter} {
		a, b := s.pair(t, redislease.Options{Tokens: tokens})
		first := a.acquire("job")
		b.wantHeld(first)
		var err error
		servertest.Eventually(t, "an answer within the wait limit", func() bool {
			_, err = b.leases.Acquire(b.ctx, "job", redislease.WithWaitLimit(50*time.Millisecond))
			return !errors.Is(err, redislease.ErrUnavailable)
		})
		wantErr(t, "a short wait", err, redislease.ErrHeld)
		a.release(first)
		second := b.acquire("job")
		wantAbove(t, second, first)
		a.wantHeld(second)
	}
}

func (s setup) lineKeepsOrder(t *testing.T) {
	a, b := s.pair(t, redislease.Options{})
	holder := a.acquire("job")
	for _, granted := range []func() *redislease.Lease{b.join("job"), a.join("job")} {
		a.release(holder)
		next := granted()
		wantAbove(t, next, holder)
		holder = next
	}
}

func (s setup) everyKind(t *testing.T) {
	a, b := s.pair(t, redislease.Options{})
	two := redislease.WithPermits(2)
	reader, permit := a.acquire("pool", redislease.WithShared()), b.acquire("pool", two)
	granted := b.join("pool", two)
	resumed := of(a.leases.Resume(a.ctx, of(permit.Export(b.ctx)).must(t))).must(t)
	wantAbove(t, resumed, permit)
	a.release(resumed)
	if next := granted(); next.Slot() != 1 || len(of(a.leases.Holders(a.ctx, "pool")).must(t)) != 2 || reader.Err() != nil {
		t.Errorf("the waiter has slot %d, and the reader %v", next.Slot(), reader.Err())
	}

	must(t, of(a.leases.AcquireAll(a.ctx, onEachShard, redislease.WithMinHold(time.Hour))).must(t).Release(a.ctx))
	for _, name := range onEachShard {
		_, err := b.leases.TryAcquire(b.ctx, name)
		wantErr(t, "in a minimum hold", err, redislease.ErrHeld)
	}
}

func (s setup) renewsInTheBackground(t *testing.T) {
	a, b := s.pair(t, redislease.Options{RenewEvery: 50 * time.Millisecond})
	l := a.acquire("job")
	for range 3 {
		awaitRenewal(t, l)
	}
	b.wantHeld(l)
}

func awaitRenewal(t *testing.T, l *redislease.Lease) {
	t.Helper()
	deadline := l.Deadline()
	servertest.Eventually(t, "a renewal", func() bool { return l.Deadline().After(deadline) || l.Err() != nil })
	must(t, l.Err())
}

func (s setup) revokeIsSeen(t *testing.T) {
	a, b := s.pair(t, redislease.Options{})
	l := a.acquire("job")
	for status, err := range b.leases.Watch(b.ctx, "job") {
		must(t, err)
		if status.Revoked {
			wantErr(t, "Renew", l.Renew(a.ctx), redislease.ErrLost)
			return
		}
		must(t, b.leases.Revoke(b.ctx, "job", status.Token))
	}
	t.Fatal("the watch ended before it showed the revocation")
}

// oddNames upset hash tags, SCAN patterns or the protocol, if passed on as they are.
var oddNames = []string{
	"{", "}", "{}", "}{", "{a}", "{a}b", "a{b}", "{{a}}", "%7Ba%7D", "*", "*a", "?", "[a]", `\`, `\*`,
	"a", "A", "a ", "a:b", "a\r\nb", "\x00", "\xff\xfe", "线程/42",
}

func (s setup) listsOddNames(t *testing.T) {
	names := slices.Clone(oddNames)
	for i := range 40 {
		names = append(names, "n/"+strconv.Itoa(i))
	}
	a, b := s.deployment.pair(t, s.access, redislease.Options{Prefix: ownPrefix() + "{*}", Replicas: s.replicas})
	tokens := map[string]int64{}
	for _, name := range names {
		tokens[name] = a.acquire(name).Token()
	}
	for _, prefix := range []string{"", "n/", "{", "*", `\`, "["} {
		got, want := map[string]int64{}, maps.Clone(tokens)
		maps.DeleteFunc(want, func(name string, _ int64) bool { return name[:min(len(name), len(prefix))] != prefix })
		for status, err := range b.leases.List(b.ctx, prefix) {
			must(t, err)
			got[status.Name] += status.Token // so that a repeat shows
		}
		if !maps.Equal(got, want) {
			t.Errorf("List(%q): got %#v, want %#v", prefix, got, want)
		}
	}
}

// messagesWakeWaiters uses names on every node. A waiter that has just joined
// has a second until its next heartbeat, so without messages none is quick.
func (s setup) messagesWakeWaiters(t *testing.T) {
	if s.noChannels {
		return
	}
	a, b := s.pair(t, redislease.Options{})
	for _, name := range onEachShard {
		quick := 0
		servertest.Eventually(t, "three quick hand-offs in a row", func() bool {
			l := a.acquire(name)
			granted := b.join(name)
			start := time.Now()
			a.release(l)
			l = granted()
			if quick++; time.Since(start) > 500*time.Millisecond {
				quick = 0
			}
			b.release(l)
			return quick == 3
		})
	}
}

// onEachShard has a name for each master of a new cluster, in order.
var onEachShard = []string{"b", "c", "a"}

func (s setup) expiredHolderIsFenced(t *testing.T) {
	a, b := s.pair(t, redislease.Options{})
	old := a.acquire("job", redislease.WithTTL(time.Second), redislease.WithManualRenewal())
	must(t, a.put("job", old.Token(), "old"))
	successor := b.acquire("job")
	wantErr(t, "the old lease", old.Err(), redislease.ErrLost)
	b.open(successor)
	wantErr(t, "the old holder's write", a.put("job", old.Token(), "stale"), fencedstore.ErrFenced)
	b.wantData("job", "old")
}

func (s setup) noUpdateIsLost(t *testing.T) {
	a, b := s.pair(t, redislease.Options{})
	rounds := int64(40)
	if s.noChannels {
		rounds = 2 // a hand-off then takes up to a second
	}
	c, finish := contend(t, "counter", a, b)
	c.advance(t, rounds)
	finish()
}

func (s setup) storeConforms(t *testing.T) {
	rdb := s.connect(t, s.access)
	storetest.Run(t, func(t *testing.T, opts fencedstore.Options) fencedstore.Store {
		opts.Prefix, opts.Replicas = ownPrefix(), s.replicas
		return of(fencedstore.NewRedis(rdb, opts)).must(t)
	})
}

func (s *service) fleet() *fleet.Fleet {
	s.t.Helper()
	return of(fleet.New(s.rdb, s.leases, "fleet", fleet.Options{
		Prefix: s.opts.Prefix, Backoff: 10 * time.Millisecond, PollEvery: 100 * time.Millisecond, Logger: quiet,
	})).must(s.t)
}

// runFleet runs a worker on each service until the set is empty.
func runFleet(t *testing.T, handler fleet.Handler, services ...*service) {
	t.Helper()
	ctx, stop := context.WithCancel(bounded(t))
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	for _, s := range services {
		f := s.fleet()
		wg.Go(func() {
			if err := f.Run(ctx, handler); ctx.Err() == nil {
				t.Errorf("Run ended early: %v", err)
			}
		})
	}
	f := services[0].fleet()
	servertest.Eventually(t, "an empty set", func() bool {
		stats := of(f.Stats(ctx)).must(t)
		return stats == fleet.Stats{} || t.Failed()
	})
}

// fleetFinishesEveryName fails each name once, which takes it through a backoff.
func (s setup) fleetFinishesEveryName(t *testing.T) {
	a, b := s.pair(t, redislease.Options{})
	f := a.fleet()
	must(t, f.Add(a.ctx, append(slices.Clone(oddNames), "removed")...))
	must(t, f.Retry(a.ctx, "removed"))
	must(t, f.Remove(a.ctx, "removed"))
	listed := 0
	for _, err := range f.List(a.ctx) {
		must(t, err)
		listed++
	}

	var mu sync.Mutex
	runs := map[string]int{}
	runFleet(t, func(_ context.Context, l *redislease.Lease) error {
		mu.Lock()
		defer mu.Unlock()
		if runs[l.Name()]++; runs[l.Name()] == 1 {
			return strconv.ErrSyntax
		}
		return nil
	}, a, b)

	want := map[string]int{}
	for _, name := range oddNames {
		want[name] = 2
	}
	if !maps.Equal(runs, want) || listed != len(want) {
		t.Errorf("listed %d names and ran %#v, want each of %d run twice", listed, runs, len(want))
	}
}
