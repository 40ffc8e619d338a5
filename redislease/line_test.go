package redislease_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/testbed/relay"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

// queue puts a waiter from each client in line, in order.
func (r *rig) queue(name string, clients ...*redislease.Client) (waiting []<-chan outcome, cancels []context.CancelFunc) {
	r.Helper()
	observer := r.client(options{})
	before := r.status(observer, name).Waiters
	for i, c := range clients {
		ctx, cancel := context.WithCancel(r.Context())
		r.Cleanup(cancel)
		waiting, cancels = append(waiting, acquireAsync(ctx, c, name)), append(cancels, cancel)
		r.awaitWaiters(observer, name, before+i+1)
	}
	return waiting, cancels
}

func TestL6FirstComeFirstServed(t *testing.T) {
	onEach(t, func(r *rig) {
		a, b := r.client(options{}), r.client(options{})
		lease := r.take(a, "n")
		waiting, _ := r.queue("n", b, a, b, a)
		for _, next := range waiting {
			r.release(lease)
			_, err := a.TryAcquire(r.Context(), "n")
			r.is(err, redislease.ErrHeld)
			lease = r.granted(next).lease
		}
	})
}

func TestL6OrderSurvivesAnyCancellations(t *testing.T) {
	onEach(t, func(r *rig) {
		random := rand.New(rand.NewPCG(1, 2))
		c := r.client(options{})
		for range 4 {
			lease := r.take(c, "n")
			waiting, cancels := r.queue("n", slices.Repeat([]*redislease.Client{c}, 8)...)
			for gone, i := range random.Perm(8)[:4] {
				cancels[i]()
				r.is(servertest.Receive(r, "cancellation", waiting[i]).err, context.Canceled)
				r.awaitWaiters(c, "n", 7-gone)
				waiting[i] = nil
			}
			for _, next := range waiting {
				if next != nil {
					r.release(lease)
					lease = r.granted(next).lease
				}
			}
			r.release(lease)
		}
		if n := r.rdb.HLen(r.Context(), key("n")).Val(); n > 6 {
			r.Fatalf("places were left behind: %v", r.rdb.HGetAll(r.Context(), key("n")).Val())
		}
	})
}

func TestL6TryAcquireDoesNotJumpTheLineAfterAnExpiry(t *testing.T) {
	r := onReal(t)
	a := r.client(options{TakeoverDelay: redislease.NoDelay})
	b, via := r.relayed(options{})
	lease := r.take(a, "n", redislease.WithTTL(time.Second))
	waiting, _ := r.queue("n", b)
	r.awaitListening("n", 1)
	via.Hold(relay.Requests) // so that its heartbeat cannot get there first
	lease.Lose(nil)
	r.awaitState(a, "n", redislease.Free)
	_, err := a.TryAcquire(t.Context(), "n")
	r.is(err, redislease.ErrHeld)
	via.Release()
	r.granted(waiting[0])
}

func TestL6SixtyFourWaitersShareEvenly(t *testing.T) {
	r := onReal(t)
	const workers, total = 64, 64 * 12
	clients := []*redislease.Client{r.client(options{}), r.client(options{}), r.client(options{}), r.client(options{})}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	gate := r.take(clients[0], "n")
	turns := make(chan int, total+workers)
	for w := range workers {
		go func() {
			for ctx.Err() == nil {
				_ = clients[w%len(clients)].Do(ctx, "n", func(context.Context, *redislease.Lease) error {
					select {
					case turns <- w:
					default:
					}
					return nil
				})
			}
		}()
	}
	r.awaitWaiters(clients[0], "n", workers)
	r.release(gate)
	var grants [workers]float64
	for range total {
		grants[servertest.Receive(t, "a turn", turns)]++
	}
	squares := 0.0
	for _, g := range grants {
		squares += g * g
	}
	if jain := total * total / (workers * squares); jain < 0.99 {
		t.Fatalf("Jain's index is %.4f: %v", jain, grants)
	}
}

func TestL6DeadSubscriptionIsPassedOverUntilItIsBack(t *testing.T) {
	r := onReal(t)
	a, c := r.client(options{}), r.client(options{})
	b, via := r.relayed(options{})
	lease := r.take(a, "n")
	waiting, _ := r.queue("n", b, c)
	r.awaitListening("n", 2)
	r.awaitSubscribers(3)
	via.Refuse()
	r.awaitSubscribers(2)
	r.release(lease)
	if got := r.status(a, "n"); got.Waiters != 1 {
		t.Fatalf("want the first waiter still in line: %+v", got)
	}
	lease = r.granted(waiting[1]).lease
	via.Resume()
	r.awaitListening("n", 1)
	r.release(lease)
	r.granted(waiting[0])
}

func TestL6WaiterThatNeverSubscribedIsNotPassedOver(t *testing.T) {
	r := onReal(t)
	r.must(r.rdb.Do(t.Context(), "acl", "setuser", "deaf", "on", ">pw", "~*", "+@all", "resetchannels").Err())
	deaf := r.client(options{}, func(o *redis.Options) { o.Username, o.Password = "deaf", "pw" })
	a := r.client(options{})
	lease := r.take(a, "n")
	waiting, _ := r.queue("n", deaf, a)
	r.awaitListening("n", 1)
	r.release(lease)
	r.release(r.granted(waiting[0]).lease)
	r.granted(waiting[1])
}

func TestHandOffIsHeardByMessageAndThenExtended(t *testing.T) {
	withPubSub(t, func(r *rig) {
		var events journal
		a := r.client(options{})
		b, via := r.relayed(options{Owner: "b", OnEvent: events.add})
		lease := r.take(a, "n")
		waiting := acquireAsync(r.Context(), b, "n", redislease.WithLabel("next 1"))
		r.awaitListening("n", 1)
		via.Hold(relay.Requests)
		r.release(lease)
		lease = r.granted(waiting).lease
		status := r.status(a, "n")
		if !status.Provisional || status.Owner != "b" || status.Label != "next 1" || time.Until(lease.Deadline()) > status.Remaining {
			r.Fatalf("status %+v, with %v left locally", status, time.Until(lease.Deadline()))
		}
		via.Release()
		r.awaitEvents(&events, redislease.Renewed, 1)
		if left := time.Until(lease.Deadline()); left < 20*time.Second || r.status(a, "n").Provisional || len(events.of(redislease.Expiring)) > 0 {
			r.Fatalf("%v left, alerts %v", left, events.of(redislease.Expiring))
		}
	})
}

func TestHandOffWithManualRenewalHasItsFullTTL(t *testing.T) {
	onEach(t, func(r *rig) {
		lease := r.take(r.client(options{}), "n")
		b := r.client(options{})
		waiting := acquireAsync(r.Context(), b, "n", redislease.WithManualRenewal())
		r.awaitWaiters(b, "n", 1)
		r.release(lease)
		if left := time.Until(r.granted(waiting).lease.Deadline()); left < 20*time.Second {
			r.Fatalf("%v left", left)
		}
	})
}

func TestL1MessageReadAfterItsLeaseMovedOnGrantsNothing(t *testing.T) {
	r := onReal(t)
	a := r.client(options{})
	b, via := r.relayed(options{TTL: time.Second, TakeoverDelay: redislease.NoDelay})
	lease := r.take(a, "n")
	waiting, _ := r.queue("n", b)
	r.awaitListening("n", 1)
	via.Hold(relay.Both) // as good as a pause
	r.release(lease)
	lease = r.granted(acquireAsync(t.Context(), a, "n")).lease
	via.Release()
	servertest.Eventually(t, "the waiter rejoins", func() bool { return len(waiting[0]) > 0 || r.status(a, "n").Waiters == 1 })
	if len(waiting[0]) > 0 {
		t.Fatalf("two holders: %+v", <-waiting[0])
	}
	r.release(lease)
	if got := r.granted(waiting[0]).lease.Token(); got <= lease.Token() {
		t.Fatalf("token %d after %d", got, lease.Token())
	}
}

func TestLateHeartbeatNeitherShortensNorRejoins(t *testing.T) {
	r := onReal(t)
	a := r.client(options{})
	b, via := r.relayed(options{})
	lease := r.take(a, "n")
	early := via.Record(op("heartbeat"))
	waiting, _ := r.queue("n", b)
	servertest.Receive(t, "a heartbeat", early.Answered())
	r.release(lease)
	lease = r.granted(waiting[0]).lease
	r.must(lease.Renew(t.Context()))
	_, err := early.Replay()
	r.must(err)
	if got := r.status(a, "n"); got.Remaining < 20*time.Second {
		t.Fatalf("shortened: %+v", got)
	}
	for range 2 { // while the record remembers its id, and afterwards
		r.release(lease)
		_, err = early.Replay()
		r.must(err)
		lease = r.take(a, "n")
	}
}

func TestNoWakeUpIsLost(t *testing.T) {
	r := onReal(t)
	a := r.client(options{})
	b, via := r.relayed(options{})
	for i := range 1000 {
		lease := r.take(a, "n")
		waiting := acquireAsync(t.Context(), b, "n")
		if i%250 == 249 {
			r.awaitWaiters(a, "n", 1)
			via.CutSubscribers()
		}
		r.release(lease)
		r.release(r.granted(waiting).lease)
	}
}

func TestSilentSubscriptionCostsOneHeartbeat(t *testing.T) {
	r := onReal(t)
	var events journal
	b, via := r.relayed(options{OnEvent: events.add})
	lease := r.take(r.client(options{}), "n")
	waiting, _ := r.queue("n", b)
	r.awaitListening("n", 1)
	via.BlackHoleSubscribers(relay.Both)
	r.release(lease)
	handed := r.status(b, "n").Token
	if got := r.granted(waiting[0]).lease.Token(); got != handed {
		t.Fatalf("token %d, want the one handed over, %d", got, handed)
	}
}

func TestWaitingCostsOnlyHeartbeatsAndAReleaseWakesOne(t *testing.T) {
	r := onReal(t)
	a := r.client(options{})
	b, via := r.relayed(options{})
	lease := r.take(a, "n")
	waiting, _ := r.queue("n", slices.Repeat([]*redislease.Client{b}, 100)...)
	r.awaitListening("n", 100)

	r.must(r.rdb.ConfigResetStat(t.Context()).Err())
	joins := via.Record(op("grant"))
	via.ResetCounts()
	began := time.Now()
	time.Sleep(2 * time.Second)
	if calls, most := via.Commands()["EVALSHA"], 100*(int(time.Since(began).Seconds())+2); calls == 0 || calls > most {
		t.Errorf("%d script calls, want 1 to %d", calls, most)
	}
	select {
	case <-joins.Caught():
		t.Error("a waiter asked for the name again")
	default:
	}
	r.release(lease)
	r.granted(waiting[0])
	r.mentions(errors.New(r.rdb.Info(t.Context(), "commandstats").Val()), "cmdstat_publish:calls=1,")
}

func TestL5WaiterWaitsOutARecordThatVanished(t *testing.T) {
	onEach(t, func(r *rig) {
		a := r.client(options{TTL: 3 * time.Second})
		b, via := r.relayed(options{TTL: time.Second})
		lease := r.take(a, "n", redislease.WithManualRenewal())
		freeAt := lease.Deadline().Add(lease.TakeoverDelay())
		beat := via.Record(op("heartbeat"))
		waiting, _ := r.queue("n", b)
		servertest.Receive(r, "it has heard an answer", beat.Caught())
		r.must(r.rdb.FlushAll(r.Context()).Err())
		if got := r.granted(waiting[0]); got.at.Before(freeAt) {
			r.Fatalf("granted %v early", freeAt.Sub(got.at))
		}
	})
}

func TestL5ReleaseEndsTheWaitForAVanishedRecord(t *testing.T) {
	onEach(t, func(r *rig) {
		lease := r.take(r.client(options{TTL: time.Hour}), "n")
		b, via := r.relayed(options{TTL: time.Second})
		beat := via.Record(op("heartbeat"))
		waiting, _ := r.queue("n", b)
		servertest.Receive(r, "it has heard an answer", beat.Caught())
		r.must(r.rdb.FlushAll(r.Context()).Err())
		r.is(lease.Release(r.Context()), redislease.ErrLost)
		r.granted(waiting[0])
	})
}

func TestWaitLimitBoundsTheWaitAndNotTheWork(t *testing.T) {
	onEach(t, func(r *rig) {
		c := r.client(options{Owner: "a"})
		lease, err := c.Acquire(r.Context(), "n", redislease.WithWaitLimit(time.Second))
		r.must(err)
		for _, limit := range []time.Duration{0, time.Second} {
			_, err := c.Acquire(r.Context(), "n", redislease.WithWaitLimit(limit))
			if held, ok := errors.AsType[*redislease.HeldError](err); !ok || held.Status.Token != lease.Token() {
				r.Fatalf("limit %v: %v", limit, err)
			}
		}
		r.must(lease.Err())
		r.awaitWaiters(c, "n", 0)
	})
}

func TestL5WaiterWaitsOutTheExtensionOfAHandOffThatItSaw(t *testing.T) {
	onEach(t, func(r *rig) {
		a := r.client(options{})
		b, viaB := r.relayed(options{TTL: 6 * time.Second, TakeoverDelay: redislease.NoDelay})
		c, viaC := r.relayed(options{})
		lease := r.take(a, "n")
		handed := acquireAsync(r.Context(), b, "n", redislease.WithManualRenewal())
		r.awaitWaiters(a, "n", 1)
		viaB.Hold(relay.Requests)
		r.release(lease)

		beat := viaC.HoldRequest(op("heartbeat"))
		waiting := acquireAsync(r.Context(), c, "n")
		servertest.Receive(r, "it has seen the hand-off", beat.Caught())
		viaC.Hold(relay.Requests)
		viaB.Release()
		lease = r.granted(handed).lease
		r.rdb.Del(r.Context(), key("n"))
		beat.Release()
		viaC.Release()
		if got := r.granted(waiting); got.at.Before(lease.Deadline()) {
			r.Fatalf("granted with %v left on the holder's lease", lease.Deadline().Sub(got.at))
		}
	})
}

func TestL5WaiterGetsNothingFromAnEarlierCopyOfTheRecord(t *testing.T) {
	r := onReal(t)
	a := r.client(options{})
	w, via := r.relayed(options{})
	lease := r.take(a, "n")
	waiting, _ := r.queue("n", a, w)
	earlier := r.rdb.HGetAll(t.Context(), key("n")).Val()
	r.release(lease)
	lease = r.granted(waiting[0]).lease
	r.must(lease.Renew(t.Context()))
	for range 2 { // the second leaves after the first is heard
		servertest.Receive(t, "a heartbeat", via.Record(op("heartbeat")).Answered())
	}

	// In the copy, the first holder's time is up and the second's place has expired.
	via.Hold(relay.Requests)
	earlier["@"+earlier[">"]] = "1 0 0"
	r.must(r.rdb.HSet(t.Context(), key("n"), earlier).Err())
	r.expire("n")
	via.Release()
	for range 2 {
		servertest.Receive(t, "a heartbeat", via.Record(op("heartbeat")).Answered())
	}
	if got := r.status(a, "n"); len(waiting[1]) > 0 || got.State != redislease.Free {
		t.Fatalf("the name was granted again: %+v", got)
	}
}
