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
	HandOff func(message string, from *batch.Server)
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

	mu      sync.Mutex
	token   int64 // 0 until Hold
	label   string
	passed  bool // to a cohort's member, with a reserved token
	unshown bool // and Redis does not know that token yet
	renewing
	retaking
	releasing
}

// NewGrant makes an id for a name's key. Nothing is sent.
func (k *Keeper) NewGrant(key string, terms *calls.Terms) *Grant {
	g := &Grant{keeper: k, Claim: calls.Claim{Terms: terms, Key: [1]string{key}, ID: calls.NewID()}}
	g.alarm.Owner = g
	return g
}

// Start is how a lease began.
type Start struct {
	Token       int64
	Label       string
	Server      *batch.Server
	Sent, Now   time.Time // its deadline counts from Sent
	Provisional bool      // for a place's period, not the TTL
	Manual      bool      // it is not renewed in the background
}

// Hold starts the upkeep of a lease that Redis has granted, and returns its local deadline.
func (g *Grant) Hold(h Holder, s Start) time.Time {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.holder, g.token, g.label, g.manual, g.owes = h, s.Token, s.Label, s.Manual, owesRelease
	g.server, g.granted = s.Server, s.Now
	if s.Provisional {
		g.inherit(s.Sent, s.Now)
	} else {
		g.extend(s.Sent)
	}
	g.arm()
	return g.deadline
}
