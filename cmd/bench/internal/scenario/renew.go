package scenario

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/internal/testbed/load"
	"github.com/fencepost/fencepost/redislease"
)

const (
	// largeSavers is how many of the renew scenario's holders save in its second half.
	largeSavers = 2
	// shortestRenewTTL leaves room for a slow machine.
	shortestRenewTTL = 3 * time.Second
)

// keepLeases is the renew scenario: many leases are held through a quiet half,
// and then through one in which large checkpoints are saved without a break.
func keepLeases(r *run) error {
	// The TTL shrinks to the duration, so that every lease is renewed in each half.
	ttl := min(cmp.Or(r.env.Lease.TTL, 30*time.Second), max(r.Duration, shortestRenewTTL+latenciesPerTTL*r.Latency))
	half := max(r.Duration/2, ttl*2/5)

	var (
		quiet, busy renewals
		current     atomic.Pointer[renewals]
	)
	opts := r.withTTL(ttl)
	opts.OnEvent = func(e redislease.Event) {
		switch into := current.Load(); {
		case into == nil:
		case e.Kind == redislease.Renewed:
			into.record(e)
			r.progress.Renewals.Add(1)
		case e.Kind == redislease.RenewFailed:
			r.fail(e.Err)
		}
	}
	clients, err := r.connect(opts)
	if err != nil {
		return err
	}
	leases := r.acquireAll(clients)
	// The release of a lease that was lost fails, and so is counted.
	defer r.releaseAll(leases)

	r.startClock(2*half + patience + time.Duration(r.Names)*time.Millisecond)
	current.Store(&quiet)
	pause.For(r.asking, half)
	current.Store(&busy)
	end := time.Now().Add(half)
	pause.Together(min(r.Workers, r.Names), func(i int) {
		r.keepSaving(clients, leases, i, func() bool { return time.Now().After(end) || r.asking.Err() != nil })
	})
	current.Store(nil)
	r.window.Close()

	r.result.Renewing, r.result.DuringSaves = quiet.summarise(ttl), busy.summarise(ttl)
	if r.progress.Renewals.Load() == 0 {
		return errors.New("no lease was renewed")
	}
	return nil
}

// renewals gathers the renewals in one half of the scenario.
type renewals struct {
	latencies load.Histogram

	mu        sync.Mutex
	leastLeft time.Duration
}

func (n *renewals) record(e redislease.Event) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.latencies.Record(e.Latency); n.latencies.Count() == 1 || e.Remaining < n.leastLeft {
		n.leastLeft = e.Remaining
	}
}

func (n *renewals) summarise(ttl time.Duration) *Renewing {
	latency := latencyOf(&n.latencies)
	n.mu.Lock()
	defer n.mu.Unlock()
	return &Renewing{Renewals: n.latencies.Count(), Renew: latency, LeastLeftMS: load.Millis(n.leastLeft), TTLMS: load.Millis(ttl)}
}
