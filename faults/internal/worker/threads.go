package worker

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/fencepost/fencepost/faults/internal/history"
	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

const (
	// FleetName is the set that Threads works on.
	FleetName = "threads"
	// Steps is how many steps a thread has.
	Steps = 20
	// Inbox is a Redis set of the threads that have been sent their message.
	Inbox = "inbox"
	// UntilAdded is a sleep that outlasts the run.
	UntilAdded = time.Hour
	// SickRun is the fault that a sick worker notes for each of its runs.
	SickRun = "a run on the sick worker"
)

// Step returns a thread's state after its next step. The state counts the steps
// and chains a hash through them, so one step too many or too few shows.
func Step(name, state string) string {
	sum := sha256.Sum256([]byte(name + state))
	return fmt.Sprintf("%d %x", stepsDone(state)+1, sum[:6])
}

func stepsDone(state string) (n int) {
	_, _ = fmt.Sscan(state, &n) // no state is no steps
	return n
}

func (p *process) threads(ctx context.Context) error {
	f, err := fleet.New(p.rdb, p.leases, FleetName, fleet.Options{
		// Enough for the kills that one step can meet, and too few for a sick worker at full speed.
		MaxAttempts: 10, Backoff: 50 * time.Millisecond, MaxBackoff: time.Second, TakeoverRate: 200,
		OnEvent: func(e fleet.Event) {
			if e.Kind == fleet.Slept {
				p.rec.Note(history.Input{Kind: history.Slept, Name: e.Name, Token: e.Token}, history.Output{Result: history.OK})
			}
		},
	})
	if err != nil {
		return err
	}
	var runs atomic.Int64
	err = f.Run(ctx, func(ctx context.Context, lease *redislease.Lease) error {
		if p.Sick {
			p.rec.Note(history.Input{Kind: history.Fault, Data: SickRun}, history.Output{Result: history.OK})
			return errors.New(SickRun)
		}
		run := int(runs.Add(1))
		in := history.Input{Actor: run, Name: lease.Name(), Token: lease.Token()}
		end := p.rec.Begin(history.Input{Kind: history.Run, Actor: run, Name: in.Name, Token: in.Token})
		sleep, err := p.thread(ctx, lease, recordedStore{p.store, p.rec, run})
		(&recordedLease{lease, p.rec, in}).noteAbort(err)
		out := leaseOutput(err)
		if sleep > 0 {
			out.Deadline, err = history.Now().Add(sleep), fleet.After(sleep)
		}
		end(out)
		return err
	})
	if ctx.Err() != nil {
		return nil //nolint:nilerr // it was asked to stop
	}
	return err
}

// thread resumes from the last checkpoint, and saves after each step. It returns
// how long to sleep, if it is not done: now and then for a moment, and in some
// threads halfway, until a message comes.
func (p *process) thread(ctx context.Context, lease *redislease.Lease, store fencedstore.Store) (time.Duration, error) {
	w, err := fencedstore.Open(ctx, store, lease)
	if err != nil {
		return 0, err
	}
	for state := string(w.Last().Data); stepsDone(state) < Steps; {
		mayGoOn := true
		if stepsDone(state) == Steps/2 && sha256.Sum256([]byte(lease.Name()))[0]%4 == 0 {
			p.rec.Note(history.Input{Kind: history.Ask, Name: lease.Name()}, history.Output{Result: history.OK})
			if mayGoOn, err = p.rdb.SIsMember(ctx, Inbox, lease.Name()).Result(); err != nil {
				return 0, err
			}
		}
		// The message may come during this pause, when it has just been looked for.
		switch {
		case !pause.For(ctx, rand.N(40*time.Millisecond)):
			return 0, nil // as a handler does that stops gracefully
		case !mayGoOn:
			return UntilAdded, nil
		case rand.N(2*Steps) == 0:
			return time.Millisecond + rand.N(3*time.Second), nil
		}
		state = Step(lease.Name(), state)
		if _, err := w.Save(lease.Context(), []byte(state)); err != nil {
			return 0, err
		}
		fleet.Progressed(ctx)
	}
	return 0, nil
}
