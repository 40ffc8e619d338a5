package redislease_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

func TestBadOptionsAreRefusedByName(t *testing.T) {
	r := newRig(t, servertest.Mini(t))
	for mention, opts := range map[string]options{
		"TTL -1s":       {TTL: -time.Second},
		"TTL 500µs":     {TTL: 500 * time.Microsecond},
		"TTL 2562047h":  {TTL: math.MaxInt64},
		"RenewEvery 1s": {TTL: time.Second, RenewEvery: time.Second},
		"RenewEvery -":  {RenewEvery: -time.Second},
		"WarnBefore":    {WarnBefore: time.Minute},
		"TakeoverDelay": {TakeoverDelay: -time.Second},
		"Tokens":        {Tokens: 7},
		"Replicas":      {Replicas: -2},
		"Owner":         {Owner: strings.Repeat("x", 1025)},
		"prefix":        {Prefix: strings.Repeat("x", 257)},
	} {
		_, err := redislease.New(r.rdb, opts)
		r.is(err, redislease.ErrInvalid)
		r.mentions(err, mention)
	}

	ring := redis.NewRing(&redis.RingOptions{})
	defer ring.Close()
	for _, rdb := range []redis.UniversalClient{nil, (*redis.Client)(nil), ring} {
		_, err := redislease.New(rdb, options{})
		r.is(err, redislease.ErrInvalid)
	}
}

func TestBadArgumentsNeverReachRedis(t *testing.T) {
	r := newRig(t, servertest.Mini(t))
	c, via := r.relayed(options{})
	via.ResetCounts()
	for _, opt := range []redislease.Option{
		nil, redislease.WithTTL(0), redislease.WithTTL(-time.Second), redislease.WithTTL(500 * time.Microsecond),
		redislease.WithTTL(math.MaxInt64), redislease.WithMinToken(0), redislease.WithMinToken(1 << 53),
		redislease.WithWaitLimit(-1), redislease.WithStallLimit(0), redislease.WithLabel(strings.Repeat("x", 1025)),
	} {
		_, err := c.Acquire(t.Context(), "n", opt)
		r.is(err, redislease.ErrInvalid)
	}
	for _, name := range []string{"", strings.Repeat("x", 1025)} {
		_, err := c.Acquire(t.Context(), name)
		r.is(err, redislease.ErrInvalid)
		_, err = c.Inspect(t.Context(), name)
		r.is(err, redislease.ErrInvalid)
	}
	r.is(c.Revoke(t.Context(), "n", 0), redislease.ErrInvalid)
	r.is(c.Do(t.Context(), "n", nil), redislease.ErrInvalid)
	if n := via.RoundTrips(); n != 0 {
		t.Fatalf("%d round trips", n)
	}
}

func TestFailuresCanBeToldApart(t *testing.T) {
	r := onReal(t)
	c := r.client(options{})
	r.take(c, "n")
	only := func(err error, want ...error) {
		t.Helper()
		r.is(err, want...)
		for _, other := range []error{redislease.ErrHeld, context.Canceled, context.DeadlineExceeded, redislease.ErrUnavailable} {
			if errors.Is(err, other) && !errors.Is(errors.Join(want...), other) {
				t.Errorf("%v also matches %v", err, other)
			}
		}
	}
	within := func(d time.Duration) context.Context {
		ctx, cancel := context.WithTimeout(t.Context(), d)
		t.Cleanup(cancel)
		return ctx
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()

	_, err := c.TryAcquire(t.Context(), "n")
	only(err, redislease.ErrHeld)
	_, err = c.Acquire(cancelled, "free")
	only(err, context.Canceled)
	_, err = c.Acquire(within(900*time.Millisecond), "n")
	only(err, context.DeadlineExceeded)

	r.server.Stop()
	_, err = c.TryAcquire(t.Context(), "n")
	only(err, redislease.ErrUnavailable)
	_, err = c.Acquire(within(200*time.Millisecond), "n")
	only(err, redislease.ErrUnavailable, context.DeadlineExceeded)
	_, err = c.Acquire(t.Context(), "n", redislease.WithWaitLimit(time.Millisecond))
	only(err, redislease.ErrUnavailable)
	if status, err := c.Inspect(t.Context(), "n"); status.State != redislease.Unknown || !errors.Is(err, redislease.ErrUnavailable) {
		t.Fatalf("%+v, %v", status, err)
	}
}

func TestAcquireRidesOutAnOutage(t *testing.T) {
	onEach(t, func(r *rig) {
		c, via := r.relayed(options{})
		lost := via.DropRequest(op("grant"))
		waiting := acquireAsync(r.Context(), c, "n")
		servertest.Receive(r, "a failure", lost.Caught())
		via.Refuse()
		time.AfterFunc(500*time.Millisecond, via.Resume)
		r.granted(waiting)
	})
}

func TestAcquireDoesNotWaitOnAnErrorThatCannotHeal(t *testing.T) {
	onEach(t, func(r *rig) {
		c := r.client(options{})
		r.rdb.Set(r.Context(), key("string"), "mine", 0)
		r.rdb.HSet(r.Context(), key("newer"), "s", "2 whatever")
		r.rdb.HSet(r.Context(), key("foreign"), "s", "hello")
		for name, mention := range map[string]string{"string": "WRONGTYPE", "newer": "format 2", "foreign": "other than a lease"} {
			err := servertest.Receive(r, name, acquireAsync(r.Context(), c, name)).err
			if r.mentions(err, mention); errors.Is(err, redislease.ErrUnavailable) {
				r.Fatal(err)
			}
		}
		if r.rdb.Get(r.Context(), key("string")).Val() != "mine" || r.rdb.HGet(r.Context(), key("newer"), "s").Val() != "2 whatever" {
			r.Fatal("a key was changed")
		}
	})
	t.Run("no right to WAIT", func(t *testing.T) {
		r := onReal(t)
		r.must(r.rdb.Do(t.Context(), "acl", "setuser", "default", "-wait").Err())
		c := r.client(options{Replicas: 1})
		r.mentions(servertest.Receive(t, "the error", acquireAsync(t.Context(), c, "n")).err, "NOPERM")
		r.awaitState(c, "n", redislease.Free)
	})
	t.Run("wrong password", func(t *testing.T) {
		r := onReal(t)
		r.must(r.rdb.ConfigSet(t.Context(), "requirepass", "right").Err())
		c := r.client(options{}, func(o *redis.Options) { o.Password = "wrong" })
		r.mentions(servertest.Receive(t, "the error", acquireAsync(t.Context(), c, "n")).err, "WRONGPASS")
	})
}
