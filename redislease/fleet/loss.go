package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/redislease"
)

// rememberWorker is how long a fleet counts as worked after its last worker.
const rememberWorker = 30 * 24 * time.Hour

// What a DataLost event can say.
var (
	errForgotten = errors.New("it has forgotten this worker's last call, so names added or finished lately may be gone or back")
	errRunLost   = errors.New("it has no record of a run that had not ended")
	errRunBack   = errors.New("it had lost a running name, which has been added again")
)

// keepAuditing audits the set until the worker stops claiming: at each of its slow
// polls, and after each new subscription, which may be to another server.
func (w *worker) keepAuditing() {
	var last int64
	for failures := 0; w.claiming.Err() == nil; w.auditor.wait(w.claiming) {
		w.auditor.reset()
		if err := w.audit(&last); err == nil {
			failures = 0
			w.auditor.wakeIn(w.opts.slowPoll())
		} else { // the claims log it
			failures++
			w.auditor.wakeIn(min(time.Duration(failures)*time.Second, w.opts.slowPoll()))
		}
	}
}

// audit keeps Worked true, compares this worker's health with the others', and rebuilds a
// schedule that has lost names. last is the time that Redis recorded for the audit before.
func (w *worker) audit(last *int64) error {
	ctx, cancel := context.WithTimeout(w.claiming, callTimeout)
	defer cancel()
	soundFor := 2 * w.opts.slowPoll()
	if w.health.isFailing() {
		soundFor = 0
	}
	found, err := w.set.audit(ctx, rememberWorker, *last, soundFor)
	if err != nil {
		return err
	}
	w.health.allFailing.Store(!found.anySound)
	if *last = found.at; found.forgotten {
		w.emit(Event{Kind: DataLost, Err: errForgotten})
	}
	if found.stranded {
		return w.rebuild()
	}
	return nil
}

func (w *worker) rebuild() error {
	total := 0
	defer func() {
		if total > 0 {
			w.emit(Event{Kind: DataLost, Err: fmt.Errorf("it had lost the times of %d names, which are now due, sleepers included", total)})
		}
	}()
	for cursor := "0"; ; {
		ctx, cancel := context.WithTimeout(w.claiming, callTimeout)
		next, mended, err := w.set.rebuild(ctx, cursor)
		cancel()
		if total += mended; err != nil || next == "0" {
			return err
		}
		cursor = next
	}
}

// restore is for a run that the set does not record. If the server that last did
// has been replaced, the run was lost and not removed. While its lease lasts, as
// when it has been taken back, restore records it again and reports true.
// Otherwise it adds the name, if that has left the set. A run that was taken over
// does not come here: the set tells it "removed".
func (r *run) restore(ctx context.Context, missing runReply) (bool, error) {
	if r.disowned || r.cancelled != nil || !r.server.Replaced() {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// The lease may have yet to reach the new server.
	switch err := r.lease.Renew(ctx); {
	case err == nil:
		server, err := r.worker.set.restore(ctx, r.runID, r.earliestTakeover(), r.attempt()-1, r.wasAdded)
		if err != nil {
			return false, err
		}
		r.server = server
	case r.lease.Err() == nil:
		return false, err
	case missing.word == replyAbsent:
		if _, err := r.worker.set.add(ctx, 0, []string{r.name}); err != nil {
			return false, err
		}
		r.disowned = true
	default:
		return false, nil
	}
	r.emit(DataLost, errRunBack)
	return !r.disowned, nil
}

// takeOut is withRecord for a removal. One that a new server answers is repeated once
// that has settled, since a worker may restore the name's run until then.
func (f *Fleet) takeOut(ctx context.Context, verb, name string, remove func(record) (bool, error)) error {
	for removed := false; ; {
		began := time.Now()
		err := f.withRecord(ctx, verb, name, remove)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		removed = removed || err == nil
		switch settled := f.set.answered.Load().Latest().SettledAt(); {
		case began.Before(settled):
			pause.For(ctx, time.Until(settled)) // the next try reports the end of ctx
		case removed:
			return nil
		default:
			return err
		}
	}
}

// noteMissing is for a run that the set has disowned, and given no reason. That
// is a loss unless the lease had run out, so that another worker could take over.
func (r *run) noteMissing() {
	var lost *redislease.LostError
	if err := r.lease.Err(); !r.disowned && (err == nil || errors.As(err, &lost) && lost.Reason == redislease.ReasonTaken) {
		r.emit(DataLost, errRunLost)
	}
	r.disowned = true
}
