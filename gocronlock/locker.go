// Package gocronlock lets gocron schedulers on many machines take turns at a
// job, each run under a lease. It is a module of its own, so that only its
// users depend on gocron.
package gocronlock

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/fencepost/fencepost/redislease"
)

// Locker is a [gocron.Locker]. A job's name is its lease's name, so give each job
// one with [gocron.WithName].
//
// Two runs of a job never hold its lease at once. A minimum hold, of one second
// unless [redislease.WithMinHold] is passed to New, keeps a scheduler whose clock
// is behind from repeating a short run. It must be shorter than any job's interval.
//
// Each scheduler counts a [gocron.DurationJob] from its own start, so give such a
// job a Locker of its own, with a hold of nine tenths of its interval.
type Locker struct {
	leases *redislease.Client
	opts   []redislease.Option

	mu      sync.Mutex
	running map[string]*redislease.Lease // nil while it is being acquired
}

// New returns a Locker that borrows leases, and acquires with opts.
func New(leases *redislease.Client, opts ...redislease.Option) *Locker {
	if opts = slices.Clone(opts); redislease.Plain(opts...) {
		opts = append(opts, redislease.WithMinHold(time.Second))
	}
	return &Locker{leases: leases, opts: opts, running: map[string]*redislease.Lease{}}
}

// Lock acquires the job's lease without waiting. After an error gocron skips the
// run, and tells the job's [gocron.AfterLockError] listener. The error matches
// [redislease.ErrHeld] if the job is running here or elsewhere, or is in its
// minimum hold.
func (l *Locker) Lock(ctx context.Context, job string) (gocron.Lock, error) {
	// A run that has lost its lease may still be going. Lease must not give it the next run's.
	l.mu.Lock()
	_, busy := l.running[job]
	if !busy {
		l.running[job] = nil
	}
	l.mu.Unlock()
	if busy {
		return nil, fmt.Errorf("gocronlock: %q is still running in this process: %w", job, redislease.ErrHeld)
	}

	lease, err := l.leases.TryAcquire(ctx, job, l.opts...)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		delete(l.running, job)
		return nil, err
	}
	l.running[job] = lease
	return lock{l, lease}, nil
}

// Lease returns the lease of a job that is running under l, or nil. gocron does
// not stop a job whose lease is lost, so a task should work under the lease's
// context, and open a fenced store with it.
func (l *Locker) Lease(job string) *redislease.Lease {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.running[job]
}

type lock struct {
	locker *Locker
	lease  *redislease.Lease
}

// Unlock releases the lease, even if ctx has ended, as it has at gocron's shutdown.
func (k lock) Unlock(ctx context.Context) error {
	k.locker.mu.Lock()
	if job := k.lease.Name(); k.locker.running[job] == k.lease {
		delete(k.locker.running, job)
	}
	k.locker.mu.Unlock()
	return k.lease.Release(ctx)
}
