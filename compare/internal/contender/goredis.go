package contender

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// A transport is a way of sending commands through go-redis.
type transport func(*redis.Client) (redis.UniversalClient, error)

// pooled is go-redis's default: a connection and a round trip for each command.
func pooled(c *redis.Client) (redis.UniversalClient, error) { return c, nil }

func pipelined(c *redis.Client) (redis.UniversalClient, error) { return c.AutoPipeline() }

// overlapped lets the client fill one batch while Redis works on another.
func overlapped(c *redis.Client) (redis.UniversalClient, error) {
	return c.AutoPipelineWithOptions(&redis.AutoPipelineOptions{MaxBatchSize: 64, MaxConcurrentBatches: 4, Unordered: true})
}

func duplex(c *redis.Client) (redis.UniversalClient, error) {
	return c.AutoPipelineWithOptions(&redis.AutoPipelineOptions{FullDuplex: true})
}

// conn is the part that the contenders on go-redis share. They all keep a lock
// in a key of the same name.
type conn struct {
	base *redis.Client
	rdb  redis.UniversalClient
}

func connect(addr string, via transport) (conn, error) {
	base := redis.NewClient(&redis.Options{Addr: addr})
	rdb, err := via(base)
	if err != nil {
		return conn{}, errors.Join(err, base.Close())
	}
	return conn{base: base, rdb: rdb}, nil
}

func (c conn) FreeIn(ctx context.Context, name string) (time.Duration, error) {
	return c.base.PTTL(ctx, name).Result()
}

func (c conn) Close() error { return c.base.Close() }
