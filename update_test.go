package fencepost_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost"
	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/relay"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/leasetest"
)

func TestMain(m *testing.M) { servertest.Main(m) }

var quiet = slog.New(slog.DiscardHandler)

// service is one process: leases and a store on one Redis client.
type service struct {
	*testing.T
	rdb    redis.UniversalClient
	leases *redislease.Client
	store  fencedstore.Store
}

func newService(t *testing.T, rdb redis.UniversalClient, opts redislease.Options) *service {
	opts.Logger = quiet
	s := &service{T: t, rdb: rdb}
	var err error
	s.leases, err = redislease.New(rdb, opts)
	s.must(err)
	t.Cleanup(func() { _ = s.leases.Close() })
	s.store, err = fencedstore.NewRedis(rdb, fencedstore.Options{Logger: quiet, Replicas: opts.Replicas, MaxSize: 1 << 20})
	s.must(err)
	return s
}

// relayed is a service behind a relay, which has loaded its scripts, and one beside it.
func relayed(t *testing.T, opts redislease.Options) (a, b *service, via *relay.Relay) {
	t.Parallel()
	server := servertest.Real(t)
	via = servertest.Relay(t, server)
	a = newService(t, servertest.Client(t, server, servertest.Via(via)), opts)
	a.add("warm-up")
	t.Cleanup(via.Heal)
	return a, newService(t, servertest.Client(t, server), opts), via
}

func (s *service) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *service) is(err error, targets ...error) {
	s.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			s.Fatalf("got error %v, want %v", err, target)
		}
	}
}

type change = func(context.Context, fencedstore.Checkpoint) ([]byte, error)

func increment(_ context.Context, last fencedstore.Checkpoint) ([]byte, error) {
	n, _ := strconv.Atoi(string(last.Data)) // 0 at first
	return []byte(strconv.Itoa(n + 1)), nil
}

func (s *service) update(name string, fn change, opts ...redislease.Option) (int64, error) {
	return fencepost.Update(s.Context(), s.leases, s.store, name, fn, opts...)
}

func (s *service) add(name string) int64 {
	s.Helper()
	version, err := s.update(name, increment)
	s.must(err)
	return version
}

// want checks a name's data, and that it is free.
func (s *service) want(name, data string) {
	s.Helper()
	if c, err := s.store.Get(s.Context(), name); string(c.Data) != data || err != nil && !errors.Is(err, fencedstore.ErrNotFound) {
		s.Fatalf("%q holds %.20q (%v), want %.20q", name, c.Data, err, data)
	}
	if status, err := s.leases.Inspect(s.Context(), name); status.State != redislease.Free {
		s.Fatalf("the name is %+v (%v)", status, err)
	}
}

func TestFreeNameTakesTwoRoundTrips(t *testing.T) {
	for _, opts := range []redislease.Options{{}, {Tokens: redislease.TokensCounter}, {Cohort: time.Second}} {
		t.Run(fmt.Sprint(opts.Tokens, opts.Cohort), func(t *testing.T) {
			a, _, via := relayed(t, opts)
			via.ResetCounts()
			for i := range int64(3) {
				if version := a.add("n"); version != i+1 {
					t.Fatalf("version %d", version)
				}
			}
			// A holder that is slow looks at its server once, as it subscribes.
			if trips, scripts := via.RoundTrips(), via.Commands()["EVALSHA"]; scripts != 6 || trips > 7 {
				t.Fatalf("three updates took %d scripts in %d round trips", scripts, trips)
			}
			a.want("n", "3")
		})
	}
}

func TestNoUpdateIsLostOrDoubled(t *testing.T) {
	type dial = func(*testing.T) redis.UniversalClient
	single := func(s *servers.Server, edits ...func(*redis.Options)) dial {
		return func(t *testing.T) redis.UniversalClient { return servertest.Client(t, s, edits...) }
	}
	replicated := func(t *testing.T) dial { master, _ := servertest.Replicated(t, 1); return single(master) }
	for name, c := range map[string]struct {
		start func(*testing.T) dial
		opts  redislease.Options
	}{
		"miniredis":   {start: func(t *testing.T) dial { return single(servertest.Mini(t)) }},
		"redis":       {start: func(t *testing.T) dial { return single(servertest.Real(t)) }},
		"counter":     {func(t *testing.T) dial { return single(servertest.Real(t)) }, redislease.Options{Tokens: redislease.TokensCounter}},
		"a replica":   {start: replicated},
		"Replicas: 1": {replicated, redislease.Options{Replicas: 1}},
		"a proxy that ignores tags": {start: func(t *testing.T) dial {
			proxy, shards := servertest.Sharded(t, relay.ShardedConfig{IgnoreTags: true}, 3)
			return single(shards[0], servertest.Via(proxy))
		}, opts: redislease.Options{TTL: 600 * time.Millisecond, TakeoverDelay: time.Minute}}, // it has no Pub/Sub, so heartbeats set the pace
		"cluster": {start: func(t *testing.T) dial {
			cluster := servertest.Cluster(t, servers.ClusterConfig{})
			return func(t *testing.T) redis.UniversalClient { return servertest.ClusterClient(t, cluster) }
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			connect := c.start(t)
			for _, c.opts.Cohort = range []time.Duration{0, 20 * time.Millisecond} {
				const workers, rounds = 8, 4
				services := []*service{newService(t, connect(t), c.opts), newService(t, connect(t), c.opts)}
				name := c.opts.Cohort.String()
				var wg sync.WaitGroup
				var versions sync.Map
				for i := range workers {
					wg.Go(func() {
						for range rounds {
							version, err := services[i%2].update(name, increment, redislease.WithLabel(strconv.Itoa(i%3)))
							if _, twice := versions.LoadOrStore(version, true); err != nil || twice {
								t.Errorf("version %d: %v", version, err)
							}
						}
					})
				}
				wg.Wait()
				servertest.Eventually(t, "every place is given back", func() bool {
					status, _ := services[0].leases.Inspect(t.Context(), name)
					return status.State == redislease.Free
				})
				services[0].want(name, strconv.Itoa(workers*rounds))
			}
		})
	}
}

func TestCohortsMemberTakesOneRoundTrip(t *testing.T) {
	const members = 10
	a, b, via := relayed(t, redislease.Options{Cohort: time.Second})
	holder, err := b.leases.Acquire(t.Context(), "n")
	b.must(err)
	var wg sync.WaitGroup
	for range members {
		wg.Go(func() { a.add("n") })
	}
	servertest.Eventually(t, "a full line", func() bool { s, _ := b.leases.Inspect(t.Context(), "n"); return s.Waiters == members })
	time.Sleep(100 * time.Millisecond) // for the answers to arrive
	counts := map[string]int{}
	for _, script := range []string{"store/fence", "store/put", "job/pass", "job/finish"} {
		is := servertest.Operation(script)
		via.Record(func(r relay.Request) bool {
			if is(r) && r.Command() == "EVALSHA" || is(r) && counts[script] == 0 {
				counts[script]++
			}
			return false
		})
	}
	b.must(holder.Release(t.Context()))
	wg.Wait()
	via.Close()
	if got := fmt.Sprint(counts); got != "map[job/finish:1 job/pass:9 store/fence:1]" {
		t.Fatalf("the turn took %v", got)
	}
	if c, _ := b.store.Get(t.Context(), "n"); string(c.Data) != "10" {
		t.Fatalf("the count is %q", c.Data)
	}
}

func TestErrorOrBadInputSavesNothingAndFreesTheName(t *testing.T) {
	a, _, _ := relayed(t, redislease.Options{})
	failure := errors.New("the model is down")
	returning := func(size int, err error) change {
		return func(context.Context, fencedstore.Checkpoint) ([]byte, error) { return make([]byte, size), err }
	}
	for _, c := range []struct {
		fn   change
		opts []redislease.Option
		want error
	}{
		{returning(1, failure), nil, failure},
		{returning(1<<20+1, nil), nil, fencedstore.ErrTooLarge},
		{nil, nil, redislease.ErrInvalid},
		{increment, []redislease.Option{nil}, redislease.ErrInvalid},
		{increment, []redislease.Option{redislease.WithShared()}, fencedstore.ErrInvalid},
		{increment, []redislease.Option{redislease.WithCohort(-1)}, redislease.ErrInvalid},
	} {
		_, err := a.update("n", c.fn, c.opts...)
		a.is(err, c.want)
		a.want("n", "")
	}
	_, noLeases := fencepost.Update(t.Context(), nil, a.store, "n", increment)
	_, noStore := fencepost.Update(t.Context(), a.leases, (*fencedstore.Redis)(nil), "n", increment)
	a.is(noLeases, redislease.ErrInvalid)
	a.is(noStore, fencedstore.ErrInvalid)
}

func TestLargeCheckpointIsReadApartFromItsGrant(t *testing.T) {
	a, _, _ := relayed(t, redislease.Options{})
	large := strings.Repeat("x", 500<<10)
	for range 2 {
		_, err := a.update("n", func(_ context.Context, last fencedstore.Checkpoint) ([]byte, error) {
			return append(last.Data, large...), nil
		})
		a.must(err)
	}
	a.want("n", large+large)
}

func TestS2HolderThatWasOvertakenSavesNothing(t *testing.T) {
	env := leasetest.New(t)
	s := &service{T: t, leases: env.Client, store: env.Store}
	s.add("n")
	var rival *redislease.Lease
	_, err := s.update("n", func(context.Context, fencedstore.Checkpoint) ([]byte, error) {
		rival = env.TakeOver("n")
		return []byte("stale"), nil
	})
	s.is(err, fencedstore.ErrFenced, redislease.ErrLost)
	s.must(rival.Release(t.Context()))
	s.want("n", "1")
}

func TestRefusedSaveLiftsTheNextTokenAboveTheFence(t *testing.T) {
	a, b, via := relayed(t, redislease.Options{Tokens: redislease.TokensCounter})
	via.ResetCounts()
	_, err := a.update("n", func(ctx context.Context, _ fencedstore.Checkpoint) ([]byte, error) {
		_, err := b.store.Fence(ctx, "n", 500)
		return nil, err
	})
	if a.is(err, fencedstore.ErrFenced); via.Commands()["EVALSHA"] != 2 {
		t.Fatalf("it sent %v", via.Commands())
	}
	a.add("n")
}

func TestS5LostReplyIsSettledByRepeatingTheScript(t *testing.T) {
	for others, want := range map[int]error{0: nil, 3: nil, 70: fencedstore.ErrUnknownOutcome} {
		t.Run(fmt.Sprint(others, " later writes"), func(t *testing.T) {
			a, b, via := relayed(t, redislease.Options{})
			lost := via.HoldReply(servertest.Operation("job/finish"))
			done := make(chan error, 1)
			go func() {
				_, err := a.update("n", increment)
				done <- err
			}()
			servertest.Receive(t, "the save", lost.Caught())
			for range others {
				b.add("n")
			}
			via.Cut()
			err := servertest.Receive(t, "the outcome", done)
			if a.is(err, want); errors.Is(err, fencedstore.ErrFenced) {
				t.Fatalf("an open outcome passes for a refusal: %v", err)
			}
			b.want("n", strconv.Itoa(others+1))
		})
	}
}

func (s *service) setMaxmemory(bytes string) {
	s.must(s.rdb.ConfigSet(s.Context(), "maxmemory", bytes).Err())
}

// updateAtMaxmemory starts an update of "n", and returns once a full Redis has refused its save.
func updateAtMaxmemory(a, b *service, via *relay.Relay) <-chan error {
	refused := via.Record(servertest.Operation("job/finish"))
	done := make(chan error, 1)
	go func() {
		_, err := a.update("n", func(ctx context.Context, last fencedstore.Checkpoint) ([]byte, error) {
			b.setMaxmemory("1")
			return increment(ctx, last)
		})
		done <- err
	}()
	servertest.Receive(a.T, "a save at maxmemory", refused.Answered())
	return done
}

func TestNameIsReleasedOnlyAfterTheStoresVerdict(t *testing.T) {
	a, b, via := relayed(t, redislease.Options{})
	done := updateAtMaxmemory(a, b, via)
	if status, _ := b.leases.Inspect(t.Context(), "n"); status.State != redislease.Held {
		t.Fatalf("with no verdict, the name is %+v", status)
	}
	b.setMaxmemory("0")
	a.must(servertest.Receive(t, "the outcome", done))
	b.want("n", "1")
}

func TestL3ContextEndsBeforeTheScriptThatReleases(t *testing.T) {
	a, _, via := relayed(t, redislease.Options{})
	held, work := via.HoldRequest(servertest.Operation("job/finish")), make(chan context.Context, 1)
	go func() {
		defer held.Release()
		<-held.Caught()
		if (<-work).Err() == nil {
			t.Error("the function's context is live while its release is on the way")
		}
	}()
	_, err := a.update("n", func(ctx context.Context, _ fencedstore.Checkpoint) ([]byte, error) {
		work <- ctx
		return nil, nil
	})
	a.must(err)
}

func TestUpdateThatReentersLeavesTheLeaseHeld(t *testing.T) {
	a, _, _ := relayed(t, redislease.Options{})
	a.must(a.leases.Do(t.Context(), "n", func(ctx context.Context, lease *redislease.Lease) error {
		_, err := fencepost.Update(ctx, a.leases, a.store, "n", increment, redislease.WithReentry())
		return errors.Join(err, lease.Renew(ctx))
	}))
	a.want("n", "1")
}

// counting is a user's own store, which must see every call.
type counting struct {
	*fencedstore.Redis
	puts int
}

func (c *counting) Put(ctx context.Context, w fencedstore.Write) (int64, error) {
	c.puts++
	return c.Redis.Put(ctx, w)
}

func TestUpdateWorksOnAnyOtherStore(t *testing.T) {
	a, _, _ := relayed(t, redislease.Options{})
	wrapped := &counting{Redis: a.store.(*fencedstore.Redis)}
	for name, store := range map[string]fencedstore.Store{
		"wrapped": wrapped, "elsewhere": newService(t, servertest.Client(t, servertest.Real(t)), redislease.Options{}).store,
	} {
		a.store = store
		a.add(name)
		a.add(name)
		a.want(name, "2")
	}
	if _, err := wrapped.Get(t.Context(), "elsewhere"); wrapped.puts != 2 || !errors.Is(err, fencedstore.ErrNotFound) {
		t.Fatalf("the wrapper saw %d saves, and the leases' Redis has the other store's name: %v", wrapped.puts, err)
	}
}

func TestEventsAndTracesAreThoseOfDoOpenAndSave(t *testing.T) {
	var ops []string
	env := leasetest.New(t, func(o *redislease.Options) {
		o.Trace = func(_ context.Context, op, _ string) func(int64, error) {
			return func(_ int64, err error) { ops = append(ops, fmt.Sprint(op, " ", err)) }
		}
	})
	(&service{T: t, leases: env.Client, store: env.Store}).add("n")
	if got := strings.Join(ops, ", "); got != "acquire <nil>, fence <nil>, save <nil>, release <nil>" {
		t.Fatal(got)
	}
}

func TestSaveThatNeverRanStopsWithItsLease(t *testing.T) {
	for _, how := range []string{"revoked", "closed", "expired"} {
		t.Run(how, func(t *testing.T) {
			a, b, via := relayed(t, redislease.Options{TTL: time.Second})
			done := updateAtMaxmemory(a, b, via)
			s, _ := b.leases.Inspect(t.Context(), "n")
			switch how {
			case "revoked":
				b.must(b.leases.Revoke(t.Context(), "n", s.Token))
			case "closed":
				a.must(a.leases.Close())
			case "expired":
				via.Refuse()
			}
			time.Sleep(1200 * time.Millisecond) // past the TTL
			via.Refuse()
			b.setMaxmemory("0")
			_, err := b.leases.Acquire(t.Context(), "n")
			b.must(err)
			err = servertest.Receive(t, "the outcome", done) // at once, and not after the Writer's 30 s
			a.is(err, redislease.ErrLost)
			via.Resume()
			if c, _ := b.store.Get(t.Context(), "n"); c.Exists {
				t.Fatalf("saved after the lease was %s; Update: %v", how, err)
			}
		})
	}
}

func TestL6NoMemberStartsAfterTheTurn(t *testing.T) {
	a, b, via := relayed(t, redislease.Options{Cohort: time.Second})
	holder, err := b.leases.Acquire(t.Context(), "n")
	b.must(err)
	order := make(chan string, 3)
	for i, s := range []*service{a, b, a} {
		go func() {
			_, _ = s.update("n", func(ctx context.Context, last fencedstore.Checkpoint) ([]byte, error) {
				order <- []string{"a1", "b", "a2"}[i]
				return increment(ctx, last)
			})
		}()
		servertest.Eventually(t, "a place", func() bool { s, _ := b.leases.Inspect(t.Context(), "n"); return s.Waiters == i+1 })
	}
	time.Sleep(100 * time.Millisecond)
	slow := via.HoldReply(servertest.Operation("job/pass"))
	b.must(holder.Release(t.Context()))
	servertest.Receive(t, "the save", slow.Caught())
	time.Sleep(time.Second)
	slow.Release()
	if got := <-order + <-order + <-order; got != "a1ba2" {
		t.Fatal(got)
	}
}
