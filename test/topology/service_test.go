package topology_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost"
	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

var quiet = slog.New(slog.DiscardHandler)

// service is one process of a user's program: a Redis client, leases and a store.
type service struct {
	t      *testing.T
	ctx    context.Context
	rdb    redis.UniversalClient
	opts   redislease.Options
	leases *redislease.Client
	store  *fencedstore.Redis
}

// newService gives the store the prefix and replicas of opts.
func newService(t *testing.T, rdb redis.UniversalClient, opts redislease.Options) *service {
	t.Helper()
	opts.Logger = quiet
	s := &service{t: t, ctx: bounded(t), rdb: rdb, opts: opts}
	s.leases = of(redislease.New(rdb, opts)).must(t)
	t.Cleanup(func() { _ = s.leases.Close() }) // its Redis may be gone
	s.store = of(fencedstore.NewRedis(rdb, fencedstore.Options{Prefix: opts.Prefix, Replicas: opts.Replicas, Logger: quiet})).must(t)
	return s
}

// pair returns two services, each with its own connections.
func (d deployment) pair(t *testing.T, how access, opts redislease.Options) (a, b *service) {
	t.Helper()
	return newService(t, d.connect(t, how), opts), newService(t, d.connect(t, how), opts)
}

// ownPrefix returns a prefix that no other test has, and the documented ACL allows.
func ownPrefix() string { return "fencepost:" + rand.Text()[:10] }

func (s *service) acquire(name string, opts ...redislease.Option) *redislease.Lease {
	s.t.Helper()
	return of(s.leases.Acquire(s.ctx, name, opts...)).must(s.t)
}

func (s *service) release(l *redislease.Lease) {
	s.t.Helper()
	must(s.t, l.Release(s.ctx))
}

func (s *service) inspect(name string) redislease.Status {
	s.t.Helper()
	return of(s.leases.Inspect(s.ctx, name)).must(s.t)
}

// join returns once s is in line for name, and granted waits for its turn.
func (s *service) join(name string, opts ...redislease.Option) (granted func() *redislease.Lease) {
	s.t.Helper()
	ahead := s.inspect(name).Waiters
	granted = async(s.t, func() (*redislease.Lease, error) { return s.leases.Acquire(s.ctx, name, opts...) })
	servertest.Eventually(s.t, "a place in line", func() bool { return s.inspect(name).Waiters > ahead })
	return granted
}

// wantHeld checks that l is live, that Redis agrees, and that s cannot have it.
func (s *service) wantHeld(l *redislease.Lease) {
	s.t.Helper()
	must(s.t, l.Err())
	var status redislease.Status
	var err error
	// After a failover, this client may not have found the new master yet.
	servertest.Eventually(s.t, "an answer", func() bool {
		status, err = s.leases.Inspect(s.ctx, l.Name())
		return !errors.Is(err, redislease.ErrUnavailable)
	})
	if err != nil || status.State != redislease.Held || status.Token != l.Token() {
		s.t.Fatalf("got %+v (%v), want it held with token %d", status, err, l.Token())
	}
	wantErr(s.t, "TryAcquire", of(s.leases.TryAcquire(s.ctx, l.Name())).err, redislease.ErrHeld)
}

// wantRefused checks that s cannot have a name, once it has found the master.
func (s *service) wantRefused(name string) {
	s.t.Helper()
	var err error
	servertest.Eventually(s.t, "an answer", func() bool {
		_, err = s.leases.TryAcquire(s.ctx, name)
		return !errors.Is(err, redislease.ErrUnavailable)
	})
	wantErr(s.t, "TryAcquire", err, redislease.ErrHeld)
}

func (s *service) open(h fencedstore.Holder) *fencedstore.Writer {
	s.t.Helper()
	return of(fencedstore.Open(s.ctx, s.store, h)).must(s.t)
}

func (s *service) save(w *fencedstore.Writer, data string) {
	s.t.Helper()
	must(s.t, of(w.Save(s.ctx, []byte(data))).err)
}

// put is a bare write, whatever the version.
func (s *service) put(name string, token int64, data string) error {
	w := fencedstore.Write{Name: name, Token: token, Expect: fencedstore.AnyVersion, Data: []byte(data)}
	return of(s.store.Put(s.ctx, w)).err
}

func (s *service) wantData(name, want string) {
	s.t.Helper()
	if c := of(s.store.Get(s.ctx, name)).must(s.t); string(c.Data) != want {
		s.t.Fatalf("%q holds %q, want %q", name, c.Data, want)
	}
}

func wantAbove(t *testing.T, later, earlier *redislease.Lease) {
	t.Helper()
	if later.Token() <= earlier.Token() {
		t.Fatalf("token %d came after %d", later.Token(), earlier.Token())
	}
}

// contest is services that take turns to add one to a checkpoint, and check
// that they never overlap and that tokens grow.
type contest struct {
	name    string
	holder  atomic.Pointer[redislease.Lease]
	rounds  atomic.Int64
	stopped atomic.Bool
}

// contend starts workers on each service. finish stops them, and checks
// that no increment was lost or made twice.
func contend(t *testing.T, name string, services ...*service) (c *contest, finish func()) {
	c = &contest{name: name}
	var wg sync.WaitGroup
	for _, s := range services {
		wg.Go(func() { c.work(s, c.byDo) })
		wg.Go(func() { c.work(s, c.byUpdate) })
		if s.opts.Cohort > 0 { // so that one Update can open for another
			wg.Go(func() { c.work(s, c.byUpdate) })
		}
	}
	stop := func() { c.stopped.Store(true); wg.Wait() }
	t.Cleanup(stop)
	return c, func() {
		t.Helper()
		stop()
		services[0].wantData(name, strconv.FormatInt(c.rounds.Load(), 10))
	}
}

func (c *contest) work(s *service, round func(*service) error) {
	for !c.stopped.Load() {
		if err := round(s); err != nil {
			s.t.Error(err)
			c.stopped.Store(true)
		} else {
			c.rounds.Add(1)
		}
	}
}

func (c *contest) increment(ctx context.Context, last fencedstore.Checkpoint) ([]byte, error) {
	l, _ := redislease.FromContext(ctx, c.name)
	if earlier := c.holder.Swap(l); earlier != nil && (earlier.Err() == nil || earlier.Token() >= l.Token()) {
		return nil, fmt.Errorf("token %d was granted after %d, whose error is %v", l.Token(), earlier.Token(), earlier.Err()) //nolint:errorlint // it may be nil
	}
	count, _ := strconv.ParseInt(string(last.Data), 10, 64) // 0 at first
	return strconv.AppendInt(nil, count+1, 10), nil
}

func (c *contest) byUpdate(s *service) error {
	return of(fencepost.Update(s.ctx, s.leases, s.store, c.name, c.increment)).err
}

func (c *contest) byDo(s *service) error {
	return s.leases.Do(s.ctx, c.name, func(ctx context.Context, l *redislease.Lease) error {
		w, err := fencedstore.Open(ctx, s.store, l)
		if err != nil {
			return err
		}
		next, err := c.increment(ctx, w.Last())
		if err != nil {
			return err
		}
		return of(w.Save(ctx, next)).err
	})
}

// advance waits for some more rounds.
func (c *contest) advance(t *testing.T, rounds int64) {
	t.Helper()
	goal := c.rounds.Load() + rounds
	servertest.Eventually(t, "more rounds", func() bool { return c.rounds.Load() >= goal || c.stopped.Load() })
	if c.stopped.Load() {
		t.FailNow()
	}
}
