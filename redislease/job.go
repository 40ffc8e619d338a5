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

// carrier is a lease that carries its job's save. Only the job's goroutine uses it.
type carrier struct {
	*Lease
	store    *joint.Store
	released bool // it has ended for a script that saves and releases
	mayHave  bool // and that script may have run
}

// startJob gives a job what its lease has brought, and lets the lease carry its save.
func (l *Lease) startJob(job *joint.Job, opened *batch.Result) {
	job.Opened, job.Carrier = opened, &carrier{Lease: l, store: job.Store}
}

func (c *carrier) Save(ctx context.Context, put *batch.Op) (batch.Result, bool) {
	if !c.released {
		switch found, store := c.nextMember(); {
		case found && store == c.store:
			return c.saveAndOpen(ctx, put), true
		case found:
			return batch.Result{}, false
		}
		if c.released = c.vacate(); !c.released {
			return batch.Result{}, false
		}
	}
	result := c.c.batcher.Do(ctx, c.grant.Finish(put, c.store))
	if calls.MustPart(result) {
		return batch.Result{}, false
	}
	saved, released, floor := calls.ReadFinish(result)
	c.mayHave = c.mayHave || result.MaybeApplied || released != nil
	c.grant.Carried(released, floor, result.MaybeApplied)
	return saved, true
}

// Err says why the save may not be sent again. The lease has ended for its sake, so this goes
// by the grant. Once the script may have released that, its being another's does not stop the
// repeats that settle the save. The fence applies one only if no successor has opened the name.
func (c *carrier) Err() error {
	if !c.released {
		return c.Lease.Err()
	}
	switch deadline, loss := c.grant.Standing(); {
	case c.c.life.Err() != nil:
		return c.lost(ReasonClosed, ErrClosed)
	case !time.Now().Before(deadline):
		return c.lost(ReasonExpired, nil)
	case loss == calls.Revoked, loss != "" && !c.mayHave:
		return lostError(c.name, c.token, loss)
	}
	return nil
}

func (l *Lease) nextMember() (found bool, store *joint.Store) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil { // the turn may be another's
		return false, nil
	}
	return l.turn.next(time.Now(), false)
}

// saveAndOpen saves for one member of a cohort, and raises the fence for the next, who is
// an Update's too. The lease stays held, and its Release passes the name on as usual.
func (c *carrier) saveAndOpen(ctx context.Context, put *batch.Op) batch.Result {
	saved, opened := calls.ReadPass(c.c.batcher.Do(ctx, calls.Pass(put, c.store)))
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.turn.opened, c.turn.openedIn = opened, c.store
	}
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
