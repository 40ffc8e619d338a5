// Package load is the engine of cmd/bench and compare: it runs workers, measures
// a window of their work, and keeps a ledger of each name to check it by.
package load

import (
	"sync/atomic"

	"github.com/fencepost/fencepost/internal/pause"
)

// Each calls do with each number below n, on so many goroutines. After an error it
// starts no more calls, and returns that.
func Each(n, goroutines int, do func(i int) error) error {
	var next atomic.Int64
	var failed Errors
	pause.Together(min(n, goroutines), func(int) {
		for i := int(next.Add(1) - 1); i < n && failed.Count() == 0; i = int(next.Add(1) - 1) {
			failed.Add(do(i))
		}
	})
	return failed.First()
}

// Errors counts errors from many goroutines, and keeps the first.
type Errors struct {
	count atomic.Int64
	first atomic.Pointer[error]
}

// Add ignores nil.
func (e *Errors) Add(err error) {
	if err != nil {
		e.first.CompareAndSwap(nil, new(err))
		e.count.Add(1)
	}
}

// Count returns how many there were.
func (e *Errors) Count() int64 { return e.count.Load() }

// First returns nil if there was none.
func (e *Errors) First() error {
	if first := e.first.Load(); first != nil {
		return *first
	}
	return nil
}
