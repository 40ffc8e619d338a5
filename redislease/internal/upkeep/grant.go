// Package upkeep is a lease as Redis sees it: a random id, its deadline, its renewal
// and its release. What the caller sees is a [Holder].
//
// A Holder may call a Grant with its own lock held. So a Grant never calls its Holder
// with a lock held.
package upkeep

import (
	"context"
	"sync"
	"time"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/redislease/internal/calls"
	"github.com/fencepost/fencepost/redislease/internal/schedule"
)

// Keeper is what the grants of one client share.
type Keeper struct {
	Submit func(*batch.Op)
	// Life ends when failed releases are no longer to be repeated.
	Life context.Context
	// HandOff takes the messages that come back with a release.
	HandOff func(message string)
	// Releasing counts the releases that have not finished.
	Releasing func(change int)

	renewals, releases schedule.Schedule
}

// Holder is whoever uses a grant. None of its methods may block.
type Holder interface {
	// Err is non-nil once the holder has ended. A renewal is sent only after a nil.
	Err() error
	// Renewed is told how each renewal ended.
	Renewed(Renewal)
}

// Grant is one id, from the first request for the name until the id is given back.
type Grant struct {
	calls.Claim
	keeper *Keeper

	mu    sync.Mutex
	token int64 // 0 until Hold
	renewing
	releasing
}

// NewGrant makes an id for a name's key. Nothing is sent.
func (k *Keeper) NewGrant(key string, terms *calls.Terms) *Grant {
	g := &Grant{keeper: k, Claim: calls.Claim{Terms: terms, Key: [1]string{key}, ID: calls.NewID()}}
	g.alarm.Owner = g
	return g
}

// Hold starts the upkeep of a lease that Redis has granted, and returns its local
// deadline. That counts from sent, for a place's period if the lease is provisional
// and otherwise for the TTL. It is renewed in the background unless manual is set.
func (g *Grant) Hold(h Holder, token int64, sent, now time.Time, provisional, manual bool) time.Time {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.holder, g.token, g.manual, g.owes = h, token, manual, owesRelease
	if provisional {
		g.inherit(sent, now)
	} else {
		g.extend(sent)
	}
	g.arm()
	return g.deadline
}
