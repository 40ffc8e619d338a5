package redislease_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/internal/testbed/relay"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

func TestMain(m *testing.M) {
	if addr := os.Getenv(holderVariable); addr != "" {
		holdForEver(addr)
	}
	servertest.Main(m)
}

type options = redislease.Options

// rig is one server, and what tests do with it.
type rig struct {
	*testing.T
	server *servers.Server
	rdb    *redis.Client // straight to the server
}

func newRig(t *testing.T, s *servers.Server) *rig {
	return &rig{T: t, server: s, rdb: servertest.Client(t, s)}
}

// onEach runs a test on miniredis, on a real server, and there as a user who may not use channels.
func onEach(t *testing.T, test func(*rig)) {
	withPubSub(t, test)
	t.Run("no pubsub", func(t *testing.T) {
		r := onReal(t)
		r.must(r.rdb.Do(t.Context(), "acl", "setuser", "default", "resetchannels").Err())
		test(r)
	})
}

// withPubSub is onEach, for a test of messages.
func withPubSub(t *testing.T, test func(*rig)) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, s *servers.Server) {
		t.Parallel()
		test(newRig(t, s))
	})
}

func onReal(t *testing.T, args ...string) *rig {
	t.Parallel()
	return newRig(t, servertest.Real(t, args...))
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// is fails the test unless err matches every target.
func (r *rig) is(err error, targets ...error) {
	r.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			r.Fatalf("got error %v, want %v", err, target)
		}
	}
}

func (r *rig) mentions(err error, text string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		r.Fatalf("got error %v, want one that mentions %q", err, text)
	}
}

func (r *rig) client(opts options, edits ...func(*redis.Options)) *redislease.Client {
	r.Helper()
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	c, err := redislease.New(servertest.Client(r, r.server, edits...), opts)
	r.must(err)
	r.Cleanup(func() { _ = c.Close() })
	return c
}

// relayed returns a client behind a relay, with the script already loaded.
func (r *rig) relayed(opts options, edits ...func(*redis.Options)) (*redislease.Client, *relay.Relay) {
	r.Helper()
	via := servertest.Relay(r, r.server)
	c := r.client(opts, append(edits, servertest.Via(via))...)
	r.Cleanup(via.Heal)
	r.status(c, "warm-up")
	return c, via
}

// op matches a script that carries the named operation.
func op(name string) relay.Match { return servertest.Operation("lease/" + name) }

func key(name string) string { return keys.New(keys.DefaultPrefix, "lease").Key(name) }

func (r *rig) take(c *redislease.Client, name string, opts ...redislease.Option) *redislease.Lease {
	r.Helper()
	lease, err := c.TryAcquire(r.Context(), name, opts...)
	r.must(err)
	return lease
}

func (r *rig) release(lease *redislease.Lease) {
	r.Helper()
	r.must(lease.Release(r.Context()))
}

func (r *rig) status(c *redislease.Client, name string) redislease.Status {
	r.Helper()
	status, err := c.Inspect(r.Context(), name)
	r.must(err)
	return status
}

func (r *rig) awaitState(c *redislease.Client, name string, want redislease.State) {
	r.Helper()
	servertest.Eventually(r, name+" is "+want.String(), func() bool { return r.status(c, name).State == want })
}

func (r *rig) awaitWaiters(c *redislease.Client, name string, want int) {
	r.Helper()
	servertest.Eventually(r, "the line has its length", func() bool { return r.status(c, name).Waiters == want })
}

// awaitListening waits until Redis has seen the subscriptions of n places.
func (r *rig) awaitListening(name string, n int) {
	r.Helper()
	servertest.Eventually(r, "places are listening", func() bool {
		listening := 0
		for field, value := range r.rdb.HGetAll(r.Context(), key(name)).Val() {
			if field[0] == '@' && strings.HasSuffix(value, " 1") {
				listening++
			}
		}
		return listening == n
	})
}

// awaitSubscribers waits until n clients have a subscription.
func (r *rig) awaitSubscribers(n int64) {
	r.Helper()
	all := keys.Channel(keys.DefaultPrefix, "revoked")
	servertest.Eventually(r, "Redis counts the subscribers", func() bool { return r.rdb.PubSubNumSub(r.Context(), all).Val()[all] == n })
}

// lostFor waits for a lease's context to end, and checks why it did.
func (r *rig) lostFor(lease *redislease.Lease, want redislease.LossReason) {
	r.Helper()
	servertest.Receive(r, "the lease ends", lease.Context().Done())
	lost, ok := errors.AsType[*redislease.LostError](context.Cause(lease.Context()))
	if !ok || lost.Reason != want || !errors.Is(lease.Err(), lost) {
		r.Fatalf("cause %v and Err %v, want a loss: %v", context.Cause(lease.Context()), lease.Err(), want)
	}
}

type outcome struct {
	lease *redislease.Lease
	err   error
	at    time.Time
}

func acquireAsync(ctx context.Context, c *redislease.Client, name string, opts ...redislease.Option) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		lease, err := c.Acquire(ctx, name, opts...)
		done <- outcome{lease, err, time.Now()}
	}()
	return done
}

func (r *rig) granted(waiting <-chan outcome) outcome {
	r.Helper()
	o := servertest.Receive(r, "a grant", waiting)
	r.must(o.err)
	return o
}

// journal records events.
type journal struct {
	mu     sync.Mutex
	events []redislease.Event
}

func (j *journal) add(e redislease.Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.events = append(j.events, e)
}

func (j *journal) of(kind redislease.EventKind) []redislease.Event {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(j.events), func(e redislease.Event) bool { return e.Kind != kind })
}

func (r *rig) awaitEvents(j *journal, kind redislease.EventKind, n int) []redislease.Event {
	r.Helper()
	servertest.Eventually(r, "events: "+kind.String(), func() bool { return len(j.of(kind)) >= n })
	return j.of(kind)
}
