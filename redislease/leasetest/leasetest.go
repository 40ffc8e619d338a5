// Package leasetest gives a test a real lease client and checkpoint store, on a
// Redis that runs inside the test's process, and makes things go wrong for them.
//
// Each fault has taken effect when its method returns, so a test need not sleep.
// Call the methods from any goroutine, such as from inside the handler under
// test. One that cannot do its job marks the test as failed.
package leasetest

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/joint"
	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/redislease"
)

// TB is the part of [testing.TB] that an Env needs.
type TB interface {
	Helper()
	Cleanup(func())
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Env is one test's Redis, and its clients. All end with the test.
type Env struct {
	Client *redislease.Client
	Store  *fencedstore.Redis
	// Redis is what they use. Make a fleet with it, or a store with other options.
	Redis *redis.Client

	t      TB
	server *miniredis.Miniredis
	rival  *redislease.Client

	mu       sync.Mutex
	stranded []joint.Lease // expired while Redis was cut off
}

// New starts an Env. Each of edits changes the options of its Client, which are
// the defaults, except that nothing is logged.
func New(t TB, edits ...func(*redislease.Options)) *Env {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("leasetest: %v", err)
		}
	}
	e := &Env{t: t, server: miniredis.NewMiniRedis()}
	e.server.ClockTTL(true)
	must(e.server.Start())
	t.Cleanup(e.server.Close)
	// With no retries of go-redis's own, a call fails at once while Redis is cut off.
	e.Redis = redis.NewClient(&redis.Options{Addr: e.server.Addr(), Protocol: 2, DisableIdentity: true, MaxRetries: -1})
	t.Cleanup(func() { _ = e.Redis.Close() })

	quiet := slog.New(slog.DiscardHandler)
	opts := redislease.Options{Logger: quiet}
	for _, edit := range edits {
		if edit != nil {
			edit(&opts)
		}
	}
	client := func(opts redislease.Options) *redislease.Client {
		t.Helper()
		c, err := redislease.New(e.Redis, opts)
		must(err)
		t.Cleanup(func() { _ = c.Close() })
		return c
	}
	e.Client = client(opts)
	e.rival = client(redislease.Options{Prefix: opts.Prefix, Tokens: opts.Tokens, Owner: "leasetest rival", Logger: quiet})
	var err error
	e.Store, err = fencedstore.NewRedis(e.Redis, fencedstore.Options{Prefix: opts.Prefix, Logger: opts.Logger, Trace: opts.Trace})
	must(err)
	return e
}

// Expire ends Client's lease on name as if no renewal had succeeded in time: its
// context ends, with [redislease.ReasonExpired]. The takeover delay is skipped, so
// the name is free, or goes to its first waiter. While Redis is cut off, that
// part waits for [Env.Reconnect].
func (e *Env) Expire(name string) {
	e.t.Helper()
	leases := joint.Open(e.Client).Expire(name)
	if len(leases) == 0 {
		e.t.Errorf("leasetest: expire %q: Client has no lease on that name", name)
	}
	e.free(leases)
}

// free releases leases that have expired, whose error therefore says so.
func (e *Env) free(leases []joint.Lease) {
	for _, lease := range leases {
		if errors.Is(lease.Release(context.Background()), redislease.ErrUnavailable) {
			e.mu.Lock()
			e.stranded = append(e.stranded, lease)
			e.mu.Unlock()
		}
	}
}

// TakeOver gives name to another process, which raises its fence in Store, and
// returns that process's lease, or nil if it has failed the test.
//
// The old holder is not told, like one that was paused. It finds out when a save
// is refused, or at its next renewal or its release. To fence it in a store of
// your own, pass the new lease to [fencedstore.Open]. Calls that were waiting
// for the name wait out the old holder's TTL, so test a hand-off with Expire.
func (e *Env) TakeOver(name string) *redislease.Lease {
	e.t.Helper()
	lease, err := e.takeOver(context.Background(), name)
	if err != nil {
		e.t.Errorf("leasetest: take over %q: %v", name, err)
	}
	return lease
}

func (e *Env) takeOver(ctx context.Context, name string) (*redislease.Lease, error) {
	old, err := e.rival.Inspect(ctx, name)
	if err != nil {
		return nil, err
	}
	if err := e.Redis.Del(ctx, keys.New(e.rival.Prefix(), "lease").Key(name)).Err(); err != nil {
		return nil, err
	}
	lease, err := e.rival.TryAcquire(ctx, name, redislease.WithMinToken(old.LastToken+1))
	if err != nil {
		return nil, err
	}
	if _, err := e.Store.Fence(ctx, name, lease.Token()); err != nil {
		return nil, errors.Join(err, lease.Release(ctx))
	}
	return lease, nil
}

// CutOff makes every call to Redis fail, until [Env.Reconnect]. Errors match
// [redislease.ErrUnavailable] or [fencedstore.ErrUnavailable]. As in any outage,
// leases last until their deadlines, and Acquire and a Writer keep trying for as
// long as their context allows.
func (e *Env) CutOff() { e.server.SetError("LOADING leasetest has cut Redis off") }

// Reconnect undoes CutOff. Redis has all that it had.
func (e *Env) Reconnect() {
	e.server.SetError("")
	e.mu.Lock()
	stranded := e.stranded
	e.stranded = nil
	e.mu.Unlock()
	e.free(stranded)
}
