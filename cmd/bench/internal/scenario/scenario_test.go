package scenario

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

func TestMain(m *testing.M) { servertest.Main(m) }

const brief = 200 * time.Millisecond

// on gives each new client the next of the servers, so that two of them act as a split brain.
func on(all ...*servers.Server) Env {
	var dials atomic.Int64
	silent := slog.New(slog.DiscardHandler)
	return Env{
		Dial: func() (redis.UniversalClient, error) {
			return redis.NewClient(all[int(dials.Add(1)-1)%len(all)].Options()), nil
		},
		Lease: redislease.Options{Logger: silent},
		Store: fencedstore.Options{Prefix: "fencepost", Logger: silent},
	}
}

func settled(t *testing.T, name string, opts Options) Scenario {
	t.Helper()
	if opts.Duration == 0 {
		opts.Duration = brief
	}
	plan, err := Plan(name, opts, 0)
	if err != nil {
		t.Fatal(err)
	}
	return plan[0]
}

func play(t *testing.T, name string, opts Options, env Env) Result {
	t.Helper()
	return settled(t, name, opts).Run(t.Context(), env, new(Progress))
}

func wantClean(t *testing.T, res Result) {
	t.Helper()
	if res.Violations != 0 || res.Errors != 0 || res.Grants == 0 {
		t.Fatalf("%s was not clean: %+v", res.Scenario, res)
	}
}

func TestEachScenarioHoldsAndMeasuresItsOwnThing(t *testing.T) {
	measured := map[string]func(Result) bool{
		"solo":    func(r Result) bool { return r.Workers == 1 && r.Wait != nil && r.Saves == 0 },
		"spread":  func(r Result) bool { return r.Names == 5 && r.Grants >= 5 && r.Fairness > 0 },
		"contend": func(r Result) bool { return r.Names == 2 && r.Saves == r.Grants && r.Wait != nil },
		"update":  func(r Result) bool { return r.Names == 2 && r.Saves == r.Grants && r.Wait != nil && r.Save != nil },
		"readers": func(r Result) bool { return r.Names == 2 && r.Grants >= 5 && r.Saves == 0 },
		"permits": func(r Result) bool { return r.Permits == 8 && r.Grants >= 5 && r.Wait != nil },
		"zombie":  func(r Result) bool { return r.StaleTried > 0 },
		"store":   func(r Result) bool { return r.Saves >= 5 && r.Save != nil && r.PayloadBytes == 100 },
		"renew": func(r Result) bool {
			half := r.Renewing
			if half.Renewals == 0 { // on a slow machine they may all fall in the other
				half = r.DuringSaves
			}
			return r.Names == 5 && r.Saves > 0 && half.Renew != nil && half.LeastLeftMS > 0 && half.LeastLeftMS < half.TTLMS
		},
	}
	for _, name := range Names() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servertest.Each(t, func(t *testing.T, s *servers.Server) {
				res := play(t, name, Options{Workers: 5, Clients: 2, Names: 2, Payload: 100}, on(s))
				wantClean(t, res)
				if !measured[name](res) {
					t.Errorf("unexpected result: %+v", res)
				}
			})
		})
	}
}

func TestL6SixtyFourWaitersOnOneNameShareItEvenly(t *testing.T) {
	res := play(t, "contend", Options{Duration: 2 * time.Second}, on(servertest.Real(t)))
	wantClean(t, res)
	if res.Workers != 64 || res.Names != 1 || res.Fairness < 0.99 {
		t.Errorf("Jain's index is %v over %v", res.Fairness, res.GrantsByWorker)
	}
	if res.Unfinished == 0 && res.Grants%64 != 0 {
		t.Errorf("%d grants are not a whole number of laps", res.Grants)
	}
}

func TestUnfencedWritesLetZombiesThrough(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, s *servers.Server) {
		res := play(t, "zombie", Options{Unfenced: true}, on(s))
		if res.StaleTried == 0 || res.StaleAccepted != res.StaleTried || res.LostIncrements != res.StaleTried || res.Errors != 0 {
			t.Errorf("every stale write should be accepted, and lose an increment: %+v", res)
		}
	})
}

func TestASplitBrainFailsEveryCheckOfContendAndUpdate(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"contend", "update"} {
		env := on(servertest.Mini(t), servertest.Mini(t))
		env.Lease.Tokens = redislease.TokensCounter
		res := play(t, name, Options{Workers: 4, Clients: 2, Names: 1, Hold: new(100 * time.Millisecond), Duration: time.Second}, env)
		if res.Overlaps == 0 || res.TokensNotGrown == 0 || res.LostIncrements == 0 {
			t.Errorf("a check of %s missed it: %+v", name, res.Findings)
		}
	}
}

func TestASplitBrainExceedsTheLimitOfReadersAndPermits(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"readers", "permits"} {
		opts := Options{Workers: 6, Clients: 2, Permits: 2, Hold: new(100 * time.Millisecond), Duration: time.Second}
		if res := play(t, name, opts, on(servertest.Mini(t), servertest.Mini(t))); res.Overlaps == 0 {
			t.Errorf("%s missed it: %+v", name, res.Findings)
		}
	}
}

func TestASuccessorWhoDoesNotWaitOutTheZombieIsAnOverlap(t *testing.T) {
	t.Parallel()
	if res := play(t, "zombie", Options{Duration: time.Second}, on(servertest.Mini(t), servertest.Mini(t))); res.Overlaps == 0 {
		t.Errorf("the check missed it: %+v", res)
	}
}

// faultyStore has another Put.
type faultyStore struct {
	fencedstore.Store
	put func(context.Context, fencedstore.Store, fencedstore.Write) (int64, error)
}

func (s faultyStore) Put(ctx context.Context, w fencedstore.Write) (int64, error) {
	return s.put(ctx, s.Store, w)
}

func TestFaultyStoresAreCaught(t *testing.T) {
	for name, c := range map[string]struct {
		scenario string
		put      func(context.Context, fencedstore.Store, fencedstore.Write) (int64, error)
		caught   func(Result) bool
	}{
		"acknowledges and forgets": {
			"store",
			func(context.Context, fencedstore.Store, fencedstore.Write) (int64, error) { return 1, nil },
			func(r Result) bool { return r.Saves > 0 && r.LostIncrements == r.Saves },
		},
		"refuses and yet writes": {
			"store",
			func(ctx context.Context, s fencedstore.Store, w fencedstore.Write) (int64, error) {
				_, err := s.Put(ctx, w)
				return 0, errors.Join(err, fencedstore.ErrConflict)
			},
			func(r Result) bool { return r.LostIncrements > 0 },
		},
		"takes any token for the newest": {
			"zombie",
			func(ctx context.Context, s fencedstore.Store, w fencedstore.Write) (int64, error) {
				last, _ := s.Get(ctx, w.Name)
				w.Token = last.Fence
				return s.Put(ctx, w)
			},
			func(r Result) bool { return r.StaleAccepted > 0 },
		},
		"fails": {
			"contend",
			func(context.Context, fencedstore.Store, fencedstore.Write) (int64, error) {
				return 0, errors.New("disk full")
			},
			func(r Result) bool { return r.Violations == 0 && strings.Contains(r.FirstError, "disk full") },
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := on(servertest.Mini(t))
			env.wrapStore = func(s fencedstore.Store) fencedstore.Store { return faultyStore{s, c.put} }
			if res := play(t, c.scenario, Options{Workers: 2}, env); !c.caught(res) {
				t.Errorf("not caught: %+v", res)
			}
		})
	}
}

// start runs a scenario in the background, and returns once it has made some progress.
func start(ctx context.Context, t *testing.T, s Scenario, env Env) <-chan Result {
	var progress Progress
	done := make(chan Result, 1)
	go func() { done <- s.Run(ctx, env, &progress) }()
	servertest.Eventually(t, "the first grants", func() bool { return progress.Grants.Load() >= int64(s.Names) })
	return done
}

func TestAnInterruptEndsEachScenarioCleanly(t *testing.T) {
	for _, name := range Names() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			s := settled(t, name, Options{Workers: 4, Duration: time.Hour, Hold: new(time.Hour), Payload: 8})
			done := start(ctx, t, s, on(servertest.Mini(t)))
			interrupt()
			res := servertest.Receive(t, "the result", done)
			wantClean(t, res)
			if name == "contend" && (res.Unfinished != 3 || res.Fairness != 0.25) {
				t.Errorf("three of four workers never had the name: %+v", res)
			}
		})
	}
}

func TestALeaseLostInRenewIsAnError(t *testing.T) {
	t.Parallel()
	server := servertest.Mini(t)
	done := start(t.Context(), t, settled(t, "renew", Options{Names: 4, Payload: 8}), on(server))
	server.Miniredis().FlushAll()
	if res := servertest.Receive(t, "the result", done); res.Errors < 4 {
		t.Errorf("four leases were lost: %+v", res)
	}
}
