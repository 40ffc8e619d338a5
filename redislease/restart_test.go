package redislease_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/testbed/relay"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

// What leases do when their server is replaced by one that has lost them.

func bothModes(t *testing.T, test func(*rig, options)) {
	t.Parallel()
	for _, tokens := range []redislease.TokenMode{redislease.TokensClock, redislease.TokensCounter} {
		t.Run(tokens.String(), func(t *testing.T) { test(onReal(t), options{Tokens: tokens}) })
	}
}

// restartFromSnapshot loses all that came after the last SAVE.
func (r *rig) restartFromSnapshot() {
	r.server.Kill()
	r.must(r.server.Restart())
}

func (r *rig) isRefused(c *redislease.Client, name string) {
	r.Helper()
	servertest.Eventually(r, "an answer", func() bool {
		_, err := c.TryAcquire(r.Context(), name)
		if errors.Is(err, redislease.ErrUnavailable) {
			return false
		}
		r.is(err, redislease.ErrHeld)
		return true
	})
}

func TestL13HolderKeepsItsNameThroughARestart(t *testing.T) {
	for how, lose := range map[string]func(*rig){
		"empty":        func(r *rig) { r.must(r.server.RestartEmpty()) },
		"old snapshot": (*rig).restartFromSnapshot,
	} {
		t.Run(how, func(t *testing.T) {
			bothModes(t, func(r *rig, opts options) {
				var events journal
				b := r.client(opts)
				opts.OnEvent = events.add
				a := r.client(opts)
				r.release(r.take(b, "n"))
				r.must(r.server.Do("save").Err())
				r.awaitSubscribers(0)
				time.Sleep(50 * time.Millisecond) // a counter's grants are told apart by the clock
				leases := []*redislease.Lease{
					r.take(a, "n"), r.take(a, "labelled", redislease.WithLabel("x")),
					r.take(a, "manual", redislease.WithManualRenewal()), r.take(a, "timed", redislease.WithMinHold(time.Hour)),
				}
				reader := r.take(a, "shared", redislease.WithShared())

				lose(r)
				r.isRefused(b, "n")
				r.isRefused(a, "n")
				r.awaitEvents(&events, redislease.TakenBack, len(leases))
				r.lostFor(reader, redislease.ReasonTaken)
				if changes := events.of(redislease.ServerChanged); len(changes) != 1 || changes[0].Change != "replaced" {
					r.Fatalf("changes: %+v", changes)
				}
				for _, lease := range leases {
					servertest.Receive(r, "the signal", lease.TakenBack())
					if got := r.status(b, lease.Name()); got.Token != lease.Token() || got.State != redislease.Held || got.Label != map[string]string{"labelled": "x"}[lease.Name()] {
						r.Fatalf("token %d, and status %+v", lease.Token(), got)
					}
					r.release(lease)
				}
				r.isRefused(b, "timed")
				if next := r.take(b, "n"); next.Token() <= leases[0].Token() {
					r.Fatalf("token %d after %d", next.Token(), leases[0].Token())
				}
			})
		})
	}
}

func TestL13RivalWaitsForAHolderThatIsSlowToReturn(t *testing.T) {
	bothModes(t, func(r *rig, opts options) {
		a, via := r.relayed(opts)
		b := r.client(opts)
		lease := r.take(a, "n")
		r.status(b, "n")
		via.Refuse()
		r.must(r.server.RestartEmpty())

		// A place that is given back leaves a record, which must not pass for a grant.
		ctx, cancel := context.WithCancel(r.Context())
		cancelled := acquireAsync(ctx, b, "n")
		r.awaitWaiters(b, "n", 1)
		cancel()
		r.is((<-cancelled).err, context.Canceled)
		r.awaitWaiters(b, "n", 0)

		via.Resume()
		r.isRefused(b, "n")
		servertest.Receive(r, "the lease is taken back", lease.TakenBack())
	})
}

func TestL13NeverTakesBackOverALaterGrant(t *testing.T) {
	for _, released := range []bool{false, true} {
		t.Run(fmt.Sprint("released ", released), func(t *testing.T) {
			bothModes(t, func(r *rig, opts options) {
				a, via := r.relayed(opts)
				r.release(r.take(a, "n"))
				lease := r.take(a, "n") // with a counter, its token is above the newcomer's
				via.Refuse()
				r.must(r.server.RestartEmpty())
				newcomer := r.take(r.client(opts), "n") // which cannot know
				if released {
					r.release(newcomer)
				}
				via.Resume()
				r.lostFor(lease, redislease.ReasonTaken)
				if !released {
					r.must(newcomer.Renew(r.Context()))
				}
			})
		})
	}
}

func TestL13OutageThatEndsOnTheSameServerSettlesNothing(t *testing.T) {
	r := onReal(t)
	var events journal
	c, via := r.relayed(options{OnEvent: events.add})
	lease := r.take(c, "n")
	r.awaitSubscribers(1)
	replica := servertest.Real(t) // the first to attach changes the replication id
	r.must(replica.Do("replicaof", "127.0.0.1", r.server.Port()).Err())
	servertest.Eventually(t, "the replica attaches", func() bool {
		return strings.Contains(r.rdb.Info(t.Context(), "replication").Val(), "repl_backlog_active:1")
	})
	via.Cut()
	r.rdb.Del(t.Context(), key("n"))
	grants := via.Record(op("retake"))
	r.is(lease.Renew(t.Context()), redislease.ErrLost)
	r.take(c, "n")
	select {
	case <-grants.Caught():
		t.Fatal("it tried to take back a key that was deleted")
	default:
	}
	if changes := events.of(redislease.ServerChanged); len(changes) > 0 {
		t.Fatalf("changes: %+v", changes)
	}
}

func TestL13WorkThatEndsBeforeItIsTakenBackWasNotLost(t *testing.T) {
	r := onReal(t)
	c, via := r.relayed(options{})
	r.must(c.Do(t.Context(), "n", func(context.Context, *redislease.Lease) error {
		via.BlackHoleSubscribers(relay.Both)
		return r.server.RestartEmpty()
	}))
}

func TestL13LineMovesAgainSoonAfterARestart(t *testing.T) {
	bothModes(t, func(r *rig, opts options) {
		const clients = 16
		opts.TTL = 10 * time.Minute // so that nobody who waits a holder out is served in time
		ctx, cancel := context.WithCancel(r.Context())
		var holders atomic.Int32
		var turns [clients]atomic.Int32
		var workers sync.WaitGroup
		defer workers.Wait()
		defer cancel()
		for i := range clients {
			c := r.client(opts)
			workers.Go(func() {
				for ctx.Err() == nil {
					_ = c.Do(ctx, "n", func(context.Context, *redislease.Lease) error {
						if holders.Add(1) > 1 {
							r.Error("two holders")
						}
						time.Sleep(5 * time.Millisecond)
						holders.Add(-1)
						turns[i].Add(1)
						return nil
					})
				}
			})
		}
		allServed := func() {
			for i := range turns {
				turns[i].Store(0)
			}
			for i := range turns {
				servertest.Eventually(r, "each client has two turns", func() bool { return turns[i].Load() > 1 })
			}
		}
		allServed()
		r.must(r.server.RestartEmpty())
		allServed()
	})
}

func TestL5RollbackAndAPasserBy(t *testing.T) {
	r := onReal(t)
	h, passer := r.client(options{}), r.client(options{})
	waiters := []*redislease.Client{r.client(options{}), r.client(options{})}

	// The older copy has had a line, so it is the same record as far as its birth tells.
	first := r.take(passer, "n")
	queued, _ := r.queue("n", h)
	r.release(first)
	r.release(r.granted(queued[0]).lease)
	older := r.rdb.Dump(t.Context(), key("n")).Val()

	lease := r.take(h, "n")
	waiting, _ := r.queue("n", waiters...)
	r.awaitListening("n", 2)
	r.must(r.rdb.RestoreReplace(t.Context(), key("n"), time.Minute, older).Err())
	r.release(r.take(passer, "n"))
	select {
	case <-waiting[0]:
		t.Fatal("granted beside the holder")
	case <-waiting[1]:
		t.Fatal("granted beside the holder")
	case <-time.After(2500 * time.Millisecond): // two heartbeats
	}

	// The holder's release ends the wait for every waiter, though the first of them rewrites the state.
	r.is(lease.Release(t.Context()), redislease.ErrLost)
	for range waiting {
		select {
		case o := <-waiting[0]:
			r.release(o.lease)
		case o := <-waiting[1]:
			r.release(o.lease)
		case <-time.After(servertest.Patience / 2):
			t.Fatal("a waiter is still waiting the holder out")
		}
	}
}

func TestWithoutINFOTheClientSaysSoOnceAndWorks(t *testing.T) {
	r := onReal(t)
	var out strings.Builder
	c := r.lacking("info", options{Logger: slog.New(slog.NewTextHandler(&out, nil))})
	for range 3 {
		r.release(r.take(c, "n"))
		r.rdb.ClientKillByFilter(t.Context(), "user", "no-info")
	}
	r.must(c.Close())
	if strings.Count(out.String(), "\n") != 1 || !strings.Contains(out.String(), "+info") {
		t.Fatalf("logged %q", &out)
	}
}

func TestL13HolderNoticesARestartWithNoRightToChannels(t *testing.T) {
	r := onReal(t, "--user", "app", "on", ">pw", "~*", "resetchannels", "+@all")
	c := r.client(options{TTL: time.Hour}, func(o *redis.Options) { o.Username, o.Password = "app", "pw" })
	lease := r.take(c, "n")
	servertest.Eventually(t, "a refused subscription", func() bool { return len(r.rdb.ACLLog(t.Context(), 1).Val()) > 0 })
	r.must(r.server.RestartEmpty())
	r.isRefused(c, "n")
	servertest.Receive(t, "the lease is taken back", lease.TakenBack())
}

func TestIdleClientSendsNothing(t *testing.T) {
	r := onReal(t)
	c, via := r.relayed(options{})
	lease := r.take(c, "n")
	r.awaitSubscribers(1)
	r.must(lease.Renew(t.Context()))
	r.release(lease)
	time.Sleep(500 * time.Millisecond) // for what is in the air
	via.ResetCounts()
	time.Sleep(3 * time.Second)
	if sent := via.Commands(); len(sent) > 0 {
		t.Fatalf("it sent %v", sent)
	}
}

func TestRevokeReachesAHealthyHolderAtOnce(t *testing.T) {
	withPubSub(t, func(r *rig) {
		lease := r.take(r.client(options{TTL: time.Hour}), "n")
		r.awaitSubscribers(1)
		r.must(r.client(options{}).Revoke(r.Context(), "n", lease.Token()))
		r.lostFor(lease, redislease.ReasonRevoked)
	})
}

func TestRevokeEndsTheHoldOfALeaseThatIsOver(t *testing.T) {
	onEach(t, func(r *rig) {
		c := r.client(options{})
		lease := r.take(c, "n", redislease.WithMinHold(23*time.Hour))
		r.release(lease)
		r.isRefused(c, "n")
		r.must(c.Revoke(r.Context(), "n", lease.Token()))
		r.take(c, "n")
	})
}

func (r *rig) notGrantedBeside(lease *redislease.Lease, waiting <-chan outcome, limit time.Duration) {
	r.Helper()
	began := time.Now()
	select {
	case o := <-waiting:
		if o.err == nil && lease.Err() == nil {
			r.Fatalf("two holders after %v: the first has %v left", time.Since(began), time.Until(lease.Deadline()))
		}
	case <-time.After(limit):
	}
}

func TestL5CopyThatLacksOnlyRenewalsIsWaitedOut(t *testing.T) {
	for _, withLine := range []bool{false, true} {
		t.Run("line in snapshot "+strconv.FormatBool(withLine), func(t *testing.T) {
			r := onReal(t)
			a, via := r.relayed(options{TTL: 8 * time.Second, TakeoverDelay: 100 * time.Millisecond})
			lease := r.take(a, "n")
			r.must(r.server.Do("save").Err())
			waiting, _ := r.queue("n", r.client(options{}))
			if withLine {
				r.must(r.server.Do("save").Err())
			}
			time.Sleep(5 * time.Second)
			r.must(lease.Renew(t.Context()))
			time.Sleep(1200 * time.Millisecond) // the waiter sees that renewal
			via.Refuse()
			r.restartFromSnapshot()
			r.notGrantedBeside(lease, waiting[0], 6*time.Second)
		})
	}
}

func TestL13WorkThatEndsOnAnOldSnapshotWasNotLost(t *testing.T) {
	r := onReal(t)
	c, via := r.relayed(options{})
	r.release(r.take(c, "n"))
	r.must(r.server.Do("save").Err())
	r.must(c.Do(t.Context(), "n", func(context.Context, *redislease.Lease) error {
		via.BlackHoleSubscribers(relay.Both)
		r.restartFromSnapshot()
		return nil
	}))
}

func TestL13HolderNoticesARestartWhereSubscribeIsUnknown(t *testing.T) {
	r := onReal(t, "--rename-command", "SUBSCRIBE", "")
	a, b := r.client(options{}), r.client(options{})
	lease := r.take(a, "n")
	r.status(b, "n")
	time.Sleep(time.Second)
	r.must(r.server.RestartEmpty())
	r.notGrantedBeside(lease, acquireAsync(t.Context(), b, "n"), 5*time.Second)
}

func TestL13HolderOnOldConnectionsFindsThatTheAddressHasMoved(t *testing.T) {
	t.Parallel()
	master, replicas := servertest.Replicated(t, 1)
	r := newRig(t, master)
	a, viaA := r.relayed(options{})
	b, viaB := r.relayed(options{})
	r.must(replicas[0].Promote())
	lease := r.take(a, "n")
	time.Sleep(time.Second)
	viaA.Redirect(replicas[0].Addr())
	viaB.Retarget(replicas[0].Addr())
	r.notGrantedBeside(lease, acquireAsync(t.Context(), b, "n"), 4*time.Second)
}

func TestL2CounterLearnsFromAReleaseAfterARestart(t *testing.T) {
	r := onReal(t)
	c, via := r.relayed(options{Tokens: redislease.TokensCounter})
	for range 5 {
		r.release(r.take(c, "n"))
	}
	lease := r.take(c, "n")
	via.BlackHoleSubscribers(relay.Both)
	r.must(r.server.RestartEmpty())
	r.release(lease)
	if next := r.take(c, "n"); next.Token() <= lease.Token() {
		t.Fatalf("token %d after %d, and e is %q", next.Token(), lease.Token(), r.rdb.HGet(t.Context(), key("n"), "e").Val())
	}
}

func TestL5ReleaseOnANewServerEndsTheWaitWhoeverComesNext(t *testing.T) {
	r := onReal(t)
	h, via := r.relayed(options{})
	w, wVia := r.relayed(options{})
	lease := r.take(h, "n")
	waiting, _ := r.queue("n", w)
	time.Sleep(200 * time.Millisecond)
	via.Refuse()
	wVia.Refuse()
	r.must(r.server.Do("save").Err())
	r.restartFromSnapshot()
	time.Sleep(3100 * time.Millisecond) // as old as a promoted replica
	wVia.Resume()
	time.Sleep(1200 * time.Millisecond) // the waiter finds the holder unconfirmed
	released := make(chan error, 1)
	go func() { released <- lease.Release(r.Context()) }()
	time.Sleep(10 * time.Millisecond)
	wVia.Hold(relay.Both) // between two heartbeats
	via.Resume()
	r.must(<-released)
	r.release(r.take(r.client(options{}), "n"))
	wVia.Release()
	select {
	case <-waiting[0]:
	case <-time.After(20 * time.Second):
		t.Fatalf("still waiting, and the name is %+v", r.status(h, "n").State)
	}
}

func TestL5PasserByWithTheLostHoldersNumberEndsNoWait(t *testing.T) {
	r := onReal(t)
	o := options{Tokens: redislease.TokensCounter}
	h, passer := r.client(o), r.client(o)
	first := r.take(passer, "n")
	queued, _ := r.queue("n", h)
	r.release(first)
	r.release(r.granted(queued[0]).lease)
	older := r.rdb.Dump(t.Context(), key("n")).Val()
	lease := r.take(h, "n")
	waiting, _ := r.queue("n", r.client(o))
	r.must(r.rdb.RestoreReplace(t.Context(), key("n"), time.Minute, older).Err())
	time.Sleep(1500 * time.Millisecond) // the waiter is waiting out
	r.release(r.take(passer, "n"))
	r.notGrantedBeside(lease, waiting[0], 3*time.Second)
}
