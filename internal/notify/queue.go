// Package notify keeps users' callbacks and loggers off the paths that hold
// leases: however slow they are, and even if they panic, the caller goes on.
// Only a log handler's Enabled method, which slog expects to be quick, runs there.
package notify

import (
	"context"
	"log/slog"
	"sync"
)

const (
	// routineLimit is the backlog at which routine items are dropped, which
	// leaves room for the ones that someone must hear about.
	routineLimit = 1 << 16
	limit        = 1 << 18
)

// Queue hands items to a callback, in order, on a goroutine that exists only
// while there is a backlog. A nil Queue discards everything.
type Queue[T any] struct {
	deliver func(T)
	logger  *slog.Logger

	mu      sync.Mutex
	items   []T
	dropped int
	drained chan struct{} // non-nil while the goroutine runs

	panicked sync.Once
}

// NewQueue returns a queue for deliver, or nil if deliver is nil. Drops and
// the first panic are reported to logger, unless it is nil.
func NewQueue[T any](deliver func(T), logger *slog.Logger) *Queue[T] {
	if deliver == nil {
		return nil
	}
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	return &Queue[T]{deliver: deliver, logger: logger}
}

// Push adds an item and never blocks. When the callback falls far behind,
// routine items are dropped first.
func (q *Queue[T]) Push(item T, routine bool) {
	if q == nil {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if n := len(q.items); n >= limit || routine && n >= routineLimit {
		q.dropped++
		return
	}
	q.items = append(q.items, item)
	if q.drained == nil {
		q.drained = make(chan struct{})
		go q.drain()
	}
}

// Flush waits until the backlog is delivered or ctx ends.
func (q *Queue[T]) Flush(ctx context.Context) {
	if q == nil {
		return
	}
	q.mu.Lock()
	drained := q.drained
	q.mu.Unlock()
	if drained != nil {
		select {
		case <-drained:
		case <-ctx.Done():
		}
	}
}

func (q *Queue[T]) drain() {
	for {
		q.mu.Lock()
		items, dropped := q.items, q.dropped
		q.items, q.dropped = nil, 0
		if len(items) == 0 {
			close(q.drained)
			q.drained = nil
			q.mu.Unlock()
			return
		}
		q.mu.Unlock()
		if dropped > 0 {
			q.logger.Warn("events were dropped because OnEvent is too slow", "dropped", dropped)
		}
		for _, item := range items {
			q.call(item)
		}
	}
}

func (q *Queue[T]) call(item T) {
	defer func() {
		if cause := recover(); cause != nil {
			q.panicked.Do(func() {
				q.logger.Error("OnEvent panicked; further panics are not logged", "panic", cause)
			})
		}
	}()
	q.deliver(item)
}
