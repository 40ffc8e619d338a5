package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fencepost/fencepost/redislease"
)

// rememberWorker is how long a fleet counts as worked after its last worker.
const rememberWorker = 30 * 24 * time.Hour

// What a DataLost event can say.
var (
	errForgotten = errors.New("it has forgotten this worker's last call, so names added or finished lately may be gone or back")
	errRunLost   = errors.New("it has no record of a run that had not ended")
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

// audit keeps Worked true, and rebuilds a schedule that has lost names. last is
// the time that Redis recorded for the audit before.
func (w *worker) audit(last *int64) error {
	ctx, cancel := context.WithTimeout(w.claiming, callTimeout)
	defer cancel()
	found, err := w.set.audit(ctx, rememberWorker, *last)
	if err != nil {
		return err
	}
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

// noteMissing is for a run that the set has disowned, and given no reason. That
// is a loss unless the lease had run out, so that another worker could take over.
func (r *run) noteMissing() {
	var lost *redislease.LostError
	if err := r.lease.Err(); !r.disowned && (err == nil || errors.As(err, &lost) && lost.Reason == redislease.ReasonTaken) {
		r.emit(DataLost, errRunLost)
	}
	r.disowned = true
}
