package contender

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// A transport is a way of sending commands through go-redis.
type transport struct {
	poolSize int // 0 is the default, 10 for each core
	pipeline func(pipelining) (*redis.AutoPipeliner, error)
}

// pipelining is a client of one server or of a Cluster.
type pipelining interface {
	AutoPipeline() (*redis.AutoPipeliner, error)
	AutoPipelineWithOptions(*redis.AutoPipelineOptions) (*redis.AutoPipeliner, error)
}

var (
	// pooled is go-redis's default: a connection and a round trip for each command.
	pooled    = transport{}
	widePool  = transport{poolSize: 256}
	pipelined = transport{pipeline: pipelining.AutoPipeline}
	duplex    = pipelinedWith(0, redis.AutoPipelineOptions{FullDuplex: true})
)

// overlapped lets the client fill one batch while others are under way.
func overlapped(batches int) transport {
	return pipelinedWith(2*batches+2, redis.AutoPipelineOptions{MaxBatchSize: 256 / batches, MaxConcurrentBatches: batches, Unordered: true})
}

func pipelinedWith(poolSize int, opts redis.AutoPipelineOptions) transport {
	return transport{poolSize, func(c pipelining) (*redis.AutoPipeliner, error) { return c.AutoPipelineWithOptions(new(opts)) }}
}

// conn is the part that the contenders on go-redis share. They all keep a lock
// in a key of the same name.
type conn struct {
	base, rdb redis.UniversalClient
}

func connect(addr string, via transport) (conn, error) {
	base := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: strings.Split(addr, ","), PoolSize: via.poolSize})
	if via.pipeline == nil {
		return conn{base: base, rdb: base}, nil
	}
	rdb, err := via.pipeline(base.(pipelining))
	if err != nil {
		return conn{}, errors.Join(err, base.Close())
	}
	return conn{base: base, rdb: rdb}, nil
}

func (c conn) FreeIn(ctx context.Context, name string) (time.Duration, error) {
	return c.base.PTTL(ctx, name).Result()
}

func (c conn) get(ctx context.Context, name string) ([]byte, error) {
	data, err := c.rdb.Get(ctx, name).Bytes()
	if errors.Is(err, redis.Nil) {
		return nil, nil
	}
	return data, err
}

func (c conn) set(ctx context.Context, name string, data []byte) error {
	return c.rdb.Set(ctx, name, data, 0).Err()
}

func (c conn) Close() error { return c.base.Close() }
