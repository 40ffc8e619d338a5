package scenario

import (
	"context"
	"errors"
	"time"

	"github.com/fencepost/fencepost"
	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/internal/testbed/load"
	"github.com/fencepost/fencepost/redislease"
)

// update is a turn of the update scenario: contend's work, in one call.
func (r *run) update(worker int, c client, l *load.Ledger, started <-chan struct{}) {
	// The end of the run cuts a wait short, but not a save.
	ctx, cancel := context.WithCancel(r.calls)
	defer cancel()
	keep := context.AfterFunc(r.asking, cancel)
	defer keep()

	var count *counter
	since := time.Now()
	_, err := fencepost.Update(ctx, c.leases, c.store, l.Name, func(ctx context.Context, last fencedstore.Checkpoint) ([]byte, error) {
		if !keep() {
			return nil, context.Canceled
		}
		lease, _ := redislease.FromContext(ctx, l.Name)
		l.Granted(lease)
		defer l.Done(lease)
		r.progress.Grants.Add(1)
		r.waited(worker, since, true, started)
		r.hold()
		count, since = r.newCounter(l, last.Data), time.Now()
		return count.next(), nil
	})
	if count == nil {
		r.waited(worker, since, false, started)
	} else {
		count.saved(since, err)
	}
	switch {
	case err == nil:
	case count == nil && r.asking.Err() != nil && !errors.Is(err, redislease.ErrUnavailable):
		r.unfinished.Add(1)
	default:
		r.fail(err)
		pause.For(r.asking, afterError)
	}
}
