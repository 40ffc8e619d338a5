package scenario

import (
	"context"
	"sync"
	"time"

	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/internal/testbed/load"
	"github.com/fencepost/fencepost/redislease"
)

const (
	// lineUp is how long the start waits for all of a name's workers to join its line.
	lineUp = 3 * time.Second
	// overtime is how long past its duration a run may go to finish its last lap.
	overtime = 3 * time.Second
	// writerEvery makes one of this many workers a writer, in readers.
	writerEvery = 8
)

// takeTurns is solo, spread, contend, update, readers and permits: each worker takes its name,
// holds it, gives it back and asks again. In contend and update it also increments the name's counter.
//
// A run that simply began and ended by the clock would favour the workers that
// started first and those served last, however fair the lock. So it begins with
// all of them in line, and ends on a whole number of laps. Neither helps an
// unfair lock, since a lap is counted in turns and not by who took them.
func takeTurns(r *run) error {
	clients, err := r.connect(r.env.Lease)
	if err != nil {
		return err
	}
	quotas := make([]laps, r.Names)
	for worker := range r.Workers {
		quotas[worker%r.Names].workers++
	}
	var starters []*redislease.Lease
	if r.Names < r.Workers {
		if starters, err = r.blockNames(clients[0].leases, quotas); err != nil {
			return err
		}
	}

	turn := r.takeTurn
	if r.Name == "update" {
		turn = r.update
	}
	if r.Payload > 0 { // the other kinds of lease form no cohort, nor do workers with their own names
		r.result.CohortMS = load.Millis(r.env.Lease.Cohort)
	}
	var (
		started = make(chan struct{})
		workers sync.WaitGroup
	)
	for worker := range r.Workers {
		name := worker % r.Names
		// Dividing first keeps a name's workers from all landing on one client.
		c := clients[(worker/r.Names+name)%r.Clients]
		workers.Go(func() {
			if quotas[name].workers == 1 {
				<-started
			}
			for first := true; r.asking.Err() == nil && quotas[name].ask(!first && r.timeIsUp()); first = false {
				turn(worker, c, &r.ledgers[name], started)
			}
		})
	}
	r.awaitLines(clients[0].leases, starters, quotas)
	r.startClock(r.Duration + overtime)
	close(started)
	pause.Together(len(starters), func(name int) {
		if starters[name] != nil {
			r.release(starters[name], &r.ledgers[name])
		}
	})
	workers.Wait()

	r.result.GrantsByWorker, r.result.Fairness = r.window.Counts, rounded(r.window.Fairness(r.Names), 4)
	return nil
}

// kindFor is the kind of lease that a name's nth worker asks for.
func (r *run) kindFor(nth int) []redislease.Option {
	switch {
	case r.Permits > 0:
		return []redislease.Option{redislease.WithPermits(r.Permits)}
	case r.Name == "readers" && nth%writerEvery != 0:
		return []redislease.Option{redislease.WithShared()}
	}
	return nil
}

func (r *run) takeTurn(worker int, c client, l *load.Ledger, started <-chan struct{}) {
	since := time.Now()
	lease := r.acquire(c.leases, l, r.kindFor(worker/r.Names)...)
	if r.waited(worker, since, lease != nil, started); lease == nil {
		return
	}
	defer r.release(lease, l)
	if r.Payload == 0 {
		r.hold()
		return
	}
	count, err := r.openCounter(c.store, lease, l)
	if err == nil {
		r.hold()
		err = count.increment()
	}
	if err != nil {
		r.fail(err)
		pause.For(r.asking, afterError)
	}
}

func (r *run) hold() {
	if r.Hold > 0 {
		pause.For(r.asking, r.Hold)
	}
}

// waited enters the end of a wait, which counts from no earlier than the start.
func (r *run) waited(worker int, since time.Time, granted bool, started <-chan struct{}) {
	<-started
	if since.Before(r.started) {
		since = r.started
	}
	if r.window.Finish(worker, since, granted); !granted && r.asking.Err() != nil {
		r.window.Waits.Record(time.Since(since)) // cut short, although the window stays open for the last releases
	}
}

// blockNames takes each name that has several workers, so that they form a line.
func (r *run) blockNames(leases *redislease.Client, quotas []laps) ([]*redislease.Lease, error) {
	ctx, cancel := context.WithTimeout(r.asking, patience)
	defer cancel()
	starters, errs := make([]*redislease.Lease, r.Names), make([]error, r.Names)
	r.eachName(func(name int) {
		if quotas[name].workers > 1 {
			starters[name], errs[name] = leases.Acquire(ctx, r.ledgers[name].Name)
		}
	})
	for _, err := range errs {
		if err != nil {
			return nil, err
		}
	}
	return starters, nil
}

// awaitLines returns once every worker is in line behind its starter, or after lineUp.
func (r *run) awaitLines(leases *redislease.Client, starters []*redislease.Lease, quotas []laps) {
	ctx, cancel := context.WithTimeout(r.asking, lineUp)
	defer cancel()
	for name, starter := range starters {
		for starter != nil && ctx.Err() == nil {
			if status, err := leases.Inspect(ctx, starter.Name()); err != nil || status.Waiters >= quotas[name].workers {
				break
			}
			pause.For(ctx, 5*time.Millisecond)
		}
	}
}

// laps rations a name's turns. A lap is as many turns as the name has workers.
type laps struct {
	workers int

	mu    sync.Mutex
	turns int
}

// ask reports whether a worker may take another turn: after the time is up, only to finish the lap.
func (l *laps) ask(timeIsUp bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if timeIsUp && l.turns%l.workers == 0 {
		return false
	}
	l.turns++
	return true
}
