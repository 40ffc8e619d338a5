package fleet_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"log/slog"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

func TestMain(m *testing.M) {
	if addr := os.Getenv(childVariable); addr != "" {
		childMain(addr)
		return
	}
	// The tests mostly wait, so more run at once than there are processors.
	_ = flag.Set("test.parallel", "4")
	servertest.Main(m)
}

const (
	// never is longer than any test waits, so a test that passes did not rely on it.
	never     = time.Hour
	shortTTL  = time.Second
	delay     = 300 * time.Millisecond
	fleetName = "test"
)

var (
	quiet   = slog.New(slog.DiscardHandler)
	errBoom = errors.New("boom")
)

// world is one fleet on one Redis, seen by a program that is not a worker.
type world struct {
	testing.TB
	*fleet.Fleet
	rdb    redis.UniversalClient
	prefix string
	poll   time.Duration // for workers that cannot subscribe
}

func newWorld(t testing.TB, rdb redis.UniversalClient) *world {
	w := &world{TB: t, rdb: rdb, prefix: t.Name()}
	var err error
	w.Fleet, err = fleet.New(rdb, nil, fleetName, fleet.Options{Prefix: w.prefix, Logger: quiet})
	w.must(err)
	return w
}

// Name settles which of the two embedded methods is meant.
func (w *world) Name() string { return w.TB.Name() }

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) add(names ...string) {
	w.Helper()
	w.must(w.Add(w.Context(), names...))
}

func (w *world) entry(name string) fleet.Entry {
	w.Helper()
	entry, err := w.Inspect(w.Context(), name)
	w.must(err)
	return entry
}

func (w *world) wantEntry(name string, state fleet.State, attempts int) fleet.Entry {
	w.Helper()
	entry := w.entry(name)
	if entry.State != state || entry.Attempts != attempts {
		w.Fatalf("got %+v, want it %v with %d attempts used", entry, state, attempts)
	}
	return entry
}

func (w *world) awaitEmpty() {
	w.Helper()
	servertest.Eventually(w, "an empty set", func() bool {
		stats, err := w.Stats(w.Context())
		return err == nil && stats == fleet.Stats{}
	})
}

func (w *world) wantStats(want fleet.Stats) {
	w.Helper()
	got, err := w.Stats(w.Context())
	if w.must(err); want.Waiting > 0 {
		got.Lag = 0
	}
	if got != want {
		w.Fatalf("got %+v, want %+v", got, want)
	}
}

// told is for a worker that must hear of its names: by push alone, where there is Pub/Sub.
func (w *world) told() redislease.Options {
	if w.poll > 0 {
		return redislease.Options{TTL: 4 * shortTTL}
	}
	return redislease.Options{}
}

func (w *world) leases(rdb redis.UniversalClient, opts redislease.Options) *redislease.Client {
	w.Helper()
	opts.Prefix, opts.Logger, opts.TTL = w.prefix, quiet, cmp.Or(opts.TTL, never)
	client, err := redislease.New(rdb, opts)
	w.must(err)
	w.Cleanup(func() { _ = client.Close() })
	return client
}

// crash leaves names as a worker does that dies while it runs them. It returns
// a time before which the first of them must not be granted again.
func (w *world) crash(delay time.Duration, names ...string) time.Time {
	w.Helper()
	client := w.leases(w.rdb, redislease.Options{TTL: shortTTL, TakeoverDelay: delay})
	notBefore := time.Now().Add(shortTTL + max(delay, 0))
	for _, name := range names {
		lease, err := client.Acquire(w.Context(), name, redislease.WithManualRenewal())
		w.must(err)
		w.must(w.StartAndDie(w.Context(), lease))
	}
	return notBefore
}

// call is one call of a handler, which does what the test tells it to.
type call struct {
	ctx   context.Context
	lease *redislease.Lease
	at    time.Time
	do    chan func() error
}

func (c call) end(err error) { c.do <- func() error { return err } }

// setup describes a worker. By default nothing is left to a poll or a timeout.
type setup struct {
	fleet.Options
	lease   redislease.Options
	rdb     redis.UniversalClient
	handler fleet.Handler // by default, each call goes to worker.calls
}

type worker struct {
	t        testing.TB
	leases   *redislease.Client
	calls    chan call
	events   chan fleet.Event
	shutDown context.CancelFunc
	result   func() error // waits for Run
}

func (w *world) start(s setup) *worker {
	w.Helper()
	if s.rdb == nil {
		s.rdb = w.rdb
	}
	k := &worker{t: w.TB, leases: w.leases(s.rdb, s.lease), calls: make(chan call, 1000), events: make(chan fleet.Event, 10000)}
	s.Prefix, s.Logger = w.prefix, cmp.Or(s.Logger, quiet)
	s.PollEvery, s.Backoff = cmp.Or(s.PollEvery, w.poll, never), cmp.Or(s.Backoff, time.Millisecond)
	if s.OnEvent == nil {
		s.OnEvent = func(e fleet.Event) {
			if e.Kind != fleet.ServerChanged { // which comes when it will
				k.events <- e
			}
		}
	}
	f, err := fleet.New(s.rdb, k.leases, fleetName, s.Options)
	w.must(err)

	over := make(chan struct{})
	if s.handler == nil {
		s.handler = func(ctx context.Context, lease *redislease.Lease) error {
			c := call{ctx, lease, time.Now(), make(chan func() error, 1)}
			k.calls <- c
			select {
			case do := <-c.do:
				return do()
			case <-over:
				return errors.New("the test is over")
			}
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- f.Run(ctx, s.handler) }()
	k.shutDown = cancel
	k.result = sync.OnceValue(func() error { return servertest.Receive(w, "the end of Run", done) })
	w.Cleanup(func() {
		cancel()
		close(over)
		_ = k.result()
	})
	return k
}

func (k *worker) call() call {
	k.t.Helper()
	return servertest.Receive(k.t, "a call of the handler", k.calls)
}

// expect returns the next event, which must be the last of kinds, after the others.
func (k *worker) expect(kinds ...fleet.EventKind) (e fleet.Event) {
	k.t.Helper()
	for _, kind := range kinds {
		if e = servertest.Receive(k.t, "the event "+kind.String(), k.events); e.Kind != kind {
			k.t.Fatalf("got %+v, want the event %q", e, kind)
		}
	}
	return e
}

func (k *worker) wantNoCall() {
	k.t.Helper()
	select {
	case c := <-k.calls:
		k.t.Fatalf("the handler was called for %q", c.lease.Name())
	default:
	}
}

func succeed(context.Context, *redislease.Lease) error { return nil }
