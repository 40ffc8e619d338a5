package metrics_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/metrics"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

func TestFleetMetricsFollowAWorker(t *testing.T) {
	server := servertest.Mini(t)
	rdb := servertest.Client(t, server)
	counts := metrics.NewFleetCollector("f")
	f, err := fleet.New(rdb, leaseClient(t, rdb, redislease.Options{}), "f", fleet.Options{
		Concurrency: 1, MaxAttempts: 1, Logger: quiet, OnEvent: counts.OnEvent,
	})
	if err != nil {
		t.Fatal(err)
	}
	if err := f.Add(t.Context(), "1 good", "2 good", "3 bad", "4 slow", "5", "6"); err != nil {
		t.Fatal(err)
	}
	ctx, shutDown := context.WithCancel(t.Context())
	slow, done := make(chan struct{}), make(chan error, 1)
	go func() {
		done <- f.Run(ctx, func(ctx context.Context, lease *redislease.Lease) error {
			switch lease.Name() {
			case "3 bad":
				return errors.New("bad")
			case "4 slow":
				close(slow)
				<-ctx.Done()
			}
			return ctx.Err()
		})
	}()
	servertest.Receive(t, "the slow name", slow)

	observer := metrics.NewFleetObserver(f)
	expect(t, await(t, observer, `fleet_lag_seconds{fleet="f"}`), series{
		`fleet_up{fleet="f"}`: 1, `fleet_backlog{fleet="f"}`: 2, `fleet_running{fleet="f"}`: 1, `fleet_parked{fleet="f"}`: 1,
	})
	shutDown()
	if err := servertest.Receive(t, "the end of Run", done); err != nil {
		t.Fatal(err)
	}
	expect(t, await(t, counts, `fleet_runs_total{fleet="f",outcome="interrupted"}`), series{
		`fleet_runs_total{fleet="f",outcome="finished"}`: 2, `fleet_runs_total{fleet="f",outcome="failed"}`: 1,
		`fleet_runs_total{fleet="f",outcome="superseded"}`: 0, `fleet_parks_total{fleet="f"}`: 1, `fleet_takeovers_total{fleet="f"}`: 0,
	})

	for kind, want := range []series{{`fleet_slowed_down{fleet="f"}`: 1}, {`fleet_slowed_down{fleet="f"}`: 0}, {`fleet_data_losses_total{fleet="f"}`: 1}} {
		counts.OnEvent(fleet.Event{Kind: []fleet.EventKind{fleet.SlowedDown, fleet.Recovered, fleet.DataLost}[kind]})
		expect(t, scrape(t, counts), want)
	}
	counts.OnEvent(fleet.Event{Kind: fleet.ServerChanged, Change: "replica_left_out"})
	expect(t, scrape(t, counts), series{`fleet_redis_changes_total{change="replica_left_out",fleet="f"}`: 1, `fleet_redis_changes_total{change="replaced",fleet="f"}`: 0})

	server.Stop()
	expect(t, scrape(t, observer), series{`fleet_up{fleet="f"}`: 0, `fleet_backlog{fleet="f"}`: absent, `fleet_parked{fleet="f"}`: absent})
}

func TestSleepersAreNoBacklog(t *testing.T) {
	f, err := fleet.New(servertest.Client(t, servertest.Mini(t)), nil, "f", fleet.Options{})
	if err == nil {
		err = f.AddAfter(t.Context(), time.Hour, "a", "b")
	}
	if err != nil {
		t.Fatal(err)
	}
	expect(t, scrape(t, metrics.NewFleetObserver(f)), series{
		`fleet_sleeping{fleet="f"}`: 2, `fleet_backlog{fleet="f"}`: 0, `fleet_lag_seconds{fleet="f"}`: 0,
	})
}

func TestFleetTakeoverIsCountedOnce(t *testing.T) {
	counts := metrics.NewFleetCollector("f")
	counts.OnEvent(fleet.Event{Kind: fleet.Started, Takeover: true})
	counts.OnEvent(fleet.Event{Kind: fleet.Finished, Takeover: true})
	counts.OnEvent(fleet.Event{Kind: fleet.Slept, Takeover: true})
	counts.OnEvent(fleet.Event{Kind: fleet.Cancelled, Takeover: true})
	expect(t, scrape(t, counts), series{
		`fleet_takeovers_total{fleet="f"}`:            1,
		`fleet_runs_total{fleet="f",outcome="slept"}`: 1, `fleet_runs_total{fleet="f",outcome="cancelled"}`: 1,
	})
}

func TestFleetsOfAnyNameShareARegistry(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	for _, name := range []string{"a", "b\"\n", "\xff", "\xfe"} {
		if err := registry.Register(metrics.NewFleetCollector(name)); err != nil {
			t.Errorf("%q: %v", name, err)
		}
	}
	if _, err := registry.Gather(); err != nil {
		t.Error(err)
	}
}

func ExampleNewFleetCollector() {
	rdb := redis.NewClient(&redis.Options{Addr: "cache.internal:6379"})
	leases, err := redislease.New(rdb, redislease.Options{})
	if err != nil {
		panic(err)
	}
	defer leases.Close()

	counts := metrics.NewFleetCollector("threads")
	threads, err := fleet.New(rdb, leases, "threads", fleet.Options{OnEvent: counts.OnEvent})
	if err != nil {
		panic(err)
	}
	prometheus.MustRegister(counts, metrics.NewFleetObserver(threads))
}

func TestNilAndHugeArgumentsAreRefused(t *testing.T) {
	rdb, huge := servertest.Client(t, servertest.Mini(t)), strings.Repeat("n", 1<<20)
	observe := func(rdb redis.UniversalClient, opts metrics.ObserverOptions) error {
		_, err := metrics.NewObserver(rdb, opts)
		return err
	}
	for what, err := range map[string]error{
		"a nil fleet":        prometheus.NewRegistry().Register(metrics.NewFleetObserver(nil)),
		"a huge fleet name":  prometheus.NewRegistry().Register(metrics.NewFleetCollector(huge)),
		"a nil client":       observe(nil, metrics.ObserverOptions{}),
		"a typed nil client": observe((*redis.ClusterClient)(nil), metrics.ObserverOptions{}),
		"a huge prefix":      observe(rdb, metrics.ObserverOptions{Prefix: huge}),
		"a huge name prefix": observe(rdb, metrics.ObserverOptions{NamePrefix: huge}),
	} {
		if !errors.Is(err, redislease.ErrInvalid) || len(err.Error()) > 1000 {
			t.Errorf("%s: got %.200v, want a short ErrInvalid", what, err)
		}
	}
}
