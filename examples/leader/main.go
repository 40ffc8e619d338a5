// Leader shows leader election with a lease and nothing else. Each candidate
// calls Do, which leads for as long as its function runs, and Watch, which
// reports the label of whoever leads.
//
// Three candidates run in this one process, each with a client of its own.
// The first leader steps down, so the next takes over at once. The second
// loses its connection to Redis, so the last waits for the lease to expire and
// for the takeover delay.
//
//	go run ./examples/leader
//
// It uses the Redis in FENCEPOST_REDIS_URL or FENCEPOST_CONFIG, or else an
// in-memory one.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/config"
	"github.com/fencepost/fencepost/redislease"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "leader:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer) error {
	cfg, err := config.Load("")
	if err != nil {
		return err
	}
	log, connect := log.New(out, "", log.Ltime), cfg.NewRedis
	if os.Getenv("FENCEPOST_CONFIG")+os.Getenv("FENCEPOST_REDIS_URL")+os.Getenv("FENCEPOST_REDIS_ADDRS") == "" {
		mini, err := miniredis.Run()
		if err != nil {
			return err
		}
		defer mini.Close()
		log.Print("No Redis is configured, so this run uses miniredis.")
		connect = func() (redis.UniversalClient, error) { return redis.NewClient(&redis.Options{Addr: mini.Addr()}), nil }
	}

	name := "example/leader/" + rand.Text() // so that two runs do not meet
	var terms atomic.Int32
	candidate := func(address string) error {
		rdb, err := connect()
		if err != nil {
			return err
		}
		defer rdb.Close()
		// Do would wait through an outage, which in a demonstration is a wrong address.
		if err := rdb.Ping(ctx).Err(); err != nil {
			return fmt.Errorf("cannot reach Redis: %w", err)
		}
		leases, err := redislease.New(rdb, redislease.Options{
			Prefix: cfg.LeaseOptions().Prefix, Owner: address, Logger: slog.New(slog.DiscardHandler),
			TTL: 3 * time.Second, // short, so that the takeover comes soon. A service would keep the default.
		})
		if err != nil {
			return err
		}
		defer leases.Close()

		ctx, shutDown := context.WithCancel(ctx)
		var follower sync.WaitGroup
		defer follower.Wait()
		defer shutDown()
		follower.Go(func() {
			_ = follow(ctx, leases, name, func(leader string) { // it ends with its candidate
				if leader != "" && leader != address {
					log.Printf("%s follows %s", address, leader)
				}
			})
		})
		err = campaign(ctx, leases, name, address, func(ctx context.Context, lease *redislease.Lease) error {
			log.Printf("%s leads, with token %d", address, lease.Token())
			time.Sleep(time.Second) // a real leader would work until ctx ends
			if terms.Add(1) != 2 {
				log.Printf("%s shuts down: it stops leading, and releases", address)
				return nil
			}
			log.Printf("%s is cut off from Redis", address)
			_ = rdb.Close()
			<-ctx.Done()
			log.Printf("%s stops leading: %v", address, context.Cause(ctx))
			shutDown()
			return nil
		})
		if errors.Is(err, redislease.ErrLost) {
			return nil // as was meant
		}
		return err
	}

	ended := make(chan error)
	for _, address := range []string{"node-a:8080", "node-b:8080", "node-c:8080"} {
		go func() { ended <- candidate(address) }()
	}
	if err := errors.Join(<-ended, <-ended, <-ended); err != nil {
		return err
	}
	fmt.Fprintf(out, "OK: %d terms.\n", terms.Load())
	return nil
}
