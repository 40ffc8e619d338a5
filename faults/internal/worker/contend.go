package worker

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/redislease"
)

// think is the beat on which a holder takes its steps.
const think = 12 * time.Millisecond

// actor is a goroutine that takes one name again and again. Besides what a
// careful program does, it does what the store must protect against: it writes
// with tokens that it no longer holds, and behind its own Writer's back.
type actor struct {
	*process
	id    int
	name  string
	rand  *rand.Rand
	store recordedStore
	pause time.Duration // the longest between two steps

	serial   int   // numbers its leases and writes
	oldToken int64 // of its previous lease
}

// contend runs an actor for each name, and a second for the first name, so that
// some hand-offs stay inside one client.
func (p *process) contend(ctx context.Context) error {
	var actors sync.WaitGroup
	names := slices.Concat([]string{p.Slow, p.Names[0]}, p.Names, p.Crowd)
	if p.Kinds {
		names = append(names, Pool, Pool, Pool, Job)
	}
	if p.Updates {
		names = slices.Concat(names, p.Names, p.Names)
	}
	for id, name := range names {
		if name == "" {
			continue
		}
		a := &actor{
			process: p, id: id, name: name, pause: think,
			rand:  rand.New(rand.NewPCG(p.Seed, uint64(id))),
			store: recordedStore{p.store, p.rec, id},
		}
		if name == p.Slow {
			a.pause = p.TTL / 2
		}
		turn := a.turn
		if name == Pool || name == Job {
			turn = a.turnOfAnyKind
		} else if p.Updates && slices.Contains(p.Names, name) {
			turn = a.updateOrTurn
		}
		actors.Go(func() {
			for ctx.Err() == nil {
				turn(ctx)
			}
		})
	}
	actors.Wait()
	return nil
}

func (a *actor) chance(percent int) bool { return a.rand.IntN(100) < percent }

func (a *actor) upTo(d time.Duration) time.Duration { return time.Duration(a.rand.Int64N(int64(d))) }

// rest sleeps for up to about d, and wakes on a beat that all actors share, so
// that their calls travel in batches.
func (a *actor) rest(ctx context.Context, d time.Duration) bool {
	return pause.For(ctx, time.Until(time.Now().Add(a.upTo(d)).Truncate(think).Add(think)))
}

// turn takes the name once, in one of the ways that a program can.
func (a *actor) turn(ctx context.Context) {
	var opts []redislease.Option
	if a.chance(10) {
		opts = append(opts, redislease.WithManualRenewal())
	}
	take, patience := a.leases.Acquire, ctx
	switch {
	case a.chance(10):
		take = a.leases.TryAcquire
	case a.chance(15):
		var giveUp context.CancelFunc
		patience, giveUp = context.WithTimeout(ctx, a.upTo(4*think))
		defer giveUp()
	}
	a.serial++
	lease := a.acquire(a.id, a.serial, a.name, func() (*redislease.Lease, error) { return take(patience, a.name, opts...) })
	if lease == nil {
		a.rest(ctx, think)
		return
	}
	a.work(ctx, lease)
	if !a.holds(lease) && ctx.Err() == nil {
		// This is the holder that woke from a pause and did not look first.
		_, _ = a.store.Put(ctx, a.bareWrite(lease.Token()))
	}
	if a.name == a.Slow && a.chance(30) {
		lease.Lose(errors.New("abandoned")) // the next holder must wait out the delay
	} else {
		lease.release(ctx)
	}
	a.oldToken = lease.Token()
}

func (a *actor) holds(lease *recordedLease) bool {
	if a.chance(50) {
		lease.noteLapse()
	}
	return lease.holds()
}

// work saves a few checkpoints. Errors need no handling beyond giving up, since
// they are in the history.
func (a *actor) work(ctx context.Context, lease *recordedLease) {
	w, err := fencedstore.Open(ctx, a.store, lease)
	if errors.Is(err, fencedstore.ErrDataLost) { // start afresh, as the error advises
		_, _ = a.store.Delete(ctx, a.bareDelete(lease.Token()))
	}
	for steps := 1 + a.rand.IntN(4); err == nil && steps > 0; steps-- {
		if a.chance(5) {
			err = w.Delete(ctx)
		} else {
			_, err = w.Save(ctx, []byte(a.unique()))
		}
		if err != nil || !a.rest(ctx, a.pause) || !a.holds(lease) {
			break
		}
		a.stray(ctx, lease)
	}
	lease.noteAbort(err)
}

// stray makes at most one call besides the Writer's.
func (a *actor) stray(ctx context.Context, lease *recordedLease) {
	switch n := a.rand.IntN(100); {
	case n < 20:
		_, _ = a.store.Get(ctx, a.name)
	case n < 40:
		lease.renew(ctx)
	case n < 60 && a.oldToken != 0:
		_, _ = a.store.Put(ctx, a.bareWrite(a.oldToken))
	case n >= 92:
		// The repeat must change nothing, and the Writer's next save must conflict.
		write := a.bareWrite(lease.Token())
		_, _ = a.store.Put(ctx, write)
		_, _ = a.store.Put(ctx, write)
	}
}

// bareWrite is a write that only the fence can stop.
func (a *actor) bareWrite(token int64) fencedstore.Write {
	key := a.unique()
	return fencedstore.Write{Name: a.name, Token: token, Expect: fencedstore.AnyVersion, Key: key, Data: []byte(key)}
}

func (a *actor) bareDelete(token int64) fencedstore.Write {
	return fencedstore.Write{Name: a.name, Token: token, Expect: fencedstore.AnyVersion, Key: a.unique()}
}

func (a *actor) unique() string {
	a.serial++
	return fmt.Sprintf("%s/%d/%d", a.Process, a.id, a.serial)
}
