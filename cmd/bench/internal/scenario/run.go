package scenario

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/internal/testbed/load"
	"github.com/fencepost/fencepost/redislease"
)

const (
	// patience is how long calls under way may take once a scenario is told to stop.
	patience = 10 * time.Second
	// afterError keeps a worker from spinning on an error that comes at once.
	afterError = 50 * time.Millisecond
)

// Progress counts what a running scenario has done. Any goroutine may read it.
type Progress struct {
	Grants, Saves, Renewals atomic.Int64
	Errors                  load.Errors
}

// run is the state of one scenario while it runs.
type run struct {
	Scenario
	env      Env
	progress *Progress

	// interrupt is the caller's context. asking ends with it or by stopAsking,
	// and bounds waits for a name. calls outlasts asking by patience, so that
	// saves and releases under way are finished rather than left unknown.
	interrupt, asking, calls context.Context
	stopAsking, stopCalls    context.CancelFunc

	started time.Time
	window  *load.Window
	ledgers []load.Ledger
	reader  fencedstore.Store // for the final reading of the counters
	opened  []io.Closer

	saves      load.Histogram
	unfinished atomic.Int64
	// result holds the fields that only some scenarios set.
	result Result
}

func newRun(ctx context.Context, s Scenario, env Env, progress *Progress) *run {
	r := &run{Scenario: s, env: env, progress: progress, interrupt: ctx, window: load.NewWindow(s.Workers), ledgers: make([]load.Ledger, s.Names)}
	r.asking, r.stopAsking = context.WithCancel(ctx)
	r.calls, r.stopCalls = context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(r.asking, func() {
		pause.For(r.calls, patience)
		r.stopCalls()
	})
	for i := range r.ledgers {
		r.ledgers[i].Name = s.Name + "/" + strconv.Itoa(i)
	}
	return r
}

// A client is what one process would have.
type client struct {
	leases *redislease.Client
	store  fencedstore.Store
}

// connect makes the scenario's clients.
func (r *run) connect(opts redislease.Options) ([]client, error) {
	clients := make([]client, r.Clients)
	for i := range clients {
		rdb, err := r.dial()
		if err != nil {
			return nil, err
		}
		if clients[i].leases, err = r.newLeases(rdb, opts); err != nil {
			return nil, err
		}
		if clients[i].store, err = r.newStore(rdb); err != nil {
			return nil, err
		}
	}
	r.reader = clients[0].store
	return clients, nil
}

func (r *run) dial() (redis.UniversalClient, error) {
	rdb, err := r.env.Dial()
	if err == nil {
		r.opened = append(r.opened, rdb)
	}
	return rdb, err
}

func (r *run) newLeases(rdb redis.UniversalClient, opts redislease.Options) (*redislease.Client, error) {
	leases, err := redislease.New(rdb, opts)
	if err == nil {
		r.opened = append(r.opened, leases)
	}
	return leases, err
}

// withTTL returns the configured options with another TTL, and its defaults for the rest of the timing.
func (r *run) withTTL(ttl time.Duration) redislease.Options {
	opts := r.env.Lease
	opts.TTL, opts.RenewEvery, opts.WarnBefore, opts.TakeoverDelay = ttl, 0, 0, 0
	return opts
}

func (r *run) close() {
	r.stopAsking()
	r.stopCalls()
	for _, closer := range slices.Backward(r.opened) {
		// All that a failed Close leaves is keys, and they are swept up afterwards.
		_ = closer.Close()
	}
}

// startClock starts the measured time, and stops all waiting after limit.
func (r *run) startClock(limit time.Duration) {
	r.started = time.Now()
	r.window.Open()
	timer := time.AfterFunc(max(limit, r.Duration), r.stopAsking) // max, in case limit overflowed
	context.AfterFunc(r.asking, func() { timer.Stop() })
}

func (r *run) timeIsUp() bool { return time.Since(r.started) >= r.Duration || r.asking.Err() != nil }

func (r *run) fail(err error) { r.progress.Errors.Add(err) }

// acquire waits for a name and enters the grant in its ledger. It returns nil
// if the wait failed or the scenario stopped.
func (r *run) acquire(leases *redislease.Client, l *load.Ledger, opts ...redislease.Option) *redislease.Lease {
	lease, err := leases.Acquire(r.asking, l.Name, opts...)
	switch {
	case err == nil:
		l.Granted(lease)
		r.progress.Grants.Add(1)
		return lease
	case r.asking.Err() != nil && !errors.Is(err, redislease.ErrUnavailable):
		r.unfinished.Add(1)
	default:
		r.fail(err)
		pause.For(r.asking, afterError)
	}
	return nil
}

func (r *run) release(lease *redislease.Lease, l *load.Ledger) {
	l.Done(lease)
	if err := lease.Release(r.calls); err != nil {
		r.fail(err)
	}
}

// acquireAll takes every name before the clock starts, sharing them among the
// clients. It stops the scenario if grants dry up, and leaves those leases nil.
func (r *run) acquireAll(clients []client) []*redislease.Lease {
	watchdog := time.AfterFunc(patience, func() {
		r.fail(fmt.Errorf("no lease was granted for %v", patience))
		r.stopAsking()
	})
	defer watchdog.Stop()
	leases := make([]*redislease.Lease, r.Names)
	r.eachName(func(i int) {
		if r.asking.Err() != nil {
			return
		}
		if leases[i] = r.acquire(clients[i%len(clients)].leases, &r.ledgers[i]); leases[i] != nil {
			watchdog.Reset(patience)
		}
	})
	return leases
}

func (r *run) releaseAll(leases []*redislease.Lease) {
	r.eachName(func(i int) {
		if leases[i] != nil {
			r.release(leases[i], &r.ledgers[i])
		}
	})
}

// eachName calls do for every name, many at a time, until calls are stopped.
func (r *run) eachName(do func(i int)) {
	_ = load.Each(r.Names, 256, func(i int) error {
		do(i)
		return r.calls.Err()
	})
}

func (r *run) summarise() Result {
	res := r.result
	res.Scenario, res.Workers, res.Clients, res.Names = r.Name, r.Workers, r.Clients, r.Names
	res.HoldMS, res.PayloadBytes, res.Unfenced = load.Millis(r.Hold), r.Payload, r.Unfenced
	res.Permits = r.Permits
	res.Grants, res.Saves = r.progress.Grants.Load(), r.progress.Saves.Load()
	if seconds := r.window.Length().Seconds(); seconds > 0 {
		res.Seconds = rounded(seconds, 3)
		res.GrantsPerSec = rounded(float64(res.Grants)/seconds, 1)
		res.SavesPerSec = rounded(float64(res.Saves)/seconds, 1)
	}
	res.Wait, res.Save, res.Unfinished = latencyOf(&r.window.Waits), latencyOf(&r.saves), r.unfinished.Load()
	res.Findings = load.Total(r.ledgers)
	if res.Grants == 0 && r.interrupt.Err() == nil {
		r.fail(fmt.Errorf("no lease was granted in %v", r.window.Length().Round(time.Millisecond)))
	}
	if res.Errors = r.progress.Errors.Count(); res.Errors > 0 {
		res.FirstError = r.progress.Errors.First().Error()
	}
	return res
}
