package trial

import (
	"context"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/fencepost/fencepost/compare/internal/contender"
	"github.com/fencepost/fencepost/internal/testbed/alarm"
	"github.com/fencepost/fencepost/internal/testbed/load"
)

// alarmLag makes sure that a sleep is over when its alarm rings.
const alarmLag = 20 * time.Microsecond

// Grants is work in which each worker takes a name, holds it, gives it back,
// and asks again.
type Grants struct {
	Workers, Clients, Names int
	Hold                    time.Duration
	// Pause is the longest of the random pauses before a worker asks.
	Pause time.Duration
	// Fresh gives every grant a name that was never used before.
	Fresh bool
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
	// etcd would have to step over what earlier trials left under the same names.
	prefix := strconv.FormatUint(uint64(rand.Uint32()), 36) + "/"
	mutexes := make([]contender.Mutex, g.Workers)
	err := load.Each(g.Workers, goroutines, func(worker int) (err error) {
		if mutexes[worker], err = clients[worker%g.Clients].Mutex(ctx); err != nil {
			return err
		}
		// Opening connections and touching their buffers can take longer than the warm-up.
		if err := mutexes[worker].Lock(ctx, prefix+"first/"+strconv.Itoa(worker)); err != nil {
			return err
		}
		return mutexes[worker].Unlock(ctx)
	})
	if err != nil {
		return Sample{}, err
	}

	var holds, calls load.Histogram
	counted := newTally(g.Workers, g.Names)
	values, err := counted.measure(ctx, s, w, func(workCtx context.Context, worker int) {
		mutex, slot := mutexes[worker], worker%g.Names
		name := prefix + strconv.Itoa(slot)
		ledger, holder := &counted.ledgers[slot], load.Holder(load.Tokenless(worker))
		var punctual alarm.Alarm // or a hold's length would depend on the contender's other traffic
		defer punctual.Close()
		for turn, running := 0, true; running; turn++ {
			if g.Fresh {
				name = prefix + strconv.Itoa(turn*g.Workers+worker)
			}
			if g.Pause > 0 {
				time.Sleep(rand.N(g.Pause))
			}
			since := time.Now()
			err := mutex.Lock(workCtx, name)
			running = counted.Finish(worker, since, err == nil) && ctx.Err() == nil
			if err != nil {
				if running {
					counted.errors.Add(err)
				}
				continue
			}
			// After the window nothing is checked: rueidislock lets go when its context ends.
			if running {
				ledger.Granted(holder)
				if g.Hold > 0 {
					granted := time.Now()
					punctual.Set(g.Hold + alarmLag)
					time.Sleep(g.Hold)
					holds.Record(time.Since(granted))
				}
				ledger.Done(holder)
			}
			if err := mutex.Unlock(ctx); err != nil && running {
				counted.errors.Add(err)
			}
			if g.Pause > 0 && counted.IsOpen() {
				calls.Record(time.Since(since))
			}
		}
	})
	values[HoldMean], values[CallsMean] = holds.Mean(), calls.Mean()
	return counted.sample(values, 0), err
}
