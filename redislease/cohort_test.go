package redislease_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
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

// lineUp has each client wait in turn behind a holder, with its number as its label.
func (r *rig) lineUp(clients ...*redislease.Client) (holder *redislease.Lease, waiting []<-chan outcome) {
	other := r.client(options{})
	holder = r.take(other, "n")
	for i, c := range clients {
		waiting = append(waiting, acquireAsync(r.Context(), c, "n", redislease.WithLabel(fmt.Sprint(i))))
		r.awaitWaiters(other, "n", i+1)
	}
	time.Sleep(100 * time.Millisecond) // for the last answer to arrive
	return holder, waiting
}

func TestL6CohortServesItsWaitersInOrderAndThenTheLine(t *testing.T) {
	onEach(t, func(r *rig) {
		var events journal
		a, b := r.client(options{Cohort: time.Second, OnEvent: events.add}), r.client(options{})
		last, waiting := r.lineUp(a, b, a, a)
		var late <-chan outcome
		for _, i := range []int{0, 2, 3, 1} {
			r.release(last)
			next := r.granted(waiting[i]).lease
			if next.Token() <= last.Token() || last.Err() == nil {
				r.Fatalf("waiter %d has token %d after %d, whose error is %v", i, next.Token(), last.Token(), last.Err())
			}
			if last = next; i == 0 {
				late = acquireAsync(r.Context(), a, "n") // too late for this turn
				r.awaitWaiters(b, "n", 4)
			}
		}
		r.release(last)
		r.release(r.granted(late).lease)
		r.awaitEvents(&events, redislease.Released, 4)
		r.awaitWaiters(b, "n", 0)
		if granted := events.of(redislease.Granted); len(granted) != 4 {
			r.Fatalf("events: %+v", granted)
		}
	})
}

func TestL6MemberWhoseAnswerIsLateKeepsItsOrder(t *testing.T) {
	for _, until := range []string{"the next has joined", "its turn has come"} {
		t.Run(until, func(t *testing.T) {
			r := onReal(t)
			rdb, late := servertest.Client(t, r.server), make(chan struct{})
			deliver := sync.OnceFunc(func() { close(late) })
			defer deliver()
			rdb.AddHook(servertest.AfterPipeline(func(cmd redis.Cmder) {
				if strings.Contains(fmt.Sprint(cmd.Args()...), "straggler") {
					<-late
				}
			}))
			a, err := redislease.New(rdb, options{Cohort: time.Second})
			r.must(err)
			t.Cleanup(func() { _ = a.Close() })
			other := r.client(options{})
			holder, waiting := r.lineUp(a)
			for _, label := range []string{"straggler", "prompt"} {
				waiting = append(waiting, acquireAsync(r.Context(), a, "n", redislease.WithLabel(label)))
				r.awaitWaiters(other, "n", len(waiting))
			}
			time.Sleep(100 * time.Millisecond) // for the prompt answer to arrive
			if until == "the next has joined" {
				deliver()
			}
			r.release(holder)
			r.release(r.granted(waiting[0]).lease)
			deliver()
			r.release(r.granted(waiting[1]).lease)
			r.release(r.granted(waiting[2]).lease)
		})
	}
}

func TestL6TurnEndsOnTime(t *testing.T) {
	r := onReal(t)
	a, b := r.client(options{Cohort: 50 * time.Millisecond}), r.client(options{})
	holder, waiting := r.lineUp(a, b, a)
	r.release(holder)
	first := r.granted(waiting[0]).lease
	time.Sleep(50 * time.Millisecond)
	r.release(first)
	r.release(r.granted(waiting[1]).lease)
	r.granted(waiting[2])
}

func TestL2SuccessorOfADeadCohortIsAboveItsBlock(t *testing.T) {
	bothModes(t, func(r *rig, opts options) {
		b := r.client(opts)
		opts.Cohort, opts.TTL, opts.TakeoverDelay = time.Second, 2*time.Second, redislease.NoDelay
		a, via := r.relayed(opts)
		holder, waiting := r.lineUp(a, a, a)
		r.must(r.rdb.HIncrBy(r.Context(), key("n"), "n", 3600e6).Err()) // so the clock cannot lift a token
		r.release(holder)
		last := r.granted(waiting[0]).lease
		via.BlackHole(relay.Both) // Redis never hears of the next two
		for _, next := range waiting[1:] {
			r.release(last)
			last = r.granted(next).lease
		}
		next := r.granted(acquireAsync(r.Context(), b, "n")).lease
		if next.Token() <= last.Token() || last.Err() == nil {
			r.Fatalf("token %d after %d, whose error is %v", next.Token(), last.Token(), last.Err())
		}
	})
}

func TestMemberIsShownRevokedAndExportedAsAnyLease(t *testing.T) {
	withPubSub(t, func(r *rig) {
		a, b := r.client(options{Cohort: time.Second}), r.client(options{})
		holder, waiting := r.lineUp(a, a, a, a, a)
		r.release(holder)
		first := r.granted(waiting[0]).lease
		r.release(first)
		member := r.granted(waiting[1]).lease
		r.must(first.Decline(r.Context())) // which is no longer its grant
		servertest.Eventually(r, "Inspect shows the member", func() bool {
			s := r.status(b, "n")
			return s.Token == member.Token() && s.Label == "1"
		})
		r.must(b.Revoke(r.Context(), "n", member.Token()))
		r.lostFor(member, redislease.ReasonRevoked)

		// A lease that was lost or exported passes nothing on, so Redis grants to the next.
		r.is(member.Release(r.Context()), redislease.ErrLost)
		third := r.granted(waiting[2]).lease
		if got := r.status(b, "n"); got.Token != third.Token() || got.Revoked {
			r.Fatalf("token %d, and status %+v", third.Token(), got)
		}
		r.release(third)
		handle, err := r.granted(waiting[3]).lease.Export(r.Context())
		r.must(err)
		resumed, err := b.Resume(r.Context(), handle)
		r.must(err)
		r.release(resumed)
		if last := r.granted(waiting[4]).lease; last.Token() <= resumed.Token() {
			r.Fatalf("token %d after %d", last.Token(), resumed.Token())
		}
	})
}

func TestReservedTokenIsNotUsedOnAnotherServer(t *testing.T) {
	r := onReal(t)
	a := r.client(options{Cohort: time.Second})
	holder, waiting := r.lineUp(a, a)
	r.release(holder)
	first := r.granted(waiting[0]).lease
	r.must(r.server.RestartEmpty())
	servertest.Receive(t, "the lease is taken back", first.TakenBack())
	r.release(first)
	if next := r.granted(waiting[1]).lease; next.Token() == first.Token()+1 {
		t.Fatal("the next member has a token from before the restart")
	}
}

func TestL1CohortsKeepOneHolderThroughCancellations(t *testing.T) {
	bothModes(t, func(r *rig, opts options) {
		opts.Cohort, opts.TakeoverDelay = 5*time.Millisecond, time.Hour // so a grant that is dropped stops the test
		clients := []*redislease.Client{r.client(opts), r.client(opts), r.client(options{})}
		var last atomic.Pointer[redislease.Lease]
		var workers sync.WaitGroup
		for i := range 18 {
			random := rand.New(rand.NewPCG(uint64(i), 0))
			workers.Go(func() {
				for served := 0; served < 20 && !r.Failed(); {
					limit := []time.Duration{servertest.Patience, time.Duration(random.IntN(5000)) * time.Microsecond}[random.IntN(2)]
					ctx, cancel := context.WithTimeout(r.Context(), limit)
					err := clients[i%3].Do(ctx, "n", func(_ context.Context, l *redislease.Lease) error {
						if before := last.Swap(l); before != nil && (before.Err() == nil || before.Token() >= l.Token()) {
							return fmt.Errorf("token %d came after %d", l.Token(), before.Token())
						}
						served++
						time.Sleep(100 * time.Microsecond)
						return nil
					})
					if cancel(); err != nil && (limit == servertest.Patience || !errors.Is(err, context.DeadlineExceeded)) {
						r.Error(err)
					}
				}
			})
		}
		workers.Wait()
		r.awaitState(clients[0], "n", redislease.Free)
	})
}

func TestCohortIsOnlyForPlainExclusiveLeases(t *testing.T) {
	r := onReal(t)
	c := r.client(options{Cohort: time.Second})
	for name, other := range map[string]redislease.Option{
		"shared": redislease.WithShared(), "permits": redislease.WithPermits(2),
		"hold": redislease.WithMinHold(time.Second), "token": redislease.WithMinToken(5),
	} {
		_, err := c.Acquire(t.Context(), name, other, redislease.WithCohort(time.Second))
		r.is(err, redislease.ErrInvalid)
		r.take(c, name, other)
	}
	for _, turn := range []time.Duration{-1, time.Second + 1} {
		_, err := c.Acquire(t.Context(), "n", redislease.WithCohort(turn))
		r.is(err, redislease.ErrInvalid)
		r.is(options{Cohort: turn}.Validate(), redislease.ErrInvalid)
	}
}

func TestMemberAfterAManualGroupIsRenewed(t *testing.T) {
	r := onReal(t)
	a, b := r.client(options{Cohort: time.Second, TTL: 2 * time.Second}), r.client(options{})
	holder := r.take(b, "n")
	groups := make(chan *redislease.Group, 1)
	go func() {
		g, _ := a.AcquireAll(r.Context(), []string{"n"}, redislease.WithManualRenewal())
		groups <- g
	}()
	r.awaitWaiters(b, "n", 1)
	next := acquireAsync(r.Context(), a, "n")
	r.awaitWaiters(b, "n", 2)
	time.Sleep(100 * time.Millisecond)
	r.release(holder)
	r.must(servertest.Receive(r, "the group", groups).Release(r.Context()))
	member := r.granted(next).lease
	time.Sleep(2500 * time.Millisecond)
	r.must(member.Err())
}
