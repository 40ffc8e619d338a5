package redislease

import (
	"context"
	"time"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/joint"
	"github.com/fencepost/fencepost/redislease/internal/calls"
)

// How a lease's own calls carry the operations of a fencepost.Update.

func carry(job *joint.Job) Option {
	return func(r *request) error {
		r.job = job
		return nil
	}
}

// store returns the store whose operations the request's calls may carry, or nil.
func (r *request) store() *joint.Store {
	if r.job == nil {
		return nil
	}
	return r.job.Store
}

// startJob gives a job what its lease has brought, and lets the lease carry its save.
func (l *Lease) startJob(job *joint.Job, opened *batch.Result) {
	job.Opened = opened
	job.Save = func(ctx context.Context, put *batch.Op) (batch.Result, bool) {
		if !job.Released {
			switch found, store := l.turn.next(time.Now(), false); {
			case found && store == job.Store:
				return l.saveAndOpen(ctx, put, store), true
			case found:
				return batch.Result{}, false
			}
			if job.Released = l.vacate(); !job.Released {
				return batch.Result{}, false
			}
		}
		return l.saveAndRelease(ctx, put, job.Store)
	}
}

// saveAndOpen saves for one member of a cohort, and raises the fence for the next, who is
// an Update's too. The lease stays held, and its Release passes the name on as usual.
func (l *Lease) saveAndOpen(ctx context.Context, put *batch.Op, store *joint.Store) batch.Result {
	saved, opened := calls.ReadPass(l.c.batcher.Do(ctx, calls.Pass(put, store)))
	l.turn.opened, l.turn.openedIn = opened, store
	return saved
}

// vacate ends the lease here, since a script is about to release it (L3). The grant is
// renewed until then, or until Release. It reports false if the lease had ended already.
func (l *Lease) vacate() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if !l.live(now) {
		return false
	}
	l.vacated = true
	l.end(ErrReleased, now)
	return true
}

func (l *Lease) saveAndRelease(ctx context.Context, put *batch.Op, store *joint.Store) (batch.Result, bool) {
	result := l.c.batcher.Do(ctx, l.grant.Finish(put, store))
	if calls.MustPart(result) {
		return batch.Result{}, false
	}
	saved, released, floor := calls.ReadFinish(result)
	l.grant.Carried(released, floor, result.MaybeApplied)
	return saved, true
}
