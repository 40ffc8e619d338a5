package metrics_test

import (
	"context"
	"fmt"
	"log"
	"net/http"

	"github.com/alicebob/miniredis/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/metrics"
	"github.com/fencepost/fencepost/redislease"
)

func ExampleCollector() {
	rdb := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	defer rdb.Close()

	collector := metrics.NewCollector()
	prometheus.MustRegister(collector)
	http.Handle("/metrics", promhttp.Handler())

	leases, err := redislease.New(rdb, redislease.Options{OnEvent: collector.OnLeaseEvent})
	if err != nil {
		log.Fatal(err)
	}
	defer leases.Close()
	store, err := fencedstore.NewRedis(rdb, fencedstore.Options{OnEvent: collector.OnStoreEvent})
	if err != nil {
		log.Fatal(err)
	}

	err = leases.Do(context.Background(), "thread/42", func(ctx context.Context, lease *redislease.Lease) error {
		_, err := fencedstore.Open(ctx, store, lease)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleObserver() {
	server, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer rdb.Close()
	registry := prometheus.NewRegistry()

	observer, err := metrics.NewObserver(rdb, metrics.ObserverOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer observer.Close()
	registry.MustRegister(observer)

	families, err := registry.Gather()
	if err != nil {
		log.Fatal(err)
	}
	for _, family := range families {
		fmt.Println(family.GetName())
	}
	// Output:
	// fencepost_observed_leases
	// fencepost_observed_longest_hold_seconds
	// fencepost_observed_longest_wait_seconds
	// fencepost_observed_overdue_leases
	// fencepost_observed_stuck_lines
	// fencepost_observed_waiters
	// fencepost_observer_partial
	// fencepost_observer_up
	// fencepost_observer_view_age_seconds
}
