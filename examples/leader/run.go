package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/config"
	"github.com/fencepost/fencepost/redislease"
)

// ttl is short so that the takeover comes soon. A service would keep the default.
const ttl = 3 * time.Second

var addresses = []string{"node-a:8080", "node-b:8080", "node-c:8080"}

func run(ctx context.Context, out io.Writer) error {
	cfg, err := config.Load("")
	if err != nil {
		return err
	}
	connect := cfg.NewRedis
	if os.Getenv("FENCEPOST_CONFIG")+os.Getenv("FENCEPOST_REDIS_URL")+os.Getenv("FENCEPOST_REDIS_ADDRS") == "" {
		mini, err := miniredis.Run()
		if err != nil {
			return err
		}
		defer mini.Close()
		fmt.Fprintln(out, "No Redis is configured, so this run uses miniredis.")
		connect = func() (redis.UniversalClient, error) {
			return redis.NewClient(&redis.Options{Addr: mini.Addr()}), nil
		}
	}

	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var clients []redis.UniversalClient
	for range addresses {
		rdb, err := connect()
		if err != nil {
			return err
		}
		defer rdb.Close()
		// Do would wait through an outage, which in a demonstration is a wrong address.
		if err := rdb.Ping(ctx).Err(); err != nil {
			return fmt.Errorf("cannot reach Redis: %w", err)
		}
		clients = append(clients, rdb)
	}

	s := &stage{
		out:     out,
		name:    "example/leader/" + rand.Text(), // so that two runs do not meet
		start:   time.Now(),
		sees:    map[*candidate]string{},
		changed: make(chan struct{}, 1),
	}
	err = play(ctx, s, clients, redislease.Options{Prefix: cfg.LeaseOptions().Prefix, TTL: ttl})
	cancel()
	s.wg.Wait()
	if err != nil {
		return err
	}
	if err := errors.Join(s.faults...); err != nil {
		return err
	}
	fmt.Fprintf(out, "OK: %d terms, one leader at a time, tokens growing, each leader known to all.\n", len(s.terms))
	return nil
}

// play takes the election through a step-down and a failure.
func play(ctx context.Context, s *stage, clients []redis.UniversalClient, opts redislease.Options) error {
	for i, rdb := range clients {
		if err := s.enter(ctx, addresses[i], rdb, opts); err != nil {
			return err
		}
	}
	first, err := s.agreed(ctx)
	if err != nil {
		return err
	}
	s.dismiss(first, "shuts down")
	first.stop()

	second, err := s.agreed(ctx)
	if err != nil {
		return err
	}
	s.dismiss(second, "is cut off from Redis")
	if err := second.rdb.Close(); err != nil {
		return err
	}

	_, err = s.agreed(ctx)
	return err
}
