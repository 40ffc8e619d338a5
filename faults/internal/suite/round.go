package suite

import (
	"fmt"
	"slices"
	"time"

	"github.com/fencepost/fencepost/faults/internal/check"
	"github.com/fencepost/fencepost/faults/internal/history"
	"github.com/fencepost/fencepost/faults/internal/rig"
	"github.com/fencepost/fencepost/faults/internal/worker"
	"github.com/fencepost/fencepost/internal/testbed/relay"
)

const (
	ttl           = 400 * time.Millisecond
	takeoverDelay = 100 * time.Millisecond
	crewSize      = 3
	slowName      = "slow"
)

// names are those that faults are aimed at, and whose recovery is timed. On
// Cluster each has a master of its own.
var names = []string{"a", "b", "c"}

// crowd is more names, checked like the others, but not aimed at or timed.
var crowd = []string{"d", "e", "f", "g", "h", "i", "j", "k", "l"}

// round is three workers on one rig, struck by one kind of fault.
type round struct {
	*trial
	fault
	defect worker.Defect
	rig    *rig.Rig
	crew   *rig.Crew

	// Each worker reaches a single Redis through a relay of its own. All reach
	// PostgreSQL through one.
	relays   map[*rig.Worker]*relay.Relay
	sqlRelay *relay.Relay
}

// play runs a round in which the fault strikes the given number of times.
func (f fault) play(t *trial, strikes int, defect worker.Defect) error {
	if f.once {
		strikes = 1
	}
	r := &round{trial: t, fault: f, defect: defect, relays: map[*rig.Worker]*relay.Relay{}}
	defer r.closeRelays()
	rules := check.Rules{Promises: f.promises, TakeoverDelay: takeoverDelay, DirtyReads: f.losesUnacknowledged()}
	return t.stage(f.layout, rules, func(servers *rig.Rig, crew *rig.Crew) error {
		r.rig, r.crew = servers, crew
		if err := r.begin(); err != nil {
			return err
		}
		for range strikes {
			if err := r.strike(); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *round) begin() (err error) {
	if r.rig.Postgres != nil {
		if r.sqlRelay, err = relay.NewOpaque(r.rig.Postgres.Addr()); err != nil {
			return err
		}
	}
	if r.layout.OwnTables {
		if err := r.rig.Postgres.MakeOwnTables(r.ctx, r.defect != worker.NoTrigger); err != nil {
			return err
		}
	}
	for range crewSize {
		if err := r.hire(); err != nil {
			return err
		}
	}
	return r.awaitWork(0)
}

// hire starts a worker. Workers differ in protocol, and in whether a call times
// out within a lease or, by go-redis's default, hangs for many.
func (r *round) hire() (err error) {
	spec := worker.Spec{
		Role: worker.Contend, Seed: r.rand.Uint64(), Servers: r.rig.Servers(), Defect: r.defect,
		TTL: ttl, TakeoverDelay: takeoverDelay, Replicas: r.replicas, Names: names, Slow: slowName, Crowd: crowd,
		Kinds: r.everyKind(), Updates: r.updates, Counter: r.counter,
	}
	if r.twoMasters {
		spec.TTL, spec.Slow = 5*time.Second, ""
	}
	spec.Servers.Protocol = oneOf(r.trial, 2, 3)
	spec.Servers.Timeout = oneOf(r.trial, 0, ttl/2, ttl)
	if r.layout.Redis == rig.Sharded {
		spec.Servers.Timeout = 0 // the proxy passes on one command at a time, so a busy machine makes it slower than the others
		// Names could share a script only when a client has more calls than connections.
		for i := range 40 {
			spec.Crowd = append(slices.Clip(spec.Crowd), fmt.Sprint("crowd", i))
		}
	}
	if r.sqlRelay != nil {
		spec.Servers.Postgres = r.rig.Postgres.DSNVia(r.sqlRelay.Addr())
	}
	if r.layout.OwnTables {
		// A worker can freeze before its commit. Its successor ends it after half of
		// statement_timeout, but without the triggers it would not know whom to end.
		limit := fmt.Sprint("&statement_timeout=", 4*ttl.Milliseconds())
		if r.defect == worker.NoTrigger {
			limit = fmt.Sprint("&idle_in_transaction_session_timeout=", ttl.Milliseconds())
		}
		spec.Servers.OwnTables, spec.Servers.Streams = true, r.layout.Streams
		spec.Servers.Postgres += limit
	}
	var via *relay.Relay
	if r.rig.Server != nil {
		if via, err = relay.New(r.rig.Server.Addr()); err != nil {
			return err
		}
		spec.Servers.Addrs = []string{via.Addr()}
	}
	w, err := r.crew.Start(spec)
	if via != nil {
		r.relays[w] = via
	}
	return err
}

func (r *round) closeRelays() {
	for _, via := range r.relays {
		via.Close()
	}
	if r.sqlRelay != nil {
		r.sqlRelay.Close()
	}
}

func (r *round) strike() error {
	r.pause(0, ttl)
	from, err := r.inject(r)
	if err != nil {
		return err
	}
	if err := r.awaitWork(history.Now()); err != nil {
		return err
	}
	recovered, _ := r.recovered(from)
	r.tally.recoveries = append(r.tally.recoveries, recovered.Sub(from))
	return nil
}

// awaitWork waits until, since the given time, every name has been granted and
// saved, every worker has saved, and a stale write has been refused. So a round
// in which nothing happens cannot pass.
func (r *round) awaitWork(since history.Time) error {
	err := r.await("every name to be granted and saved", func() bool {
		_, ok := r.recovered(since)
		return ok
	})
	for _, w := range r.crew.Live {
		if err == nil {
			err = r.awaitOp(since, "worker "+w.Spec.Process+" to save", func(op *history.Op) bool {
				return op.Process == w.Spec.Process && op.Is(history.Put, history.OK)
			})
		}
	}
	if err == nil && r.everyKind() {
		err = r.awaitEveryKind(since)
	}
	if err == nil && r.updates {
		err = r.awaitCohort(since)
	}
	if err != nil || r.defect == worker.NoTokenCheck || r.defect == worker.NoTrigger {
		return err
	}
	return r.awaitOp(since, "a stale write to be refused", func(op *history.Op) bool { return op.Is(history.Put, history.Fenced) })
}

func (r *round) awaitEveryKind(since history.Time) error {
	granted := func(op *history.Op) bool { return op.Is(history.Acquire, history.OK) }
	for what, fits := range map[string]func(*history.Op) bool{
		"a second holder":    func(op *history.Op) bool { return granted(op) && op.Out.Slot > 0 },
		"a writer":           func(op *history.Op) bool { return granted(op) && op.In.Name == worker.Pool && op.Out.Limit == 0 },
		"a group":            func(op *history.Op) bool { return granted(op) && op.In.Data == worker.InGroup },
		"a minimum hold":     func(op *history.Op) bool { return granted(op) && op.In.MinHold > 0 },
		"a handle to work":   func(op *history.Op) bool { return granted(op) && op.In.Resumes != "" },
		"a handle's refusal": func(op *history.Op) bool { return op.Is(history.Acquire, history.Lost) && op.In.Resumes != "" },
	} {
		if err := r.awaitOp(since, what, fits); err != nil {
			return err
		}
	}
	return nil
}

// recovered returns the time by which every name had a write acknowledged
// under a lease that was granted after from.
func (r *round) recovered(from history.Time) (last history.Time, ok bool) {
	type grant struct {
		process, name string
		token         int64
	}
	granted, saved := map[grant]bool{}, map[string]history.Time{}
	for op := range r.crew.Since(from) {
		if op.Is(history.Acquire, history.OK) {
			granted[grant{op.Process, op.In.Name, op.Out.Token}] = true
		} else if op.Is(history.Put, history.OK) && granted[grant{op.Process, op.In.Name, op.In.Token}] {
			if first, ok := saved[op.In.Name]; !ok || op.Return < first {
				saved[op.In.Name] = op.Return
			}
		}
	}
	for _, name := range names {
		first, ok := saved[name]
		if !ok {
			return 0, false
		}
		last = max(last, first)
	}
	return last, true
}

func (r *round) await(what string, done func() bool) error { return r.crew.Await(r.ctx, what, done) }

// awaitOp waits for a call that fits, among those that had not returned at since.
func (r *round) awaitOp(since history.Time, what string, fits func(*history.Op) bool) error {
	return r.await(what, func() bool {
		for op := range r.crew.Since(since) {
			if fits(op) {
				return true
			}
		}
		return false
	})
}

// awaitTrouble waits until a call by one of victims has failed, or has been
// under way for the given time. An Acquire does that anyway, and does not count.
func (r *round) awaitTrouble(since history.Time, slow time.Duration, victims ...*rig.Worker) error {
	return r.awaitOp(since, "the fault to disturb a call", func(op *history.Op) bool {
		if !op.In.Kind.Remote() || op.In.Kind == history.Acquire {
			return false
		}
		failed := op.Return != history.Never && slices.Contains([]history.Result{history.Failed, history.Unknown, history.Lost}, op.Out.Result)
		return (failed || min(op.Return, history.Now()).Sub(max(op.Call, since)) >= slow) &&
			slices.ContainsFunc(victims, func(w *rig.Worker) bool { return w.Spec.Process == op.Process })
	})
}

// catch returns a worker, frozen at a moment when what it was doing fitted.
func (r *round) catch(what string, fits func(doing) bool) (caught *rig.Worker, err error) {
	// The number of tries depends on timing, so they must not draw on the seed.
	next := r.rand.IntN(crewSize)
	waitErr := r.await(what, func() bool {
		next++
		caught = r.crew.Live[next%len(r.crew.Live)]
		if err = caught.Freeze(); err != nil {
			return true
		}
		if d := doingNow(caught); fits(d) && (d.inPool || !r.everyKind()) && (d.asMember || !r.updates) {
			return true
		}
		err = caught.Thaw()
		return err != nil
	})
	if waitErr != nil {
		return nil, waitErr
	}
	if err != nil {
		return nil, fmt.Errorf("look for %s: %w", what, err)
	}
	return caught, nil
}

// doing is which of names a worker holds, and waits for.
type doing struct {
	holds, waits []string
	inPool       bool // it holds worker.Pool
	asMember     bool // it holds a name with the token after its own last, as in a cohort
}

func (d doing) holding() bool { return len(d.holds) > 0 }

func doingNow(w *rig.Worker) (d doing) {
	now := history.Now()
	held, last, follows := map[string]*history.Op{}, map[string]int64{}, map[*history.Op]bool{}
	for i := range w.Log.Ops {
		switch op := &w.Log.Ops[i]; {
		case !slices.Contains(names, op.In.Name) && op.In.Name != worker.Pool:
		case op.Is(history.Acquire, history.OK):
			held[op.In.Lease] = op
			follows[op], last[op.In.Name] = op.Out.Token == last[op.In.Name]+1, op.Out.Token
			delete(held, op.In.Resumes)
		case op.In.Kind == history.Release:
			delete(held, op.In.Lease)
		case op.In.Kind == history.Acquire && op.Return == history.Never:
			d.waits = append(d.waits, op.In.Name)
		}
	}
	for _, op := range held {
		switch {
		case op.Out.Deadline <= now:
		case op.In.Name == worker.Pool:
			d.inPool = true
		default:
			d.holds, d.asMember = append(d.holds, op.In.Name), d.asMember || follows[op]
		}
	}
	return d
}
