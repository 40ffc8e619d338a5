package trial

import (
	"context"
	"errors"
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
	// Group makes each grant one of so many names, all or none.
	Group int
}

// connect gives each worker a mutex, and has it do first on a name of its own: opening
// connections and touching their buffers can take longer than the warm-up. The
// caller must call hangUp, even after an error.
func (g Grants) connect(ctx context.Context, s Server, c contender.Contender, prefix string, first func(contender.Mutex, string) error) (mutexes []contender.Mutex, hangUp func(), err error) {
	var clients []contender.Client
	hangUp = func() {
		for _, client := range clients {
			_ = client.Close()
		}
	}
	for range g.Clients {
		client, err := c.Dial(s.Addr, 0)
		if err != nil {
			return nil, hangUp, err
		}
		clients = append(clients, client)
	}
	mutexes = make([]contender.Mutex, g.Workers)
	return mutexes, hangUp, load.Each(g.Workers, goroutines, func(worker int) (err error) {
		if mutexes[worker], err = clients[worker%g.Clients].Mutex(ctx); err != nil {
			return err
		}
		return first(mutexes[worker], prefix+"first/"+strconv.Itoa(worker))
	})
}

// newPrefix makes a trial's names new: etcd would have to step over what earlier trials left.
func newPrefix() string { return strconv.FormatUint(uint64(rand.Uint32()), 36) + "/" }

// groupOf returns the names that are taken for name, if the work is on groups.
func (g Grants) groupOf(name string) (names []string) {
	for i := range g.Group {
		names = append(names, name+"/"+strconv.Itoa(i))
	}
	return names
}

func take(ctx context.Context, mutex contender.Mutex, name string, group []string) error {
	if group == nil {
		return mutex.Lock(ctx, name)
	}
	if all, ok := mutex.(contender.GroupMutex); ok {
		return all.LockAll(ctx, group)
	}
	return errors.ErrUnsupported
}

func (g Grants) pause() {
	if g.Pause > 0 {
		time.Sleep(rand.N(g.Pause))
	}
}

// Run measures c, and checks that no name has two holders at once.
func (g Grants) Run(ctx context.Context, s Server, c contender.Contender, w Window) (Sample, error) {
	prefix := newPrefix()
	mutexes, hangUp, err := g.connect(ctx, s, c, prefix, func(mutex contender.Mutex, name string) error {
		if err := take(ctx, mutex, name, g.groupOf(name)); err != nil {
			return err
		}
		return mutex.Unlock(ctx)
	})
	defer hangUp()
	if err != nil {
		return Sample{}, err
	}

	var holds, calls load.Histogram
	counted := newTally(g.Workers, g.Names)
	values, err := counted.measure(ctx, s, w, func(workCtx context.Context, worker int) {
		mutex, slot := mutexes[worker], worker%g.Names
		name := prefix + strconv.Itoa(slot)
		group := g.groupOf(name)
		ledger, holder := &counted.ledgers[slot], load.Holder(load.Tokenless(worker))
		var punctual alarm.Alarm // or a hold's length would depend on the contender's other traffic
		defer punctual.Close()
		for turn, running := 0, true; running; turn++ {
			if g.Fresh {
				name = prefix + strconv.Itoa(turn*g.Workers+worker)
			}
			g.pause()
			since := time.Now()
			err := take(workCtx, mutex, name, group)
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
