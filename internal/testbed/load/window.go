package load

import (
	"sync"
	"time"
)

// A Window is the part of a run that is measured. It counts, for each worker,
// the operations that finish between Open and Close.
type Window struct {
	// Waits has how long each of them waited.
	Waits Histogram
	// Counts may be read once the workers have stopped.
	Counts []int64

	mu             sync.Mutex
	opened, closed time.Time
}

// NewWindow returns a window that is not open yet.
func NewWindow(workers int) *Window { return &Window{Counts: make([]int64, workers)} }

// Open starts the measured time.
func (w *Window) Open() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.opened = time.Now()
}

// Close ends the measured time, unless it has ended.
func (w *Window) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed.IsZero() {
		w.closed = time.Now()
	}
}

// IsOpen reports whether an operation that finished now would count.
func (w *Window) IsOpen() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.opened.IsZero() && w.closed.IsZero()
}

// Length returns how long the window was open, or has been.
func (w *Window) Length() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.opened.IsZero():
		return 0
	case w.closed.IsZero():
		return time.Since(w.opened)
	}
	return w.closed.Sub(w.opened)
}

// Finish notes that a worker's wait, begun at since, has ended, and reports
// whether the run goes on. A wait that Close cut short counts with the length
// that it had then: leaving it out would reward starving a worker.
func (w *Window) Finish(worker int, since time.Time, succeeded bool) (goesOn bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case !w.closed.IsZero() && since.Before(w.closed):
		w.Waits.Record(w.closed.Sub(since))
	case w.closed.IsZero() && !w.opened.IsZero() && succeeded:
		w.Counts[worker]++
		w.Waits.Record(time.Since(since))
	}
	return w.closed.IsZero()
}

// Rate returns the operations a second.
func (w *Window) Rate() float64 {
	var sum int64
	for _, n := range w.Counts {
		sum += n
	}
	return float64(sum) / max(w.Length(), 1).Seconds()
}

// Fairness returns Jain's index among the workers of the least fair name, or among
// all workers if none shares a name. Worker i has name i % names.
func (w *Window) Fairness(names int) float64 {
	if names >= len(w.Counts) {
		names = 1
	}
	least := 1.0
	for name := range names {
		var rivals, sum, squares float64
		for worker := name; worker < len(w.Counts); worker += names {
			n := float64(w.Counts[worker])
			rivals, sum, squares = rivals+1, sum+n, squares+n*n
		}
		// It is 1 if all counts are equal, and 1/n if one has all.
		least = min(least, sum*sum/(rivals*max(squares, 1)))
	}
	return least
}
