package suite

import (
	"errors"
	"time"

	"github.com/fencepost/fencepost/faults/internal/history"
)

// stopInStatement freezes a holder while the server waits for the rest of a
// statement, and wakes it only when a successor has ended that session.
func stopInStatement(r *round) (history.Time, error) {
	const moment = ttl / 10
	var stuck int
	var stuckErr error
	w, err := r.catch("a holder in mid-statement", func(d doing) bool {
		if d.holding() {
			time.Sleep(moment)
			stuck, stuckErr = r.rig.Postgres.Stuck(r.ctx, moment)
		}
		return d.holding() && (stuck > 0 || stuckErr != nil)
	})
	if err := errors.Join(err, stuckErr); err != nil {
		return 0, err
	}
	at := r.crew.Note("SIGSTOP %s in mid-statement, which holds %v", w.Spec.Process, doingNow(w).holds)
	err = r.await("its session to be ended, and a takeover", func() bool {
		stuck, stuckErr = r.rig.Postgres.Stuck(r.ctx, moment)
		_, recovered := r.recovered(at)
		return stuck == 0 && recovered || stuckErr != nil
	})
	if err := errors.Join(err, stuckErr); err != nil {
		return 0, err
	}
	r.crew.Note("SIGCONT %s", w.Spec.Process)
	return at, w.Thaw()
}

// cutCommit stops commits after their commit record is written, and then ends
// their connections, from the server's side or the network's. Those writes are
// applied, and their callers cannot know.
func cutCommit(r *round) (history.Time, error) {
	db, fromServer := r.rig.Postgres, oneOf(r.trial, true, false)
	for range 20 {
		at := r.crew.Note("PostgreSQL holds its commits")
		if err := db.HoldCommits(r.ctx, true); err != nil {
			return 0, err
		}
		held, err := 0, error(nil)
		waitErr := r.await("a commit to be held", func() bool {
			held, err = db.HeldCommits(r.ctx)
			return held > 0 || err != nil
		})
		if err := errors.Join(waitErr, err); err != nil {
			return 0, err
		}
		r.pause(0, ttl/4)
		r.crew.Note("cutting connections in mid-commit (from the server's side: %v)", fromServer)
		if fromServer {
			err = db.TerminateHeld(r.ctx)
		} else {
			r.sqlRelay.Cut()
		}
		if err := errors.Join(err, db.HoldCommits(r.ctx, false)); err != nil {
			return 0, err
		}
		end := r.crew.Note("PostgreSQL commits again")

		// If only a Fence was cut, go again: it is writes that can be lost or doubled.
		if err := r.awaitWork(end); err != nil {
			return 0, err
		}
		for op := range r.crew.Since(at) {
			if op.In.Kind.Writes() && op.Return != history.Never && (op.Out.Result == history.Unknown || op.Out.Result == history.Failed) {
				return end, nil
			}
		}
	}
	return 0, errors.New("no write was cut in mid-commit")
}
