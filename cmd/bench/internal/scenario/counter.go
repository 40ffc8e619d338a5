package scenario

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/internal/testbed/load"
	"github.com/fencepost/fencepost/redislease"
)

// counterSize is the length of the counter with which every checkpoint starts.
// The rest of the payload is random.
const counterSize = 8

func counterOf(data []byte) int64 {
	if len(data) < counterSize {
		return 0
	}
	return int64(binary.BigEndian.Uint64(data))
}

// A counter is one holder's view of a name's checkpoint.
type counter struct {
	run    *run
	ledger *load.Ledger
	writer *fencedstore.Writer
	value  int64
	data   []byte
}

func (r *run) newStore(rdb redis.UniversalClient) (store fencedstore.Store, err error) {
	if r.Unfenced {
		return newUnfenced(rdb, r.env.Store), nil
	}
	store, err = fencedstore.NewRedis(rdb, r.env.Store)
	if r.env.wrapStore != nil {
		store = r.env.wrapStore(store)
	}
	return store, err
}

// openCounter fences the checkpoint and reads it.
func (r *run) openCounter(store fencedstore.Store, lease *redislease.Lease, l *load.Ledger) (*counter, error) {
	writer, err := fencedstore.Open(r.calls, store, lease)
	if err != nil {
		return nil, err
	}
	c := r.newCounter(l, writer.Last().Data)
	c.writer = writer
	return c, nil
}

func (r *run) newCounter(l *load.Ledger, data []byte) *counter {
	c := &counter{run: r, ledger: l, value: counterOf(data), data: data}
	if len(data) != r.Payload {
		c.data = make([]byte, r.Payload)
		_, _ = rand.Read(c.data) // never fails
	}
	return c
}

// next returns the checkpoint that follows the one this holder last saw.
func (c *counter) next() []byte {
	binary.BigEndian.PutUint64(c.data, uint64(c.value+1))
	return c.data
}

// increment saves the counter plus one. After an error the counter must be opened again.
func (c *counter) increment() error {
	since := time.Now()
	_, err := c.writer.Save(c.run.calls, c.next())
	c.saved(since, err)
	return err
}

// saved enters the outcome of a save of next that began at since.
func (c *counter) saved(since time.Time, err error) {
	c.wrote(err)
	if err == nil {
		c.run.saves.Record(time.Since(since))
		c.run.progress.Saves.Add(1)
	}
}

// wrote enters the outcome of a write of next in the ledger. Any error but an
// unknown outcome promises that nothing was written, and is held to that.
func (c *counter) wrote(err error) {
	switch {
	case err == nil:
		c.value++
		c.ledger.Incremented(true)
	case errors.Is(err, fencedstore.ErrUnknownOutcome):
		c.ledger.Incremented(false)
	}
}

// verifyCounters reads back each checkpoint that could have been written.
func (r *run) verifyCounters() {
	if r.reader == nil || r.Payload == 0 {
		return
	}
	pause.Together(min(r.Workers, r.Names), func(i int) {
		l := &r.ledgers[i]
		checkpoint, err := r.reader.Get(r.calls, l.Name)
		if err != nil && !errors.Is(err, fencedstore.ErrNotFound) {
			r.fail(fmt.Errorf("the final counter could not be checked: %w", err))
			return
		}
		l.Settle(counterOf(checkpoint.Data))
	})
}
