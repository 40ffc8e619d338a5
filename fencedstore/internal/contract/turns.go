package contract

import (
	"context"
	"runtime"
)

// slowToPrepare is the size that takes about a millisecond to copy and digest.
const slowToPrepare = 256 << 10

// Turns keeps half of the cores free while large writes are copied and digested.
// Go shares cores evenly, so behind hundreds of those a renewal would wait for seconds.
type Turns chan struct{}

// NewTurns returns the Turns of one store.
func NewTurns() Turns { return make(Turns, max(runtime.GOMAXPROCS(0)/2, 1)) }

// Prepare runs work on size bytes, which must do no I/O. It reports false if ctx ends before its turn.
func (t Turns) Prepare(ctx context.Context, size int, work func()) bool {
	if size >= slowToPrepare {
		select {
		case t <- struct{}{}:
			defer func() { <-t }()
		case <-ctx.Done():
			return false
		}
	}
	work()
	return true
}
