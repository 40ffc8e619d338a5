package trial

import (
	"context"
	"encoding/binary"
	"strconv"
	"time"

	"github.com/fencepost/fencepost/compare/internal/contender"
	"github.com/fencepost/fencepost/internal/testbed/load"
)

// jobSize is the length of a job's data, which starts with a counter.
const jobSize = 256

// Jobs is work in which each worker locks a name, reads its counter, writes that
// plus one, and unlocks.
type Jobs struct {
	Workers, Clients, Names int
	// Pause is the longest of the random pauses before a worker asks.
	Pause time.Duration
}

// Run measures c, and checks that each counter ends at the number of its jobs.
func (j Jobs) Run(ctx context.Context, s Server, c contender.Contender, w Window) (Sample, error) {
	g, prefix := Grants{Workers: j.Workers, Clients: j.Clients, Names: j.Names, Pause: j.Pause}, newPrefix()
	// increment returns the counter that it read.
	increment := func(mutex contender.Mutex, name string) (read uint64, err error) {
		err = contender.Update(ctx, mutex, name, func(last []byte) []byte {
			next := make([]byte, jobSize)
			copy(next, last)
			read = binary.BigEndian.Uint64(next)
			binary.BigEndian.PutUint64(next, read+1)
			return next
		})
		return read, err
	}
	mutexes, hangUp, err := g.connect(ctx, s, c, prefix, func(mutex contender.Mutex, name string) error {
		_, err := increment(mutex, name)
		return err
	})
	defer hangUp()
	if err != nil {
		return Sample{}, err
	}

	counted := newTally(j.Workers, j.Names)
	// A job that is under way at the window's end is finished, so that its outcome is known.
	values, err := counted.measure(ctx, s, w, func(_ context.Context, worker int) {
		name, ledger := prefix+strconv.Itoa(worker%j.Names), &counted.ledgers[worker%j.Names]
		for running := true; running; {
			g.pause()
			since := time.Now()
			_, err := increment(mutexes[worker], name)
			running = counted.Finish(worker, since, err == nil)
			counted.errors.Add(err)
			ledger.Incremented(err == nil)
		}
	})
	if err == nil {
		err = load.Each(j.Names, goroutines, func(i int) error {
			read, err := increment(mutexes[i], prefix+strconv.Itoa(i))
			counted.ledgers[i].Settle(int64(read))
			return err
		})
	}
	return counted.sample(values, 0), err
}
