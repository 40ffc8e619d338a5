package suite

import (
	"errors"

	"github.com/fencepost/fencepost/faults/internal/history"
)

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
