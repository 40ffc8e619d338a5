package fencedstore_test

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

// exampleRedis stands in for a client of your own Redis.
func exampleRedis() (rdb *redis.Client, stop func()) {
	server, err := miniredis.Run()
	check(err)
	rdb = redis.NewClient(&redis.Options{Addr: server.Addr()})
	return rdb, func() {
		_ = rdb.Close()
		server.Close()
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A worker takes a lease, and carries on from wherever the last one stopped.
func Example() {
	ctx := context.Background()
	rdb, stop := exampleRedis()
	defer stop()
	leases, err := redislease.New(rdb, redislease.Options{})
	check(err)
	defer leases.Close()
	step := func(_ context.Context, state []byte) ([]byte, error) { return append(state, '*'), nil }
	done := func(state []byte) bool { return len(state) == 3 }

	store, err := fencedstore.NewRedis(rdb, fencedstore.Options{})
	check(err)

	err = leases.Do(ctx, "thread/42", func(ctx context.Context, lease *redislease.Lease) error {
		w, err := fencedstore.Open(ctx, store, lease)
		if err != nil {
			return err
		}
		for state := w.Last().Data; !done(state); {
			if state, err = step(ctx, state); err != nil {
				return err
			}
			// The lease's context outlasts a shutdown, so a finished step is still saved.
			if _, err := w.Save(lease.Context(), state); err != nil {
				return err
			}
		}
		return nil
	})
	check(err)

	last, err := store.Get(ctx, "thread/42")
	check(err)
	fmt.Printf("version %d: %s\n", last.Version, last.Data)
	// Output: version 3: ***
}

// Once a successor has opened the checkpoint, the old holder is refused.
func ExampleOpen() {
	ctx := context.Background()
	rdb, stop := exampleRedis()
	defer stop()
	store, err := fencedstore.NewRedis(rdb, fencedstore.Options{Logger: quiet})
	check(err)

	old, err := fencedstore.Open(ctx, store, fencedstore.Static("thread/42", 17))
	check(err)
	_, err = fencedstore.Open(ctx, store, fencedstore.Static("thread/42", 19))
	check(err)

	_, err = old.Save(ctx, []byte("stale"))
	fmt.Println(err)
	// Output: fencedstore: save "thread/42": token 17 is below the fence 19: the lease has moved on
}

// One holder guards two checkpoints.
func ExampleWithName() {
	ctx := context.Background()
	rdb, stop := exampleRedis()
	defer stop()
	store, err := fencedstore.NewRedis(rdb, fencedstore.Options{})
	check(err)
	holder := fencedstore.Static("thread/42", 17)

	state, err := fencedstore.Open(ctx, store, holder)
	check(err)
	outbox, err := fencedstore.Open(ctx, store, holder, fencedstore.WithName("thread/42/outbox"))
	check(err)

	fmt.Println(state.Last().Name, outbox.Last().Name)
	// Output: thread/42 thread/42/outbox
}

// A service stores what a lease holder elsewhere sent it, with that holder's token.
func ExampleRedis_Put() {
	ctx := context.Background()
	rdb, stop := exampleRedis()
	defer stop()
	store, err := fencedstore.NewRedis(rdb, fencedstore.Options{Logger: quiet})
	check(err)

	handle := func(token int64, requestID string, body []byte) {
		version, err := store.Put(ctx, fencedstore.Write{
			Name:   "thread/42",
			Token:  token,
			Expect: fencedstore.AnyVersion,
			Key:    requestID,
			Data:   body,
		})
		switch {
		case err == nil:
			fmt.Println("saved as version", version)
		case errors.Is(err, fencedstore.ErrUnknownOutcome):
			fmt.Println("send it again, with the same request id")
		case errors.Is(err, fencedstore.ErrFenced):
			fmt.Println("stop: the lease has moved on")
		default:
			fmt.Println("this call wrote nothing:", err)
		}
	}
	handle(19, "request-1", []byte("new"))
	handle(19, "request-1", []byte("new"))
	handle(17, "request-2", []byte("stale"))
	// Output:
	// saved as version 1
	// saved as version 1
	// stop: the lease has moved on
}

func ExampleRedis_History() {
	ctx := context.Background()
	rdb, stop := exampleRedis()
	defer stop()

	store, err := fencedstore.NewRedis(rdb, fencedstore.Options{Keep: 3, KeepFor: 7 * 24 * time.Hour})
	check(err)

	w, err := fencedstore.Open(ctx, store, fencedstore.Static("thread/42", 17))
	check(err)
	for _, state := range []string{"plan", "search", "draft", "review"} {
		_, err := w.Save(ctx, []byte(state))
		check(err)
	}

	earlier, err := store.History(ctx, "thread/42", fencedstore.Query{Before: w.Last().Version})
	check(err)
	for _, c := range earlier {
		fmt.Printf("%d %s\n", c.Version, c.Data)
	}
	// Output:
	// 3 draft
	// 2 search
}
