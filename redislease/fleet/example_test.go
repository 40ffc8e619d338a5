package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

// connect stands in for a program's own setup.
func connect() (rdb *redis.Client, leases *redislease.Client, closeAll func()) {
	server, err := miniredis.Run()
	check(err)
	rdb = redis.NewClient(&redis.Options{Addr: server.Addr()})
	leases, err = redislease.New(rdb, redislease.Options{})
	check(err)
	return rdb, leases, func() {
		_ = leases.Close()
		_ = rdb.Close()
		server.Close()
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// An agent takes each thread through three steps.
type agent struct {
	store fencedstore.Store
	step  func(ctx context.Context, state []byte) ([]byte, error)
}

func finished(state []byte) bool { return len(state) == 3 }

func (a agent) runThread(ctx context.Context, lease *redislease.Lease) error {
	w, err := fencedstore.Open(ctx, a.store, lease)
	if err != nil {
		return err
	}
	for state := w.Last().Data; !finished(state); {
		if err := ctx.Err(); err != nil {
			return err
		}
		// The lease's context outlasts a shutdown or a cancel, so a step in flight is finished and saved.
		if state, err = a.step(lease.Context(), state); err != nil {
			return err
		}
		if _, err := w.Save(lease.Context(), state); err != nil {
			return err
		}
		fleet.Progressed(ctx)
	}
	return nil
}

// whenEmpty ends the example, which a real worker has no need of.
func whenEmpty(rdb *redis.Client, then func()) {
	threads, err := fleet.New(rdb, nil, "threads", fleet.Options{})
	for stats := (fleet.Stats{Running: 1}); err == nil && stats.Running > 0; {
		stats, err = threads.Stats(context.Background())
	}
	then()
}

func Example() {
	rdb, leases, closeAll := connect()
	defer closeAll()
	store, err := fencedstore.NewRedis(rdb, fencedstore.Options{})
	check(err)
	// A real worker takes its context from signal.NotifyContext.
	ctx, shutDown := context.WithCancel(context.Background())
	defer shutDown()
	a := agent{store: store}
	a.step = func(_ context.Context, state []byte) ([]byte, error) {
		fmt.Println("step", len(state)+1)
		if state = append(state, '.'); finished(state) {
			go whenEmpty(rdb, shutDown)
		}
		return state, nil
	}

	threads, err := fleet.New(rdb, leases, "threads", fleet.Options{Concurrency: 50})
	check(err)
	check(threads.Add(ctx, "thread/42")) // wherever work arrives
	check(threads.Run(ctx, a.runThread)) // on each worker, until ctx ends

	_, err = threads.Inspect(context.Background(), "thread/42")
	fmt.Println("finished:", errors.Is(err, fleet.ErrNotFound))
	// Output:
	// step 1
	// step 2
	// step 3
	// finished: true
}
