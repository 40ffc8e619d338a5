package redislease_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/redislease"
)

// embeddedRedis lets the examples run anywhere.
func embeddedRedis() (rdb *redis.Client, stop func()) {
	server, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	rdb = redis.NewClient(&redis.Options{Addr: server.Addr()})
	return rdb, func() {
		_ = rdb.Close()
		server.Close()
	}
}

func embeddedLeases() (leases *redislease.Client, stop func()) {
	rdb, stopRedis := embeddedRedis()
	leases, err := redislease.New(rdb, redislease.Options{Owner: "worker-1", Tokens: redislease.TokensCounter})
	if err != nil {
		log.Fatal(err)
	}
	return leases, func() {
		_ = leases.Close()
		stopRedis()
	}
}

func addDot(_ context.Context, state []byte) ([]byte, error) { return append(state, '.'), nil }

func finished(state []byte) bool { return len(state) >= 3 }

func runThread(ctx context.Context, rdb *redis.Client, step func(context.Context, []byte) ([]byte, error)) error {
	leases, err := redislease.New(rdb, redislease.Options{})
	if err != nil {
		return err
	}
	defer leases.Close()
	store, err := fencedstore.NewRedis(rdb, fencedstore.Options{})
	if err != nil {
		return err
	}

	return leases.Do(ctx, "thread/42", func(ctx context.Context, lease *redislease.Lease) error {
		w, err := fencedstore.Open(ctx, store, lease) // shuts out every earlier holder
		if err != nil {
			return err
		}
		for state := w.Last().Data; !finished(state); {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if state, err = step(ctx, state); err != nil {
				return err
			}
			// The lease's context outlasts a shutdown, so a finished step is still saved.
			version, err := w.Save(lease.Context(), state)
			if err != nil {
				return err
			}
			fmt.Println("saved version", version)
		}
		return nil
	})
}

// A worker resumes a thread from its last checkpoint, and saves after each step.
func Example() {
	rdb, stop := embeddedRedis()
	defer stop()
	fmt.Println(runThread(context.Background(), rdb, addDot))
	fmt.Println(runThread(context.Background(), rdb, addDot)) // a finished thread takes no step
	// Output:
	// saved version 1
	// saved version 2
	// saved version 3
	// <nil>
	// <nil>
}

// The loop stops when its context ends, even if the step reports no error.
func Example_interrupted() {
	rdb, stop := embeddedRedis()
	defer stop()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	err := runThread(ctx, rdb, func(_ context.Context, state []byte) ([]byte, error) {
		cancel()
		return state, nil
	})
	fmt.Println(errors.Is(err, context.Canceled))
	// Output:
	// saved version 1
	// true
}

func ExampleClient_TryAcquire() {
	leases, stop := embeddedLeases()
	defer stop()
	ctx := context.Background()

	lease, err := leases.TryAcquire(ctx, "reindex")
	if err != nil {
		log.Fatal(err)
	}
	defer lease.Release(ctx) //nolint:errcheck // the example has no work whose loss would matter

	_, err = leases.TryAcquire(ctx, "reindex")
	if held, ok := errors.AsType[*redislease.HeldError](err); ok {
		fmt.Println(held.Status.Owner, "has token", held.Status.Token)
	}
	// Output: worker-1 has token 1
}

// Work that hangs should not keep its lease for ever.
func ExampleWithStallLimit() {
	leases, stop := embeddedLeases()
	defer stop()
	ctx := context.Background()

	err := leases.Do(ctx, "thread/42", func(ctx context.Context, lease *redislease.Lease) error {
		lease.Progress() // after each step
		<-ctx.Done()     // a step that never finishes
		return ctx.Err()
	}, redislease.WithStallLimit(100*time.Millisecond))

	if lost, ok := errors.AsType[*redislease.LostError](err); ok {
		fmt.Println(lost.Reason)
	}
	// Output: stalled
}

func ExampleClient_List() {
	leases, stop := embeddedLeases()
	defer stop()
	ctx := context.Background()
	if _, err := leases.Acquire(ctx, "thread/42", redislease.WithLabel("summarising")); err != nil {
		log.Fatal(err)
	}

	for status, err := range leases.List(ctx, "thread/") {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(status.Name, status.State, status.Owner, status.Label)
	}
	// Output: thread/42 held worker-1 summarising
}
