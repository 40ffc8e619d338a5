package fleet

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// failuresInARow is how many different names must fail, with no success
	// between them, before a worker suspects itself.
	failuresInARow = 5
	// slowPace is how often such a worker takes a name.
	slowPace = time.Second
)

// health tells a worker that fails everything from names that fail.
type health struct {
	allFailing atomic.Bool // by the last audit, so are all the other workers

	mu     sync.Mutex
	failed map[string]bool // since the last success, up to failuresInARow
}

func (h *health) isFailing() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.failed) >= failuresInARow
}

// noteRun counts a run that succeeded, or else failed with cause.
func (w *worker) noteRun(name string, cause error) {
	h := &w.health
	h.mu.Lock()
	defer h.mu.Unlock() // emit only queues, and the lock keeps its events in order
	failing := len(h.failed) >= failuresInARow
	switch {
	case cause == nil:
		if clear(h.failed); failing {
			w.emit(Event{Kind: Recovered, Name: name})
		}
	case !failing:
		if h.failed[name] = true; len(h.failed) == failuresInARow {
			w.emit(Event{Kind: SlowedDown, Name: name, Err: cause})
		}
	}
}

// isToBlame reports whether a failure should be put down to this worker: it fails
// everything, and there are others that may do better. A worker that is alone, or
// whose fellows fail too, may have met bad names, which must be parked in the end.
func (w *worker) isToBlame() bool {
	if !w.health.isFailing() || w.health.allFailing.Load() {
		return false
	}
	w.mu.Lock()
	own := len(w.runs)
	w.mu.Unlock()
	ctx, cancel := context.WithTimeout(w.reporting, callTimeout)
	defer cancel()
	stats, err := w.set.stats(ctx)
	return err == nil && stats.Running > own
}
