package redislease_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

func TestL1HeldNameIsRefusedWithItsStatus(t *testing.T) {
	onEach(t, func(r *rig) {
		a, b := r.client(options{Owner: "same"}), r.client(options{Owner: "same"})
		lease := r.take(a, "n", redislease.WithLabel("10.0.0.1:80"))
		for _, c := range []*redislease.Client{a, b} {
			_, err := c.TryAcquire(r.Context(), "n")
			r.is(err, redislease.ErrHeld)
			held, _ := errors.AsType[*redislease.HeldError](err)
			got := held.Status
			want := redislease.Status{
				Name: "n", Owner: "same", Label: "10.0.0.1:80", State: redislease.Held, Token: lease.Token(),
				Remaining: got.Remaining, TTL: 30 * time.Second, TakeoverDelay: 10 * time.Second,
				Holders: 1, Limit: 1, LastToken: lease.Token(), HeldFor: got.HeldFor,
			}
			if got != want || got.Remaining <= 0 || got.Remaining > 30*time.Second {
				r.Fatalf("got %+v, want %+v", got, want)
			}
		}
		r.release(lease)
		if got := r.status(b, "n"); got.State != redislease.Free || got.Owner != "" || got.Label != "" {
			r.Fatalf("after release: %+v", got)
		}
		r.take(b, "n")
		if got := r.status(b, "n"); got.Label != "" {
			r.Fatalf("the last holder's label stayed: %+v", got)
		}
	})
}

// contend has workers on several clients take a few names in turn, and checks L1 and L2.
func contend(r *rig, clients []*redislease.Client, workers, rounds int, meanwhile func(grant int64)) {
	const names = 3
	var holders, tokens [names]atomic.Int64
	var grants atomic.Int64
	var wg sync.WaitGroup
	for w := range workers {
		wg.Go(func() {
			n := w % names
			for range rounds {
				err := clients[w%len(clients)].Do(r.Context(), fmt.Sprint(n), func(_ context.Context, l *redislease.Lease) error {
					defer holders[n].Add(-1)
					if holders[n].Add(1) != 1 {
						return errors.New("two holders")
					}
					if last := tokens[n].Swap(l.Token()); last >= l.Token() {
						return fmt.Errorf("token %d after %d", l.Token(), last)
					}
					meanwhile(grants.Add(1))
					time.Sleep(200 * time.Microsecond)
					return nil
				})
				if err != nil {
					r.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
}

func TestL1OneHolderUnderContention(t *testing.T) {
	onEach(t, func(r *rig) {
		contend(r, []*redislease.Client{r.client(options{}), r.client(options{})}, 12, 8, func(int64) {})
	})
}

func TestL1BatchesLostRepeatedAndFlushed(t *testing.T) {
	r := onReal(t)
	a, via := r.relayed(options{})
	contend(r, []*redislease.Client{a, r.client(options{})}, 48, 10, func(grant int64) {
		switch grant % 40 {
		case 0:
			via.DropReply(op("grant"))
		case 10:
			via.DropReply(op("release"))
		case 20:
			via.Duplicate(op("grant"))
		case 25:
			via.Duplicate(op("release"))
		case 30:
			r.rdb.ScriptFlush(t.Context())
		}
	})
}

func TestL2ClockTokensGrowAcrossFlush(t *testing.T) {
	onEach(t, func(r *rig) {
		c := r.client(options{})
		last := time.Now().Add(-time.Minute).UnixMicro()
		for i := range 20 {
			lease := r.take(c, "n", redislease.WithLabel([]string{"", "not a plain record"}[i/10]))
			if lease.Token() <= last || r.status(c, "n").Token != lease.Token() {
				r.Fatalf("token %d after %d", lease.Token(), last)
			}
			last = lease.Token()
			r.release(lease)
			if i%2 == 0 {
				r.must(r.rdb.FlushAll(r.Context()).Err())
			}
		}
	})
}

func TestL2CounterTokensCountAndAreKept(t *testing.T) {
	onEach(t, func(r *rig) {
		counter, clock := r.client(options{Tokens: redislease.TokensCounter}), r.client(options{})
		kept := func(name string) {
			r.Helper()
			if ttl := r.rdb.PTTL(r.Context(), key(name)).Val(); ttl != -1 {
				r.Fatalf("the counter expires in %v", ttl)
			}
		}
		for want := int64(1); want <= 11; want++ { // past 9, where text and numbers sort differently
			lease := r.take(counter, "n")
			if lease.Token() != want {
				r.Fatalf("token %d, want %d", lease.Token(), want)
			}
			r.release(lease)
		}
		kept("n")
		r.release(r.take(clock, "n"))
		kept("n")

		first := r.take(clock, "handed")
		waiting := acquireAsync(r.Context(), counter, "handed")
		r.awaitWaiters(clock, "handed", 1)
		r.release(first)
		if got := r.granted(waiting).lease.Token(); got != first.Token()+1 {
			r.Fatalf("token %d after %d", got, first.Token())
		}
		kept("handed")
	})
}

func TestL2AllSixteenDigitsSurviveUntilTokensRunOut(t *testing.T) {
	onEach(t, func(r *rig) {
		c := r.client(options{})
		lease := r.take(c, "n", redislease.WithMinToken(keys.MaxToken-2))
		waiting := acquireAsync(r.Context(), c, "n")
		r.awaitWaiters(c, "n", 1)
		r.release(lease)
		next := r.granted(waiting).lease
		r.release(next)
		last := r.take(c, "n")
		if lease.Token() != keys.MaxToken-2 || next.Token() != keys.MaxToken-1 || last.Token() != keys.MaxToken {
			r.Fatalf("tokens %d, %d, %d", lease.Token(), next.Token(), last.Token())
		}
		waiting = acquireAsync(r.Context(), c, "n")
		r.awaitWaiters(c, "n", 1)
		r.release(last)
		r.mentions(servertest.Receive(r, "the waiter's error", waiting).err, "used up its tokens")
		r.awaitWaiters(c, "n", 0)
		_, err := c.TryAcquire(r.Context(), "n")
		r.mentions(err, "used up its tokens")
	})
}

func TestL2KeyOutlastsATokenAheadOfTheClock(t *testing.T) {
	onEach(t, func(r *rig) {
		r.release(r.take(r.client(options{}), "n", redislease.WithMinToken(time.Now().Add(time.Hour).UnixMicro())))
		if ttl := r.rdb.PTTL(r.Context(), key("n")).Val(); ttl < 59*time.Minute || ttl > 62*time.Minute {
			r.Fatalf("the key expires in %v", ttl)
		}
	})
}

func TestL2KeyOutlastsAFloorAheadOfTheClock(t *testing.T) {
	onEach(t, func(r *rig) {
		c := r.client(options{})
		old := r.take(c, "n")
		r.rdb.Del(r.Context(), key("n"))
		current := r.take(c, "n")
		old.Lose(fenced(time.Now().Add(time.Hour).UnixMicro()))
		r.is(old.Release(r.Context()), redislease.ErrLost)
		r.release(current)
		if ttl := r.rdb.PTTL(r.Context(), key("n")).Val(); ttl < 59*time.Minute {
			r.Fatalf("the key expires in %v", ttl)
		}
	})
}

type fenced int64

func (fenced) Error() string     { return "fenced" }
func (f fenced) FenceMax() int64 { return int64(f) }

func TestL2FallenTokenHeals(t *testing.T) {
	onEach(t, func(r *rig) {
		c := r.client(options{Tokens: redislease.TokensCounter})
		refuse := func(lease *redislease.Lease) {
			lease.Lose(fmt.Errorf("save: %w", fenced(500)))
			r.is(lease.Release(r.Context()), redislease.ErrLost, fenced(500))
		}
		healed := func(lease *redislease.Lease) {
			r.Helper()
			if lease.Token() != 501 {
				r.Fatalf("%s has token %d, want 501", lease.Name(), lease.Token())
			}
		}

		refuse(r.take(c, "plain"))
		healed(r.take(c, "plain"))

		lease := r.take(c, "line")
		waiting := acquireAsync(r.Context(), c, "line")
		r.awaitWaiters(c, "line", 1)
		refuse(lease)
		healed(r.granted(waiting).lease)

		lease = r.take(c, "flushed")
		r.rdb.Del(r.Context(), key("flushed"))
		refuse(lease)
		healed(r.take(c, "flushed"))

		lease = r.take(c, "moved on")
		r.rdb.Del(r.Context(), key("moved on"))
		other := r.take(c, "moved on")
		refuse(lease)
		r.must(other.Renew(r.Context()))
		r.release(other)
		healed(r.take(c, "moved on"))
	})
}

func TestNamesAndPrefixesNeverCollide(t *testing.T) {
	onEach(t, func(r *rig) {
		names := []string{"a", "A", "a ", "{a}", "a}", "%7D", "}", "*", "\x00", "\xff\r\n", "b:lease:{a", strings.Repeat("é", 512)}
		for _, prefix := range []string{"p", "p:lease:{b", "{p}", "p*"} {
			c := r.client(options{Prefix: prefix, Owner: "o 1 \n"})
			for _, name := range names {
				r.take(c, name, redislease.WithLabel(name))
			}
			listed := 0
			for status, err := range c.List(r.Context(), "") {
				r.must(err)
				if listed++; status.Label != status.Name || status.Owner != "o 1 \n" {
					r.Fatalf("listed %+v", status)
				}
			}
			if listed != len(names) {
				r.Fatalf("prefix %q lists %d of %d names", prefix, listed, len(names))
			}
		}
	})
}

func TestUncontendedCallsAreOneRoundTripEach(t *testing.T) {
	r := onReal(t)
	c, via := r.relayed(options{})
	one := func(what string, call func() error) {
		via.ResetCounts()
		r.must(call())
		if trips, commands := via.RoundTrips(), via.Commands(); trips != 1 || len(commands) != 1 || commands["EVALSHA"]+commands["EVAL"] != 1 {
			t.Errorf("%s took %d round trips: %v", what, trips, commands)
		}
	}
	var lease *redislease.Lease
	one("acquire", func() (err error) { lease, err = c.Acquire(t.Context(), "n"); return err })
	one("renew", func() error { return lease.Renew(t.Context()) })
	one("release", func() error { return lease.Release(t.Context()) })
}

func TestRecordStaysCompact(t *testing.T) {
	r := onReal(t)
	long := strings.Repeat("x", 64)
	c := r.client(options{Owner: long, TTL: 24 * time.Hour})
	r.take(c, "n", redislease.WithLabel(long), redislease.WithMinToken(keys.MaxToken))
	if got := r.rdb.ObjectEncoding(t.Context(), key("n")).Val(); got != "listpack" && got != "ziplist" {
		t.Fatalf("the hash is a %s", got)
	}
}

func TestWorksInsideAndOutsideASynctestBubble(t *testing.T) {
	r := onReal(t)
	use := func(t *testing.T) {
		r := newRig(t, r.server)
		r.release(r.take(r.client(options{}), "n"))
	}
	for range 3 {
		use(t)
		synctest.Test(t, use)
	}
}
