package redislease

import (
	"errors"
	"slices"
	"time"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/joint"
	"github.com/fencepost/fencepost/redislease/internal/upkeep"
)

const maxTurn = time.Second

var errTurnOver = errors.New("the grant cannot serve another member")

// WithCohort lets a client's waiters for a name share one grant, which spares each of them
// the round trip of a hand-off. When one of them is granted, the client has a turn. Until
// turn has passed, a release hands the name in memory to the next of those that were already
// waiting, with the same TTL and turn, when it began. Each gets a Lease of its own, with a
// higher token.
//
// This bends the order: anyone else waits at most one turn and one hold for each client's
// turn ahead of it. turn is at most 1s, and 0 undoes Options.Cohort. The lease must be
// exclusive, with no minimum hold or minimum token.
func WithCohort(turn time.Duration) Option {
	return func(r *request) error {
		r.Turn, r.turnAsked = turn, true
		return checkTurn(turn)
	}
}

func checkTurn(turn time.Duration) error {
	if turn < 0 || turn > maxTurn {
		return invalid("a cohort's turn of %v is outside 0 to 1s", turn)
	}
	return nil
}

// cohortKey is what the members of a cohort have in common.
type cohortKey struct {
	name      string
	ttl, turn time.Duration
	manual    bool
}

// member is an acquisition's part in a cohort, under the client's mu. Each member keeps its
// own place in Redis's line until it has a lease, so a turn can end anywhere.
type member struct {
	number uint64 // by arrival, from 1; 0 while it is not in the cohort
	placed bool   // Redis has said that it has a place
	passed *turn  // that is waiting for it to accept
}

func (a *acquisition) cohortKey() cohortKey {
	return cohortKey{a.name, a.ttl, a.Turn, a.manual && !a.inGroup}
}

// joinCohort is called before the first request is sent, since answers can come in another
// order than the line's, and again with each answer that gives a place.
func (a *acquisition) joinCohort(placed bool) {
	if a.Turn == 0 || !a.Waits {
		return
	}
	c := a.c
	c.mu.Lock()
	defer c.mu.Unlock()
	if a.placed = placed; a.number == 0 && a.passed == nil {
		c.arrivals++
		a.number = c.arrivals
		c.cohorts[a.cohortKey()] = append(c.cohorts[a.cohortKey()], a)
	}
}

// takePassed returns a turn that has been passed to the acquisition, once. If leave is
// set, none is passed to it afterwards.
func (a *acquisition) takePassed(leave bool) *turn {
	a.c.mu.Lock()
	defer a.c.mu.Unlock()
	if leave && a.number != 0 {
		a.c.dropMember(a.cohortKey(), slices.Index(a.c.cohorts[a.cohortKey()], a))
	}
	t := a.passed
	a.passed = nil
	return t
}

// dropMember needs mu held.
func (c *Client) dropMember(key cohortKey, i int) {
	members := c.cohorts[key]
	members[i].number = 0
	switch {
	case len(members) == 1:
		delete(c.cohorts, key)
	case i == 0: // the usual one, which must not cost more in a long line
		members[0], c.cohorts[key] = nil, members[1:]
	default:
		c.cohorts[key] = slices.Delete(members, i, i+1)
	}
}

// turn is a grant that a cohort shares. It belongs to one member at a time: to its Lease,
// or to its acquisition until that accepts it or passes it on.
type turn struct {
	c     *Client
	key   cohortKey
	grant *upkeep.Grant
	ends  time.Time
	last  uint64 // the number of the last member who was waiting when it began

	token, lastToken int64 // the latest in use, and the last that is reserved

	// An Update's save may have opened the checkpoint for the next token, in this store.
	opened   *batch.Result
	openedIn *joint.Store
}

func (a *acquisition) beginTurn(token, reserved int64) *turn {
	if a.Turn == 0 || reserved == 0 {
		return nil
	}
	a.c.mu.Lock()
	defer a.c.mu.Unlock()
	return &turn{
		c: a.c, key: a.cohortKey(), grant: a.grant, ends: time.Now().Add(a.Turn), last: a.c.arrivals,
		token: token, lastToken: token + reserved,
	}
}

// next reports whether a member would get the name now, and the store of its job, if any.
// With take set, that member leaves the cohort, and is given the turn.
func (t *turn) next(now time.Time, take bool) (found bool, store *joint.Store) {
	if t == nil || t.token == t.lastToken || !now.Before(t.ends) || !t.grant.MayPass(now) {
		return false, nil
	}
	t.c.mu.Lock()
	defer t.c.mu.Unlock()
	members := t.c.cohorts[t.key]
	if len(members) == 0 || members[0].number > t.last || !members[0].placed {
		return false, nil
	}
	a := members[0]
	if take {
		t.c.dropMember(t.key, 0)
		a.passed = t
		a.Tick()
	}
	return true, a.store()
}

// passOn gives a turn whose grant is vacant to the next member, or else releases it.
func (t *turn) passOn() {
	if found, _ := t.next(time.Now(), true); !found {
		t.grant.Release(0, time.Now())
	}
}
