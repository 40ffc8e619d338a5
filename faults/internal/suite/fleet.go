package suite

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fencepost/fencepost/faults/internal/check"
	"github.com/fencepost/fencepost/faults/internal/history"
	"github.com/fencepost/fencepost/faults/internal/rig"
	"github.com/fencepost/fencepost/faults/internal/worker"
	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/redislease/fleet"
)

const (
	threadCount = 1000
	fleetSize   = 5
	fleetTTL    = 2 * ttl
	fleetLimit  = 5 * time.Minute
)

// fleetRun is a fleet that works through its threads while its workers are
// killed, frozen and replaced, one of them fails everything, and its users add
// and cancel them.
type fleetRun struct {
	*trial
	crew  *rig.Crew
	spec  worker.Spec
	names []string
	users *users

	thawAt                  map[*rig.Worker]time.Time
	kills, freezes, deploys int
}

func runFleet(t *trial, layout rig.Layout) error {
	// The fleet makes the lease calls itself, so only the store's are recorded.
	return t.stage(layout, check.Rules{Promises: check.Fencing | check.S6}, func(servers *rig.Rig, crew *rig.Crew) error {
		f := &fleetRun{
			trial: t, crew: crew, thawAt: map[*rig.Worker]time.Time{},
			spec: worker.Spec{Role: worker.Threads, Servers: servers.Servers(), TTL: fleetTTL, TakeoverDelay: takeoverDelay},
		}
		for i := range threadCount {
			f.names = append(f.names, fmt.Sprint("thread/", i))
		}
		rdb := f.spec.Servers.Redis()
		defer rdb.Close()
		set, err := fleet.New(rdb, nil, worker.FleetName, fleet.Options{})
		if err != nil {
			return err
		}
		store, closeStore, err := f.spec.Servers.Store(rdb, fencedstore.Options{Keep: 2 * worker.Steps})
		if err != nil {
			return err
		}
		defer closeStore()
		f.users = &users{
			trial: t, crew: crew, rdb: rdb, set: set, names: f.names,
			answered: map[string]bool{}, cancelled: map[string]time.Time{},
		}
		if err := f.work(set); err != nil {
			return err
		}
		return f.audit(store)
	})
}

func (f *fleetRun) work(set *fleet.Fleet) (err error) {
	if err := set.Add(f.ctx, f.names...); err != nil {
		return err
	}
	for i := range fleetSize + 1 {
		spec := f.spec
		spec.Sick = i == 0
		if _, err := f.crew.Start(spec); err != nil {
			return err
		}
	}
	stats := fleet.Stats{Waiting: threadCount}
	// Strikes are paced by progress, so a slow machine gets as many and no more.
	next := 0
	waitErr := f.crew.AwaitFor(f.ctx, fleetLimit, "the threads to finish", func() bool {
		if err = f.thaw(time.Now()); err == nil && f.crew.Calls() >= next {
			next = f.crew.Calls() + 100 + f.rand.IntN(400)
			err = f.strike()
		}
		done := false
		if err == nil {
			err = f.users.act()
		}
		if now, statsErr := set.Stats(f.ctx); err == nil && statsErr == nil {
			stats = now
			done, err = f.users.done(stats)
		}
		return err != nil || done
	})
	if err := errors.Join(waitErr, err, f.thaw(time.Now().Add(time.Hour))); err != nil {
		return fmt.Errorf("with %+v: %w", stats, err)
	}
	if stats.Parked > 0 {
		return fmt.Errorf("%d threads were parked", stats.Parked)
	}
	return nil
}

// strike freezes, kills or replaces a worker, if it is awake and has saved a step.
func (f *fleetRun) strike() error {
	w, freezeFor := oneOf(f.trial, f.crew.Live...), f.between(fleetTTL/2, 3*fleetTTL)
	_, frozen := f.thawAt[w]
	switch {
	case frozen || !slices.ContainsFunc(w.Log.Ops, func(op history.Op) bool { return op.Is(history.Put, history.OK) }):
		return nil
	case f.freezes <= f.kills:
		f.freezes++
		f.crew.Note("SIGSTOP %s for %v", w.Spec.Process, freezeFor)
		f.thawAt[w] = time.Now().Add(freezeFor)
		return w.Freeze()
	case f.deploys <= f.kills:
		f.deploys++
		f.crew.Note("deploy over %s", w.Spec.Process)
		f.crew.Retire(w)
	default:
		f.kills++
		f.crew.Note("SIGKILL %s", w.Spec.Process)
		f.crew.Kill(w)
	}
	_, err := f.crew.Start(f.spec)
	return err
}

// thaw wakes the workers that are due by the given time.
func (f *fleetRun) thaw(by time.Time) error {
	for w, at := range f.thawAt {
		if at.Before(by) {
			delete(f.thawAt, w)
			f.crew.Note("SIGCONT %s", w.Spec.Process)
			if err := w.Thaw(); err != nil {
				return err
			}
		}
	}
	return nil
}

// audit reads every version of every thread. Version n must be the state after
// step n, and there must be no others.
func (f *fleetRun) audit(store fencedstore.Store) error {
	met, err := f.users.audit()
	if err != nil {
		return err
	}
	resumed := 0
	for _, name := range f.names {
		versions, err := store.History(f.ctx, name, fencedstore.Query{})
		if err != nil {
			return err
		}
		if len(versions) != worker.Steps {
			return fmt.Errorf("%s has %d commits, not %d", name, len(versions), worker.Steps)
		}
		slices.Reverse(versions)
		state := ""
		for i, c := range versions {
			if state = worker.Step(name, state); c.Version != int64(i+1) || string(c.Data) != state {
				return fmt.Errorf("%s: commit %d is version %d with %q, not %q", name, i+1, c.Version, c.Data, state)
			}
		}
		if versions[0].Token != versions[worker.Steps-1].Token {
			resumed++
		}
	}
	sickRuns := 0
	for op := range f.crew.Since(0) {
		if op.In.Kind == history.Fault && op.In.Data == worker.SickRun {
			sickRuns++
		}
	}
	f.summary = fmt.Sprintf("%d threads of %d steps, each committed once; %d kills, %d freezes, %d deploys and %d runs on a sick worker; %s; %d threads resumed under another lease",
		threadCount, worker.Steps, f.kills, f.freezes, f.deploys, sickRuns, met, resumed)
	if min(f.kills, f.freezes, f.deploys, sickRuns, resumed) == 0 {
		return errors.New("too little happened: " + f.summary)
	}
	return nil
}
