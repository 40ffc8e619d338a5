package scenario

import (
	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/redislease"
)

// saveCheckpoints is the store scenario: each worker holds its own name, and saves as fast as it can.
func saveCheckpoints(r *run) error {
	clients, err := r.connect(r.env.Lease)
	if err != nil {
		return err
	}
	leases := r.acquireAll(clients)
	defer r.releaseAll(leases)
	r.startClock(r.Duration + patience)
	pause.Together(r.Workers, func(i int) { r.keepSaving(clients, leases, i, r.timeIsUp) })
	r.window.Close()
	return nil
}

// keepSaving increments name i's counter, at least once, until done or an error.
func (r *run) keepSaving(clients []client, leases []*redislease.Lease, i int, done func() bool) {
	if leases[i] == nil || r.asking.Err() != nil {
		return
	}
	count, err := r.openCounter(clients[i%len(clients)].store, leases[i], &r.ledgers[i])
	for more := err == nil; more; more = err == nil && !done() {
		err = count.increment()
	}
	if err != nil {
		r.fail(err)
	}
}
