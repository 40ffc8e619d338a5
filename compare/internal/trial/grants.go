package trial

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/fencepost/fencepost/compare/internal/contender"
)

// Grants is work in which each worker takes a name, holds it, gives it back,
// and at once asks again.
type Grants struct {
	Workers, Clients, Names int
	Hold                    time.Duration
}

// Run measures c, and checks that no name has two holders at once.
func (g Grants) Run(ctx context.Context, s Server, c contender.Contender, w Window) (Sample, error) {
	clients := make([]contender.Client, g.Clients)
	for i := range clients {
		client, err := c.Dial(s.Addr, 0)
		if err != nil {
			return Sample{}, err
		}
		defer func() { _ = client.Close() }()
		clients[i] = client
	}

	var (
		found       faults
		held, holds atomic.Int64
		holders     = make([]atomic.Int32, g.Names)
		counted     = newTally(g.Workers)
	)
	values, err := counted.measure(ctx, s, w, func(workCtx context.Context, worker int) {
		name := worker % g.Names
		mutex := clients[worker%g.Clients].Mutex("name/" + strconv.Itoa(name))
		for running := true; running; {
			since := time.Now()
			err := mutex.Lock(workCtx)
			running = counted.finish(worker, since, err == nil) && ctx.Err() == nil
			if err != nil {
				if running {
					found.fail(err)
				}
				continue
			}
			// After the window nothing is checked: rueidislock lets go when its context ends.
			if running {
				if holders[name].Add(1) > 1 {
					found.violate()
				}
				if g.Hold > 0 {
					granted := time.Now()
					time.Sleep(g.Hold)
					held.Add(int64(time.Since(granted)))
					holds.Add(1)
				}
				holders[name].Add(-1)
			}
			if err := mutex.Unlock(ctx); err != nil && running {
				found.fail(err)
			}
		}
	})
	if err == nil && holds.Load() > 0 {
		values[HoldMean] = millis(time.Duration(held.Load() / holds.Load()))
	}
	return found.sample(values), err
}
