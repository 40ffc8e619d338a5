package suite

import (
	"github.com/fencepost/fencepost/faults/internal/history"
	"github.com/fencepost/fencepost/faults/internal/rig"
	"github.com/fencepost/fencepost/internal/testbed/relay"
)

// demote swaps a master and its replica, and moves their one address only once
// the old master has refused a write. It closes no connection.
func demote(r *round) (history.Time, error) {
	return r.witnessed(kept, func(*witness) (history.Time, error) {
		old, next := r.rig.Pair[0], r.rig.Pair[1]
		if err := old.Do("CONFIG", "RESETSTAT").Err(); err != nil {
			return 0, err
		}
		r.crew.Note("FAILOVER from %s to %s", old.Addr(), next.Addr())
		if err := old.HandOver(next); err != nil {
			return 0, err
		}
		if err := r.awaitReply(old, "READONLY"); err != nil {
			return 0, err
		}
		r.pause(0, ttl/2)
		r.rig.Pair[0], r.rig.Pair[1] = next, old
		r.rig.Address.Redirect(next.Addr())
		return r.crew.Note("the address leads to %s", next.Addr()), nil
	})
}

// proxyErrors puts a proxy's own errors in place of the replies to scripts that
// ran, and then has the proxy answer everything itself.
func proxyErrors(r *round) (history.Time, error) {
	for range volleys {
		text := oneOf(r.trial, "upstream failure", "ERR Connection timed out")
		r.crew.Note("replacing replies with %q", text)
		traps, err := r.trap(func(via *relay.Relay, m relay.Match) *relay.Trap { return via.ReplaceReply(m, text) })
		if err != nil {
			return 0, err
		}
		release(traps)
	}
	return r.partition(`"no upstream host"`,
		func(via *relay.Relay) { via.AnswerAll("no upstream host") },
		func(at history.Time, victims []*rig.Worker) error { return r.awaitTrouble(at, ttl/2, victims...) })
}
