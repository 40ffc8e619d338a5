package trial

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/compare/internal/contender"
	"github.com/fencepost/fencepost/compare/internal/host"
	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/internal/testbed/load"
	"github.com/fencepost/fencepost/redislease"
)

// textSize is the length of the owner and of each label.
const textSize = 64

// Held is work in which one fencepost client keeps many leases alive.
type Held struct {
	Leases int
	TTL    time.Duration
}

// Run holds the leases for the window's length. Memory is the larger of a reading
// before the window and one after it. CPU is in µs a second for each lease.
func (h Held) Run(ctx context.Context, s Server, _ contender.Contender, w Window) (Sample, error) {
	rdb := redis.NewClient(&redis.Options{Addr: s.Addr})
	defer func() { _ = rdb.Close() }()
	client, err := redislease.New(rdb, redislease.Options{TTL: h.TTL, Owner: strings.Repeat("o", textSize)})
	if err != nil {
		return Sample{}, err
	}
	defer func() { _ = client.Close() }()

	leases := make([]*redislease.Lease, h.Leases)
	emptyHeap := host.LiveMemory()
	empty, err := s.usage(ctx)
	if err != nil {
		return Sample{}, err
	}
	err = load.Each(h.Leases, goroutines, func(i int) (err error) {
		label := redislease.WithLabel(fmt.Sprintf("%0*d", textSize, i))
		if leases[i], err = client.Acquire(ctx, fmt.Sprintf("thread/%06d", i), label); err == nil {
			// A real holder watches its context, so that channel is part of the cost.
			leases[i].Context().Done()
		}
		return err
	})
	if err != nil {
		return Sample{}, err
	}

	heap := host.LiveMemory()
	from, err := s.usage(ctx)
	if err != nil {
		return Sample{}, err
	}
	if !pause.For(ctx, w.Length) {
		return Sample{}, ctx.Err()
	}
	to, err := s.usage(ctx)
	if err != nil {
		return Sample{}, err
	}
	heap = max(heap, host.LiveMemory())

	// Redis is asked too: a lease counts as kept only if both sides say so.
	var lost atomic.Int64
	err = load.Each(h.Leases, goroutines, func(i int) error {
		lease := leases[i]
		status, err := client.Inspect(ctx, lease.Name())
		if err != nil {
			return err
		}
		if lease.Err() != nil || status.State != redislease.Held || status.Token != lease.Token() {
			lost.Add(1)
		}
		if err := lease.Release(ctx); !errors.Is(err, redislease.ErrLost) {
			return err
		}
		return nil
	})
	n := float64(h.Leases)
	values := map[Measure]float64{
		Lost:         float64(lost.Load()),
		ClientMemory: float64(heap-emptyHeap) / n,
		ServerMemory: (max(from.memory, to.memory) - empty.memory) / n,
	}
	addCosts(values, from, to, n*to.at.Sub(from.at).Seconds())
	return Sample{Values: values}, err
}
