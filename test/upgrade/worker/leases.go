package worker

import (
	"context"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/redislease"
)

// Ask is an acquire.
type Ask struct {
	Name, Label string
	MinToken    int64
	WaitLimit   time.Duration // 0 for none
	Try, Shared bool
	Permits     int
	MinHold     time.Duration
}

// Grant names a lease that a worker has, or had.
type Grant struct {
	Name  string
	Token int64
}

// held is a lease and what goes with it.
type held struct {
	lease  *redislease.Lease
	writer *fencedstore.Writer // after Open
	run    context.Context     // of a fleet's handler
	result chan error          // what a fleet's handler is to return
}

func (w *Worker) hold(lease *redislease.Lease) Grant {
	w.mu.Lock()
	defer w.mu.Unlock()
	g := Grant{lease.Name(), lease.Token()}
	w.held[g] = &held{lease: lease, result: make(chan error, 1)}
	return g
}

func (w *Worker) find(g Grant) *held {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.held[g]
}

// Acquire calls Client.Acquire, or TryAcquire.
func (w *Worker) Acquire(a Ask, g *Grant) error {
	opts := []redislease.Option{redislease.WithLabel(a.Label)}
	if a.MinToken > 0 {
		opts = append(opts, redislease.WithMinToken(a.MinToken))
	}
	if a.WaitLimit > 0 {
		opts = append(opts, redislease.WithWaitLimit(a.WaitLimit))
	}
	if a.Shared {
		opts = append(opts, redislease.WithShared())
	}
	if a.Permits > 0 {
		opts = append(opts, redislease.WithPermits(a.Permits))
	}
	if a.MinHold > 0 {
		opts = append(opts, redislease.WithMinHold(a.MinHold))
	}
	acquire := w.leases.Acquire
	if a.Try {
		acquire = w.leases.TryAcquire
	}
	lease, err := acquire(w.ctx, a.Name, opts...)
	if err == nil {
		*g = w.hold(lease)
	}
	return sent(err)
}

// Renew calls Lease.Renew.
func (w *Worker) Renew(g Grant, _ *None) error { return sent(w.find(g).lease.Renew(w.ctx)) }

// Release calls Lease.Release.
func (w *Worker) Release(g Grant, _ *None) error { return sent(w.find(g).lease.Release(w.ctx)) }

// Export calls Lease.Export.
func (w *Worker) Export(g Grant, handle *string) (err error) {
	*handle, err = w.find(g).lease.Export(w.ctx)
	return sent(err)
}

// Resume calls Client.Resume.
func (w *Worker) Resume(handle string, g *Grant) error {
	lease, err := w.leases.Resume(w.ctx, handle)
	if err == nil {
		*g = w.hold(lease)
	}
	return sent(err)
}

// Revoke calls Client.Revoke.
func (w *Worker) Revoke(g Grant, _ *None) error {
	return sent(w.leases.Revoke(w.ctx, g.Name, g.Token))
}

// Inspect calls Client.Inspect.
func (w *Worker) Inspect(name string, s *redislease.Status) (err error) {
	*s, err = w.leases.Inspect(w.ctx, name)
	return sent(err)
}
