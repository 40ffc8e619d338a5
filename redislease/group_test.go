package redislease_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

func (r *rig) allFree(c *redislease.Client, names ...string) {
	r.Helper()
	for _, name := range names {
		r.awaitState(c, name, redislease.Free)
	}
}

func TestL10GroupsThatNameTheSameInOppositeOrdersAllFinish(t *testing.T) {
	onEach(t, func(r *rig) {
		c := r.client(options{})
		var turns sync.WaitGroup
		var inside sync.Mutex
		for i := range 20 {
			names := []string{"a", "b", "c", "a"}[i%2:]
			if i%4 < 2 {
				slices.Reverse(names)
			}
			turns.Go(func() {
				err := c.DoAll(r.Context(), names, func(ctx context.Context, g *redislease.Group) error {
					if !inside.TryLock() {
						return errors.New("two groups are inside")
					}
					defer inside.Unlock()
					if lease, _ := redislease.FromContext(ctx, "b"); lease != g.Lease("b") || g.Lease("d") != nil {
						return errors.New("the wrong leases")
					}
					return g.Lease("c").Renew(ctx)
				})
				if err != nil {
					r.Error(err)
				}
			})
		}
		turns.Wait()
		r.allFree(c, "a", "b", "c")
	})
}

func TestL10GroupGetsAllOrNone(t *testing.T) {
	onEach(t, func(r *rig) {
		c := r.client(options{TTL: time.Hour})
		r.take(c, "c")
		for _, limit := range []time.Duration{0, 300 * time.Millisecond} {
			_, err := c.AcquireAll(r.Context(), []string{"c", "b", "a"}, redislease.WithWaitLimit(limit), redislease.WithMinHold(time.Hour))
			if !errors.Is(err, redislease.ErrUnavailable) { // as it is if Redis takes longer than the limit
				r.is(err, redislease.ErrHeld)
			}
			r.allFree(c, "a", "b")
		}
	})
}

func TestL10GroupThatLosesANameWhileItWaitsGivesUpTheRest(t *testing.T) {
	onEach(t, func(r *rig) {
		c := r.client(options{RenewEvery: 50 * time.Millisecond})
		r.take(c, "c")
		failed := make(chan error, 1)
		go func() {
			_, err := c.AcquireAll(r.Context(), []string{"a", "b", "c"}, redislease.WithManualRenewal())
			failed <- err
		}()
		r.awaitWaiters(c, "c", 1)
		r.must(c.Revoke(r.Context(), "a", r.status(c, "a").Token))
		err := servertest.Receive(r, "the group fails", failed)
		if r.is(err, redislease.ErrLost); errors.Is(err, context.Canceled) {
			r.Errorf("nobody cancelled, but got %v", err)
		}
		r.allFree(c, "a", "b")
		r.awaitWaiters(c, "c", 0)
	})
}

func TestGroupEndsWithAnyOfItsLeases(t *testing.T) {
	onEach(t, func(r *rig) {
		c, cause := r.client(options{}), errors.New("fenced")
		ctx, cancel := context.WithCancel(r.Context())
		g, err := c.AcquireAll(ctx, []string{"a", "b"})
		cancel()
		r.must(errors.Join(err, g.Context().Err()))
		g.Lease("b").Lose(cause)
		r.is(context.Cause(g.Context()), redislease.ErrLost, cause)
		r.must(g.Lease("a").Err())
		r.is(g.Release(r.Context()), cause)
		r.allFree(c, "a", "b")

		r.is(c.DoAll(r.Context(), []string{"a", "b"}, func(ctx context.Context, g *redislease.Group) error {
			g.Lease("a").Lose(cause)
			return ctx.Err()
		}), redislease.ErrLost, cause, context.Canceled)
		r.allFree(c, "a", "b")
	})
}

func TestShutdownEndsAGroupsFunctionAndWaitsForIt(t *testing.T) {
	onEach(t, func(r *rig) {
		c, stopped := r.client(options{}), make(chan error, 1)
		r.must(c.DoAll(r.Context(), []string{"a", "b"}, func(ctx context.Context, g *redislease.Group) error {
			go func() { stopped <- c.Shutdown(r.Context()) }()
			servertest.Receive(r, "the shutdown", ctx.Done())
			r.is(context.Cause(ctx), redislease.ErrClosed)
			return g.Context().Err()
		}))
		r.must(servertest.Receive(r, "the end of the shutdown", stopped))
	})
}

func numbered(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf("%04d", i))
	}
	return names
}

func TestGroupOfFreeNamesIsOneFlightEachWay(t *testing.T) {
	r := onReal(t)
	var flights atomic.Int32
	rdb := servertest.Client(t, r.server)
	rdb.AddHook(groupFlights{count: &flights})
	c, err := redislease.New(rdb, options{})
	r.must(err)
	defer c.Close()
	r.release(r.take(c, "warm-up"))
	flights.Store(0)
	g, err := c.AcquireAll(t.Context(), numbered(1000))
	r.must(err)
	r.must(g.Release(t.Context()))
	if n := flights.Load(); n != 2 {
		t.Fatalf("it took %d round trips", n)
	}
}

// groupFlights counts the pipelines that carry a lease's script.
type groupFlights struct {
	servertest.AfterPipeline
	count *atomic.Int32
}

func (f groupFlights) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if cmds[0].Name() == "evalsha" {
			f.count.Add(1)
		}
		return next(ctx, cmds)
	}
}

func TestGroupThatWaitsAgainAndAgainDoesLinearWork(t *testing.T) {
	r := onReal(t)
	const every = 5
	a, b, names := r.client(options{Tokens: redislease.TokensCounter}), r.client(options{Tokens: redislease.TokensCounter}), numbered(200)
	var others []*redislease.Lease
	for i := 0; i < len(names); i += every {
		others = append(others, r.take(b, names[i]))
	}
	done := make(chan *redislease.Group, 1)
	go func() {
		g, err := a.AcquireAll(t.Context(), names, redislease.WithMinHold(time.Hour))
		if err != nil {
			t.Error(err)
		}
		done <- g
	}()
	for i, other := range others {
		r.awaitWaiters(b, other.Name(), 1)
		r.awaitState(b, names[i*every+1], redislease.Free) // given back, with no minimum hold
		r.release(other)
	}
	g, grants := servertest.Receive(t, "the group", done), int64(0)
	for _, name := range names {
		grants += g.Lease(name).Token()
	}
	if grants > 5*int64(len(names)) {
		t.Fatalf("%d names took %d grants", len(names), grants)
	}
}
