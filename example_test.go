package fencepost_test

import (
	"context"
	"fmt"
	"log"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost"
	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/redislease"
)

func ExampleUpdate() {
	server, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer rdb.Close()
	if err := reply(context.Background(), rdb); err != nil {
		log.Fatal(err)
	}
	// Output: saved version 1
}

func reply(ctx context.Context, rdb *redis.Client) error {
	leases, err := redislease.New(rdb, redislease.Options{})
	if err != nil {
		return err
	}
	defer leases.Close()
	store, err := fencedstore.NewRedis(rdb, fencedstore.Options{})
	if err != nil {
		return err
	}

	version, err := fencepost.Update(ctx, leases, store, "thread/42", func(ctx context.Context, last fencedstore.Checkpoint) ([]byte, error) {
		return answer(ctx, last.Data)
	})
	if err != nil {
		return err
	}
	fmt.Println("saved version", version)
	return nil
}

func answer(_ context.Context, thread []byte) ([]byte, error) {
	return append(thread, "Hello."...), nil
}
