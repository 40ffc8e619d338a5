package redislease

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/redislease/internal/calls"
	"github.com/fencepost/fencepost/redislease/internal/upkeep"
	"github.com/fencepost/fencepost/redislease/internal/waiter"
)

// The deadline logic, on a fake clock and with no Redis.

const safeTTL = 30*time.Second - 302*time.Millisecond

// bench is a client whose renewals are answered by the test.
type bench struct {
	*testing.T
	c       *Client
	latency atomic.Int64
	failing atomic.Bool
	flights sync.WaitGroup

	mu    sync.Mutex
	kinds []EventKind
}

func onFakeClock(t *testing.T, opts Options, test func(*bench)) {
	rdb := redis.NewClient(&redis.Options{}) // never used
	defer rdb.Close()
	synctest.Test(t, func(t *testing.T) {
		b := &bench{T: t}
		if opts.OnEvent == nil {
			opts.OnEvent = func(e Event) {
				b.mu.Lock()
				defer b.mu.Unlock()
				b.kinds = append(b.kinds, e.Kind)
			}
		}
		if opts.Logger == nil {
			opts.Logger = slog.New(slog.DiscardHandler)
		}
		var err error
		if b.c, err = New(rdb, opts); err != nil {
			t.Fatal(err)
		}
		b.c.keeper.Submit = b.answer
		test(b)
		_ = b.c.Close()
		b.flights.Wait()
	})
}

func (b *bench) answer(op *batch.Op) {
	op.Withdraw() // marks it as sent
	result, latency := batch.Result{Reply: "renewed", Sent: time.Now()}, time.Duration(b.latency.Load())
	if b.failing.Load() {
		result = batch.Result{Err: io.EOF}
	}
	b.flights.Go(func() {
		time.Sleep(latency)
		op.Done(result)
	})
}

func (b *bench) grant(provisional bool, opts ...Option) *Lease {
	return b.accept(waiter.Win{Granted: calls.Granted{Token: 1}, Sent: time.Now(), Provisional: provisional}, opts...)
}

func (b *bench) accept(h waiter.Win, opts ...Option) *Lease {
	w := b.c.newAcquisition(&request{name: "n"})
	terms, err := w.apply(b.c, opts, false)
	if err != nil {
		b.Fatal(err)
	}
	w.grant = b.c.keeper.NewGrant(w.name, terms)
	lease, err := w.accept(b.Context(), h)
	if err != nil {
		b.Fatal(err)
	}
	return lease
}

func (b *bench) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// saw checks the events since it was last called, with repeats folded.
func (b *bench) saw(want ...EventKind) {
	b.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	if got := slices.Compact(b.kinds); !slices.Equal(got, want) {
		b.Fatalf("events %v, want %v", got, want)
	}
	b.kinds = nil
}

// endsIn checks, without calling Err, that the lease's timer ends it at exactly d from now.
func (b *bench) endsIn(lease *Lease, d time.Duration, reason LossReason) {
	b.Helper()
	began := time.Now()
	select {
	case <-lease.Context().Done():
	case <-time.After(time.Hour):
	}
	if got := time.Since(began); got != d || lossReason(context.Cause(lease.Context())) != reason {
		b.Fatalf("ended after %v with %v, want %v and %v", got, lease.Err(), d, reason)
	}
	synctest.Wait()
}

func TestL3DeadlineIsTheLastSuccessfulSendPlusTTLLessMargin(t *testing.T) {
	onFakeClock(t, Options{}, func(b *bench) {
		b.latency.Store(int64(time.Second))
		lease := b.grant(false)
		b.pass(11 * time.Second) // sent at 10 s
		b.latency.Store(int64(time.Minute))
		b.endsIn(lease, safeTTL-time.Second, ReasonExpired)
		b.pass(2 * time.Minute) // the late replies say "renewed"
		b.saw(Granted, Renewed, Expiring, Lost)
	})
}

func TestL3ErrIsRightBeforeAnyTimerFires(t *testing.T) {
	for name, ask := range map[string]func(*Lease) error{
		"Err":         (*Lease).Err,
		"Context.Err": func(l *Lease) error { return l.Context().Err() },
		"late reply": func(l *Lease) error {
			(*holder)(l).Renewed(upkeep.Renewal{Deadline: time.Now().Add(time.Hour)})
			return l.err
		},
	} {
		onFakeClock(t, Options{}, func(b *bench) {
			lease := b.grant(false, WithManualRenewal())
			ctx := lease.Context().(*leaseContext)
			b.c.ends.Remove(&lease.alarm) // as in a process that has just woken
			b.pass(safeTTL)
			if ask(lease) == nil || ctx.Context.Err() == nil {
				b.Errorf("%s missed the deadline", name)
			}
		})
	}
}

func TestL3PauseWhileAcceptingAGrantDoesNotDelayItsEnd(t *testing.T) {
	onFakeClock(t, Options{}, func(b *bench) {
		sent := time.Now()
		b.pass(25 * time.Second)
		b.endsIn(b.accept(waiter.Win{Granted: calls.Granted{Token: 1}, Sent: sent}, WithManualRenewal()), safeTTL-25*time.Second, ReasonExpired)
	})
}

func TestL3EachOfManyLeasesEndsAtItsOwnDeadline(t *testing.T) {
	onFakeClock(t, Options{}, func(b *bench) {
		var ended sync.WaitGroup
		for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(300) {
			lease := b.grant(false, WithManualRenewal(), WithTTL(time.Duration(i+1)*time.Second))
			if i%3 == 0 {
				lease.Lose(nil)
				continue
			}
			ended.Go(func() {
				if <-lease.Context().Done(); !time.Now().Equal(lease.Deadline()) {
					b.Errorf("lease %d ended %v after its deadline", i, time.Since(lease.Deadline()))
				}
			})
		}
		ended.Wait()
	})
}

func TestL3EndNeverWaitsForOtherLeasesRenewals(t *testing.T) {
	onFakeClock(t, Options{}, func(b *bench) {
		b.c.keeper.Submit = func(*batch.Op) {
			b.c.keeper.Submit = b.answer
			time.Sleep(5 * time.Second) // as a long backlog would take
		}
		b.grant(false)
		b.pass(9500 * time.Millisecond)
		b.endsIn(b.grant(false, WithTTL(time.Second), WithManualRenewal()), 988*time.Millisecond, ReasonExpired)
		b.pass(5 * time.Second)
	})
}

func TestL3OlderReplyNeverMovesTheDeadlineBack(t *testing.T) {
	onFakeClock(t, Options{}, func(b *bench) {
		sent := make(chan *batch.Op, 3)
		b.c.keeper.Submit = func(op *batch.Op) { sent <- op }
		lease, early := b.grant(false, WithManualRenewal()), time.Now()
		for range cap(sent) {
			lease.grant.Renew()
		}
		b.pass(10 * time.Second)
		(<-sent).Done(batch.Result{Reply: "renewed", Sent: time.Now()})
		want := time.Now().Add(safeTTL)
		(<-sent).Done(batch.Result{Reply: "renewed", Sent: early})
		(<-sent).Done(batch.Result{Reply: "renewed", Sent: time.Now().Add(time.Second), Unconfirmed: io.EOF})
		if !lease.Deadline().Equal(want) {
			b.Fatalf("the deadline moved by %v", lease.Deadline().Sub(want))
		}
	})
}

func TestAlertComesWhileHeldAndClearsOnRecovery(t *testing.T) {
	onFakeClock(t, Options{}, func(b *bench) {
		lease := b.grant(false)
		b.failing.Store(true)
		b.pass(safeTTL - 10*time.Second - 1)
		b.saw(Granted, RenewFailed)
		if len(lease.Expiring()) != 0 {
			b.Fatal("an early alert")
		}
		b.pass(1)
		b.saw(Expiring)
		if len(lease.Expiring()) != 1 || lease.Err() != nil {
			b.Fatalf("no alert, or error %v", lease.Err())
		}
		b.pass(10*time.Second - 50*time.Millisecond) // the longest outage that is survived
		b.failing.Store(false)
		b.pass(time.Second)
		b.saw(RenewFailed, Renewed, Recovered)
		if len(lease.Expiring()) != 0 {
			b.Fatal("the alert stayed")
		}
		b.failing.Store(true)
		b.endsIn(lease, time.Until(lease.Deadline()), ReasonExpired)
		if !errors.Is(lease.Err(), io.EOF) {
			b.Fatalf("%v does not say what failed", lease.Err())
		}
	})
}

func TestSlowRenewalWarnsThoughItSucceeds(t *testing.T) {
	onFakeClock(t, Options{}, func(b *bench) {
		b.latency.Store(int64(6 * time.Second))
		b.grant(false)
		b.pass(16 * time.Second)
		b.saw(Granted, Renewed, RenewSlow)
	})
}

func TestHandedOverLeaseAlertsOnlyIfItsExtensionFails(t *testing.T) {
	onFakeClock(t, Options{}, func(b *bench) {
		b.grant(true)
		b.pass(99 * time.Millisecond)
		b.saw(Granted)
		b.pass(5 * time.Second)
		b.saw(Renewed)
	})
	onFakeClock(t, Options{}, func(b *bench) {
		b.latency.Store(int64(time.Minute))
		b.endsIn(b.grant(true), 3*time.Second-32*time.Millisecond, ReasonExpired)
		b.saw(Granted, Expiring, Lost)
	})
}

func TestStallLimit(t *testing.T) {
	onFakeClock(t, Options{}, func(b *bench) {
		lease := b.grant(false, WithStallLimit(time.Minute))
		for range 5 {
			b.pass(59 * time.Second)
			lease.Progress()
		}
		b.endsIn(lease, time.Minute, ReasonStalled)
	})
}

func TestManualRenewal(t *testing.T) {
	onFakeClock(t, Options{}, func(b *bench) {
		lease := b.grant(false, WithManualRenewal())
		b.pass(15 * time.Second)
		if err := lease.Renew(b.Context()); err != nil {
			b.Fatal(err)
		}
		b.endsIn(lease, safeTTL, ReasonExpired)
		b.saw(Granted, Renewed, Expiring, Lost)
	})
}

func TestTermsScaleWithTheTTL(t *testing.T) {
	const s = time.Second
	for _, test := range []struct {
		opts Options
		ttl  time.Duration
		want [4]time.Duration // renew every, warn before, delay, place period
	}{
		{Options{}, 30 * s, [...]time.Duration{10 * s, 10 * s, 10 * s, 3 * s}},
		{Options{}, 300 * s, [...]time.Duration{100 * s, 100 * s, 30 * s, 3 * s}},
		{Options{RenewEvery: 20 * s, TakeoverDelay: NoDelay}, 60 * s, [...]time.Duration{40 * s, 10 * s, 0, 3 * s}},
		{Options{TTL: 4 * s, RenewEvery: 2 * s, WarnBefore: 2 * s, TakeoverDelay: 7 * s}, 2 * s, [...]time.Duration{s, s, 7 * s, 2 * s}},
	} {
		terms := test.opts.withDefaults().terms(calls.Sender{}, test.ttl, calls.Kind{})
		if got := [...]time.Duration{terms.RenewEvery, terms.WarnBefore, terms.Delay, terms.Period()}; got != test.want {
			t.Errorf("%+v with TTL %v: got %v, want %v", test.opts, test.ttl, got, test.want)
		}
	}
}

// unruly is a log handler that misbehaves in both its methods.
type unruly struct {
	slog.Handler
	enabled, handle func()
}

func (u unruly) Enabled(context.Context, slog.Level) bool  { u.enabled(); return true }
func (u unruly) Handle(context.Context, slog.Record) error { u.handle(); return nil }

func TestUnrulyCallbacksDelayNoLeaseAndStopNoEvents(t *testing.T) {
	for name, misbehave := range map[string]func(hang <-chan struct{}){
		"panic":  func(<-chan struct{}) { panic("boom") },
		"Goexit": func(<-chan struct{}) { runtime.Goexit() },
		"hang":   func(hang <-chan struct{}) { <-hang },
	} {
		for _, in := range []string{"OnEvent", "Enabled", "Handle", "OnEvent and Handle"} {
			var hang chan struct{}
			at := func(place string) func() {
				return func() {
					if strings.Contains(in, place) {
						misbehave(hang)
					}
				}
			}
			var renewals atomic.Int64
			opts := Options{Logger: slog.New(unruly{enabled: at("Enabled"), handle: at("Handle")}), OnEvent: func(e Event) {
				if e.Kind == Renewed {
					renewals.Add(1)
				}
				at("OnEvent")()
			}}
			onFakeClock(t, opts, func(b *bench) {
				hang = make(chan struct{})
				lease := b.grant(false)
				b.pass(time.Minute)
				close(hang)
				if synctest.Wait(); lease.Err() != nil || renewals.Load() != 6 {
					b.Errorf("%s in %s: %d renewals were reported, and the lease has the error %v", name, in, renewals.Load(), lease.Err())
				}
			})
		}
	}
}

func TestLogIsQuietInHealthAndShortInAnOutage(t *testing.T) {
	var out bytes.Buffer
	onFakeClock(t, Options{Logger: slog.New(slog.NewTextHandler(&out, nil))}, func(b *bench) {
		for range 300 {
			b.grant(false)
		}
		if b.pass(time.Minute); out.Len() > 0 {
			b.Fatalf("logged in health: %s", &out)
		}
		b.failing.Store(true)
		b.pass(time.Minute)
		if log := out.String(); strings.Count(log, "\n") > 40 || !strings.Contains(log, `level=ERROR msg="lease lost" more_like_this=295`) {
			b.Fatalf("logged in the outage:\n%s", log)
		}
	})
}

func TestASuccessTakesBackARepeatThatIsStillQueued(t *testing.T) {
	onFakeClock(t, Options{}, func(b *bench) {
		sent := make(chan *batch.Op, 10)
		b.c.keeper.Submit = func(op *batch.Op) { sent <- op }
		b.grant(false)
		first := <-sent
		first.Withdraw() // marks it as sent
		repeat := <-sent
		if first.Done(batch.Result{Reply: "renewed", Sent: time.Now()}); repeat.Queued() {
			t.Fatal("the repeat would still be sent")
		}
	})
}

func TestL7AGrantThatComesAfterTryAcquireGaveUpIsGivenBack(t *testing.T) {
	onFakeClock(t, Options{}, func(b *bench) {
		sent, tried := make(chan *batch.Op, 10), make(chan error, 1)
		b.c.keeper.Submit = func(op *batch.Op) {
			op.Withdraw() // marks it as sent
			sent <- op
		}
		go func() {
			_, err := b.c.TryAcquire(b.Context(), "n")
			tried <- err
		}()
		grant := <-sent
		b.pass(5 * time.Second)
		grant.Overdue(batch.Result{Err: io.EOF, MaybeApplied: true})
		if err := <-tried; !errors.Is(err, ErrUnavailable) {
			t.Fatal(err)
		}
		(<-sent).Done(batch.Result{Reply: "gone"}) // the release has overtaken the grant
		grant.Done(batch.Result{Reply: int64(7), Sent: time.Now()})
		if len(sent) != 1 {
			t.Fatalf("%d calls followed the late grant, want its release", len(sent))
		}
		(<-sent).Done(batch.Result{Reply: "released"})
	})
}
