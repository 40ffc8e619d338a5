package fleet_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/testbed/relay"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

// relayed returns a world on a real server, and a client of it behind a relay.
func relayed(t *testing.T) (*world, *relay.Relay, *redis.Client) {
	t.Parallel()
	server := servertest.Real(t)
	link := servertest.Relay(t, server)
	return newWorld(t, servertest.Client(t, server)), link, servertest.Client(t, server, servertest.Via(link))
}

// operation matches a script call that carries the given operation of lua/fleet.
func operation(name string) relay.Match {
	return servertest.Operation("fleet/" + name)
}

// count counts the requests that match, and catches none.
func count(link *relay.Relay, m relay.Match) *atomic.Int32 {
	var n atomic.Int32
	link.Record(func(r relay.Request) bool {
		if m(r) {
			n.Add(1)
		}
		return false
	})
	return &n
}

func (w *world) awaitSubscriber() {
	w.Helper()
	servertest.Eventually(w, "a subscriber", func() bool {
		return w.rdb.PubSubNumSub(w.Context(), w.Channel()).Val()[w.Channel()] > 0
	})
}

func TestLostOrRepeatedCallsCostNothing(t *testing.T) {
	for _, op := range []string{"start", "report"} {
		for fault, set := range map[string]func(*relay.Relay, relay.Match) *relay.Trap{
			"lost request": (*relay.Relay).DropRequest, "lost reply": (*relay.Relay).DropReply, "duplicate": (*relay.Relay).Duplicate,
		} {
			t.Run(op+"/"+fault, func(t *testing.T) {
				w, link, rdb := relayed(t)
				w.add("a")
				trap := set(link, operation(op))
				k := w.start(setup{rdb: rdb, Options: fleet.Options{MaxAttempts: 2}})
				k.call().end(errBoom)
				k.expect(fleet.Started, fleet.Failed)
				servertest.Receive(t, "the fault", trap.Caught())

				c := k.call()
				w.wantEntry("a", fleet.Running, 1)
				trap = set(link, operation("report"))
				c.end(nil)
				k.expect(fleet.Started, fleet.Finished)
				servertest.Receive(t, "the fault", trap.Caught())
				w.awaitEmpty()
			})
		}
	}
}

func TestLostClaimOnlyDelaysAName(t *testing.T) {
	w, link, rdb := relayed(t)
	w.add("a")
	trap := link.DropReply(operation("claim"))
	k := w.start(setup{rdb: rdb})
	servertest.Receive(t, "the fault", trap.Caught())
	k.call()
	w.wantEntry("a", fleet.Running, 0)
}

func TestStartThatOutlivesAShutdownIsRefused(t *testing.T) {
	w, link, rdb := relayed(t)
	w.add("a")
	trap := link.HoldRequest(operation("start"))
	k := w.start(setup{rdb: rdb})
	servertest.Receive(t, "the start", trap.Caught())
	k.shutDown()
	w.must(k.result())
	trap.Release()
	servertest.Receive(t, "the late start", trap.Answered())
	k.wantNoCall()
	w.wantEntry("a", fleet.Waiting, 0)
}

func TestOutageCausesNoTakeoverAndCostsNoAttempt(t *testing.T) {
	w, link, rdb := relayed(t)
	w.add("a")
	s := setup{rdb: rdb, Options: fleet.Options{MaxAttempts: 1}, lease: redislease.Options{TTL: 2 * shortTTL, TakeoverDelay: delay}}
	holder := w.start(s)
	c := holder.call()

	// The other worker has a link of its own, which comes back first.
	otherLink, err := relay.New(w.rdb.(*redis.Client).Options().Addr)
	w.must(err)
	t.Cleanup(otherLink.Close)
	otherClient := redis.NewClient(&redis.Options{Addr: otherLink.Addr()})
	t.Cleanup(func() { _ = otherClient.Close() })
	otherLink.Refuse()
	s.rdb = otherClient
	other := w.start(s)

	link.Refuse()
	servertest.Receive(t, "the loss of the lease", c.ctx.Done())
	c.end(errBoom)
	servertest.Eventually(t, "the end of the takeover delay", func() bool {
		status, err := w.leases(w.rdb, redislease.Options{}).Inspect(t.Context(), "a")
		return err == nil && status.State == redislease.Free
	})
	other.wantNoCall()

	heldOff := otherLink.Record(operation("postpone"))
	otherLink.Resume()
	servertest.Receive(t, "the other worker's holding off", heldOff.Answered())
	link.Resume()
	holder.expect(fleet.Started, fleet.Interrupted)
	select {
	case <-holder.calls:
	case <-other.calls:
	case <-time.After(servertest.Patience):
		t.Fatal("the name did not run again")
	}
	if entry := w.wantEntry("a", fleet.Running, 0); entry.LastError != "" {
		t.Errorf("it was taken over: %+v", entry)
	}
}

func TestErrorDuringAnOutageCostsNoAttempt(t *testing.T) {
	w, link, rdb := relayed(t)
	w.add("a")
	k := w.start(setup{rdb: rdb, Options: fleet.Options{MaxAttempts: 1}})
	c := k.call()
	trap := link.DropRequest(operation("postpone")) // the first call after the handler returns
	c.end(errBoom)
	k.expect(fleet.Started, fleet.Interrupted)
	servertest.Receive(t, "the fault", trap.Caught())
	k.call()
	if entry := w.wantEntry("a", fleet.Running, 0); entry.LastError != "boom" {
		t.Errorf("got %+v", entry)
	}
}

func TestWorkerThatWasCutOffUnparksItsName(t *testing.T) {
	w, link, rdb := relayed(t)
	w.add("a")
	options := fleet.Options{MaxAttempts: 1}
	cutOff := w.start(setup{rdb: rdb, Options: options, lease: redislease.Options{TTL: 2 * shortTTL, TakeoverDelay: delay}})
	c := cutOff.call()
	link.Refuse()
	other := w.start(setup{Options: options})
	other.expect(fleet.GaveUp)

	cutOff.shutDown()
	c.end(c.ctx.Err())
	link.Resume()
	other.call()
	w.wantEntry("a", fleet.Running, 0)
}

func TestShutdownDuringAnOutageEnds(t *testing.T) {
	w, link, rdb := relayed(t)
	w.add("a")
	k := w.start(setup{rdb: rdb, Options: fleet.Options{Grace: time.Millisecond}})
	c := k.call()
	link.BlackHole(relay.Both)
	defer link.Heal()
	c.end(nil)
	k.shutDown()
	if err := k.result(); !errors.Is(err, redislease.ErrUnavailable) || !strings.Contains(err.Error(), `"a"`) {
		t.Errorf("Run returned %v", err)
	}
}

func TestIdleFleetIsSilentYetPrompt(t *testing.T) {
	w, link, rdb := relayed(t)
	claims := count(link, operation("claim"))
	k := w.start(setup{rdb: rdb, Options: fleet.Options{PollEvery: 4 * time.Second}})
	w.awaitSubscriber()
	time.Sleep(time.Second) // the silence that is measured
	if n := claims.Load(); n > 3 {
		t.Errorf("%d claims; want one, its copy with the script, and one on subscribing", n)
	}
	w.add("a")
	k.call()

	link.CutSubscribers()
	w.add("b")
	k.call()
}

func TestCoolingNameIsNotPolled(t *testing.T) {
	w, link, rdb := relayed(t)
	w.add("a")
	w.crash(2*time.Second, "a")
	looks := count(link, operation("postpone"))
	w.start(setup{rdb: rdb}).call()
	if n := looks.Load(); n > 2 {
		t.Errorf("the name was put off %d times", n)
	}
}

func TestNobodyLooksAtARunningName(t *testing.T) {
	w, link, rdb := relayed(t)
	names := numbered(20)
	w.add(names...)
	holder := w.start(setup{
		Options: fleet.Options{Concurrency: len(names)},
		lease:   redislease.Options{TTL: 3 * shortTTL, TakeoverDelay: 2 * shortTTL},
	})
	for range names {
		holder.call()
	}
	looks := count(link, operation("postpone"))
	other := w.start(setup{rdb: rdb})
	time.Sleep(6 * shortTTL) // past the due times that the starts set
	other.wantNoCall()
	if n := looks.Load(); n > 0 {
		t.Errorf("the other worker looked %d times", n)
	}
}

func TestWorksWithoutPubSubRights(t *testing.T) {
	t.Parallel()
	server := servertest.Real(t)
	if err := server.AddUser("worker", "secret", "~*", "+@all", "resetchannels"); err != nil {
		t.Fatal(err)
	}
	link := servertest.Relay(t, server)
	w := newWorld(t, servertest.Client(t, server, servertest.Via(link), func(o *redis.Options) { o.Username, o.Password = "worker", "secret" }))
	// Polling at a tenth of this pace, as with a subscription, would fail the test.
	k := w.start(setup{Options: fleet.Options{PollEvery: 3500 * time.Millisecond}})
	servertest.Eventually(t, "a claim and a refusal", func() bool { c := link.Commands(); return c["SUBSCRIBE"] > 0 && c["EVAL"] > 0 })
	w.add("a")
	k.call().end(nil)
	w.awaitEmpty()
	if n := link.Commands()["SUBSCRIBE"]; n > 2 {
		t.Errorf("it asked to subscribe %d times", n)
	}
}

func TestFlushStopsRunsAndARefillResumesThem(t *testing.T) {
	w, _, _ := relayed(t)
	counter := redislease.Options{Tokens: redislease.TokensCounter}
	w.add("a")
	old := w.start(setup{lease: counter, Options: fleet.Options{Concurrency: 1}})
	stale := old.call()

	w.must(w.rdb.FlushAll(t.Context()).Err())
	next := w.start(setup{lease: counter})
	w.add("a")
	c := next.call()
	if c.lease.Token() != stale.lease.Token() {
		t.Fatalf("the tokens are %d and %d, and this test needs them equal", stale.lease.Token(), c.lease.Token())
	}
	stale.end(nil)
	for _, kind := range []fleet.EventKind{fleet.Started, fleet.DataLost, fleet.Superseded} {
		e := servertest.Receive(t, "the event "+kind.String(), old.events)
		if e.Kind == fleet.DataLost && e.Name == "" { // an audit may notice the flush too, at any time
			e = servertest.Receive(t, "the event "+kind.String(), old.events)
		}
		if e.Kind != kind || e.Name != "a" {
			t.Fatalf("got %+v, want the event %q", e, kind)
		}
	}
	w.wantEntry("a", fleet.Running, 0)
}

func TestFullRedisRefusesAddAndLetsWorkFinish(t *testing.T) {
	w, _, _ := relayed(t)
	w.add("a", "b")
	k := w.start(setup{Options: fleet.Options{Backoff: never}})
	first, second := k.call(), k.call()
	w.must(w.rdb.ConfigSet(t.Context(), "maxmemory", "1").Err())
	if err := w.Add(t.Context(), "c"); !errors.Is(err, redislease.ErrUnavailable) || !strings.Contains(err.Error(), "OOM") {
		t.Errorf("Add returned %v", err)
	}
	first.end(nil)
	k.expect(fleet.Started, fleet.Started, fleet.Finished)
	second.end(errBoom)
	k.expect(fleet.Failed)
}

func TestWorksThroughASlotMigration(t *testing.T) {
	t.Parallel()
	cluster := servertest.Cluster(t, servers.ClusterConfig{})
	w := newWorld(t, servertest.ClusterClient(t, cluster))
	w.add("a")
	k := w.start(setup{Options: fleet.Options{MaxAttempts: 1}})
	c := k.call()

	move, err := cluster.Migrate(w.Keys()[0])
	w.must(err)
	w.must(move.Move(w.Keys()[0]))
	c.end(nil)
	added := make(chan error, 1)
	go func() { added <- w.Add(context.WithoutCancel(t.Context()), "b") }()
	servertest.Eventually(t, "refusals", func() bool {
		info, _ := move.From.Info("errorstats")
		return info["errorstat_TRYAGAIN"] != "" || info["errorstat_ASK"] != ""
	})
	w.must(move.Finish())

	w.must(servertest.Receive(t, "the end of Add", added))
	k.call().end(nil)
	w.awaitEmpty()
	k.wantNoCall()
}

// No key has moved, but each call names one that does not exist.
func TestWaitsOutASlotLeftMigrating(t *testing.T) {
	t.Parallel()
	cluster := servertest.Cluster(t, servers.ClusterConfig{})
	w := newWorld(t, servertest.ClusterClient(t, cluster))
	w.add("a")
	k := w.start(setup{Options: fleet.Options{MaxAttempts: 1, Concurrency: 1}})
	c := k.call()
	w.add("b")

	move, err := cluster.Migrate(w.Keys()[0])
	w.must(err)
	c.end(nil)
	if err := w.Add(t.Context(), "refused"); !errors.Is(err, redislease.ErrUnavailable) || !strings.Contains(err.Error(), "TRYAGAIN") {
		t.Fatalf("Add returned %v", err)
	}
	k.wantNoCall()
	w.must(move.Finish())

	k.call().end(nil)
	for _, name := range []string{"a", "b"} {
		if e := k.expect(fleet.Started, fleet.Finished); e.Name != name || e.Attempt != 1 {
			t.Errorf("got %+v, want the first attempt of %q", e, name)
		}
	}
	w.awaitEmpty()
}

func TestRefusedGrantsCostNoAttemptAndDoNotSpin(t *testing.T) {
	w, link, rdb := relayed(t)
	w.add(numbered(1000)...)
	w.must(w.rdb.ConfigSet(t.Context(), "maxmemory", "1").Err())
	tries := count(link, operation("postpone"))
	began := time.Now()
	k := w.start(setup{rdb: rdb, Options: fleet.Options{Concurrency: 1, MaxAttempts: 1}})
	servertest.Eventually(t, "six refusals", func() bool { return tries.Load() >= 6 })
	if took := time.Since(began); took < 500*time.Millisecond {
		t.Errorf("six tries took only %v", took)
	}
	k.wantNoCall()
	w.must(w.rdb.ConfigSet(t.Context(), "maxmemory", "0").Err())
	k.call()
	w.wantEntry(numbered(1)[0], fleet.Waiting, 0)
}

func TestWorksThroughASentinelFailover(t *testing.T) {
	t.Parallel()
	sentinel := servertest.Sentinel(t, servers.SentinelConfig{})
	w := newWorld(t, servertest.SentinelClient(t, sentinel))
	w.add("a")
	k := w.start(setup{Options: fleet.Options{MaxAttempts: 1, PollEvery: 100 * time.Millisecond}})
	c := k.call()
	old := sentinel.Nodes[0]
	w.must(sentinel.Nodes.Without(old).AwaitInStep(old))
	_, err := sentinel.Failover()
	w.must(err)
	old.Kill()

	c.end(nil)
	k.expect(fleet.Started, fleet.Finished)
	servertest.Eventually(t, "an Add", func() bool { return w.Add(t.Context(), "b") == nil })
	k.call().end(nil)
	w.awaitEmpty()
}
