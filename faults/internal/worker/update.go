package worker

import (
	"context"

	"github.com/fencepost/fencepost"
	"github.com/fencepost/fencepost/faults/internal/history"
	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/redislease"
)

// cohortTurn is long enough for a few members to have a name.
const cohortTurn = 5 * think

// updateOrTurn mixes updates with other leases, so that a cohort has members of both sorts.
func (a *actor) updateOrTurn(ctx context.Context) {
	if a.chance(20) {
		a.turn(ctx)
		return
	}
	if a.chance(10) { // it gives up while it waits, is handed the name, or saves
		var giveUp context.CancelFunc
		ctx, giveUp = context.WithTimeout(ctx, a.upTo(2*cohortTurn))
		defer giveUp()
	}
	if a.update(ctx) != nil {
		a.rest(ctx, think)
	}
}

// update records one Update as the four calls that it stands for. It cannot use a
// recordedStore, behind which Update would not join its scripts.
func (a *actor) update(ctx context.Context) error {
	a.serial++
	granted := a.beginAcquire(history.Input{Actor: a.id, Name: a.name}, a.serial)
	opened := a.rec.Begin(history.Input{Kind: history.Fence, Actor: a.id, Name: a.name})
	var saved, released func(history.Output)

	version, err := fencepost.Update(ctx, a.leases, a.process.store, a.name, func(ctx context.Context, last fencedstore.Checkpoint) ([]byte, error) {
		held, _ := redislease.FromContext(ctx, a.name)
		lease := granted(held, nil)
		read := readOutput(last, nil)
		read.Fence = lease.Token()
		opened(read)
		if a.chance(50) && a.rest(ctx, a.pause) && a.holds(lease) && a.oldToken != 0 && a.chance(30) {
			_, _ = a.store.Put(ctx, a.bareWrite(a.oldToken))
		}
		a.oldToken = lease.Token()

		put := lease.input(history.Put)
		put.Expect, put.Key = last.Version, a.unique()
		put.Data = put.Key
		saved, released = a.rec.Begin(put), a.rec.Begin(lease.input(history.Release))
		return []byte(put.Data), nil
	})
	if saved == nil {
		granted(nil, err)
		opened(history.Output{Result: history.Failed, Err: err.Error()})
		return err
	}
	out := storeOutput(err)
	out.Version = version
	saved(out)
	released(leaseOutput(err))
	return err
}
