package suite

import (
	"github.com/fencepost/fencepost/faults/internal/history"
	"github.com/fencepost/fencepost/faults/internal/rig"
)

// stopHolder wakes the holder only when others have taken over and written, so
// that whatever it does next is stale.
func stopHolder(r *round) (history.Time, error) {
	w, err := r.catch("a holder", doing.holding)
	if err != nil {
		return 0, err
	}
	at := r.crew.Note("SIGSTOP %s, which holds %v", w.Spec.Process, doingNow(w).holds)
	if err := r.await("a takeover", func() bool { _, ok := r.recovered(at); return ok }); err != nil {
		return 0, err
	}
	r.crew.Note("SIGCONT %s", w.Spec.Process)
	return at, w.Thaw()
}

func killHolder(r *round) (history.Time, error) {
	w, err := r.catch("a holder", doing.holding)
	if err != nil {
		return 0, err
	}
	return r.replace(w)
}

func killWaiter(r *round) (history.Time, error) {
	w, err := r.catch("a waiter", func(d doing) bool { return !d.holding() && len(d.waits) > 0 })
	if err != nil {
		return 0, err
	}
	return r.replace(w)
}

// replace kills a worker and starts another.
func (r *round) replace(w *rig.Worker) (history.Time, error) {
	d := doingNow(w)
	at := r.crew.Note("SIGKILL %s, which holds %v and waits for %v", w.Spec.Process, d.holds, d.waits)
	r.crew.Kill(w)
	return at, r.hire()
}
