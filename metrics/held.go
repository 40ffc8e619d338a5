package metrics

import (
	"maps"
	"sync"
	"time"

	"github.com/fencepost/fencepost/redislease"
)

// minSweep is the size below which heldSet is swept only by scrapes.
const minSweep = 1024

// heldSet follows the deadlines of the leases that this process holds.
//
// A client drops events rather than delay a renewal, so any of them may be
// missing. The set therefore heals both ways: every event of a live lease
// enters it, and its deadline takes it out.
type heldSet struct {
	mu      sync.Mutex
	leases  map[grant]heldLease
	sweepAt int // the size at which record sweeps, in case nobody scrapes
}

// grant tells a lease from the next one of its name, which another client in
// this process may report before the first has reported its end.
type grant struct {
	name  string
	token int64
}

type heldLease struct {
	deadline    time.Time
	provisional bool
	alertedAt   time.Duration // what was left at the Expiring event; 0 outside an alert
}

func (l heldLease) expiring() bool { return l.alertedAt > 0 }

// heldSummary is what a scrape reports of a heldSet.
type heldSummary struct {
	held, expiring int
	least          minimum
}

// minimum is the least of the durations it was shown, if there were any.
type minimum struct {
	value time.Duration
	set   bool
}

func (m *minimum) show(d time.Duration) {
	if !m.set || d < m.value {
		*m = minimum{value: d, set: true}
	}
}

func (h *heldSet) record(e redislease.Event) {
	h.mu.Lock()
	defer h.mu.Unlock()

	id := grant{e.Name, e.Token}
	lease := heldLease{deadline: e.Deadline, provisional: e.Provisional, alertedAt: h.leases[id].alertedAt}
	left := e.Deadline.Sub(e.Time)
	switch e.Kind {
	case redislease.ServerChanged:
		return
	case redislease.Lost, redislease.Released:
		delete(h.leases, id)
		return
	case redislease.Expiring:
		lease.alertedAt = left
	case redislease.Recovered:
		lease.alertedAt = 0
	case redislease.Renewed, redislease.RenewSlow:
		lease.provisional = false // the event tells how it was before the renewal
		if left > lease.alertedAt {
			lease.alertedAt = 0 // in case Recovered is dropped
		}
	case redislease.Granted, redislease.RenewFailed:
	default:
		return
	}
	if h.leases == nil {
		h.leases = make(map[grant]heldLease)
	}
	h.leases[id] = lease
	if len(h.leases) >= max(h.sweepAt, minSweep) {
		h.sweep(time.Now())
	}
}

func (h *heldSet) summarize() heldSummary {
	h.mu.Lock()
	defer h.mu.Unlock()

	now := time.Now()
	h.sweep(now)
	sum := heldSummary{held: len(h.leases)}
	for _, lease := range h.leases {
		if lease.expiring() {
			sum.expiring++
		}
		// A lease that was just handed over is short by design.
		if lease.expiring() || !lease.provisional {
			sum.least.show(lease.deadline.Sub(now))
		}
	}
	return sum
}

// sweep forgets the leases whose deadline has passed. The caller holds h.mu.
func (h *heldSet) sweep(now time.Time) {
	maps.DeleteFunc(h.leases, func(_ grant, lease heldLease) bool { return !lease.deadline.After(now) })
	h.sweepAt = 2 * len(h.leases)
}
