package trial

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/fencepost/fencepost/compare/internal/contender"
)

// Saves is work in which each writer replaces the data of its own name, again and again.
type Saves struct {
	Writers int
	Size    int // at least 8
}

// Run measures c, and checks that each name ends with the last data saved.
func (v Saves) Run(ctx context.Context, s Server, c contender.Contender, w Window) (Sample, error) {
	store, err := c.DialStore(s.Addr)
	if err != nil {
		return Sample{}, err
	}
	defer func() { _ = store.Close() }()
	savers := make([]contender.Saver, v.Writers)
	for i := range savers {
		if savers[i], err = store.Open(ctx, "name/"+strconv.Itoa(i)); err != nil {
			return Sample{}, err
		}
	}

	var wrong atomic.Int64
	counted := newTally(v.Writers, v.Writers)
	values, err := counted.measure(ctx, s, w, func(_ context.Context, worker int) {
		data := make([]byte, v.Size)
		_, _ = rand.Read(data) // never fails
		for n, running := uint64(0), true; running; n++ {
			binary.BigEndian.PutUint64(data, n)
			since := time.Now()
			if err := savers[worker].Save(ctx, data); err != nil {
				counted.errors.Add(err)
				return
			}
			running = counted.Finish(worker, since, true)
		}
		switch saved, err := savers[worker].Load(ctx); {
		case err != nil:
			counted.errors.Add(err)
		case !bytes.Equal(saved, data):
			wrong.Add(1)
		}
	})
	return counted.sample(values, wrong.Load()), err
}
