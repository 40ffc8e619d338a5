package upkeep

import (
	"time"

	"github.com/fencepost/fencepost/redislease/internal/calls"
)

// One grant can serve several holders in turn: the members of a cohort.

// showAfter is how soon Redis is told which member has the lease. Most turns are over by then.
const showAfter = 50 * time.Millisecond

// nobody holds a grant that is between holders, and keeps it renewed.
type nobody struct{}

func (nobody) Err() error      { return nil }
func (nobody) Renewed(Renewal) {}

// Vacate is Stop for a holder whose work has ended, but whose grant must last until PassTo or Release.
func (g *Grant) Vacate() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.holder != nil {
		g.holder = nobody{}
	}
}

// Standing returns a vacant grant's deadline, and any loss that a renewal has met.
func (g *Grant) Standing() (time.Time, calls.Loss) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.deadline, g.loss
}

// MayPass reports whether the grant is fit for another holder: it is not lost, it has time
// left, and its server has not changed, where a reserved token could be below a new one.
func (g *Grant) MayPass(now time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.mayPass(now)
}

// PassTo is Hold for a vacant grant, and one of the tokens that it reserved. Of s it takes
// Token, Label, Manual and Now. It reports false, and does nothing, unless the grant MayPass.
func (g *Grant) PassTo(h Holder, s Start) (deadline time.Time, provisional, ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.mayPass(s.Now) {
		return time.Time{}, false, false
	}
	if at := s.Now.Add(showAfter); !g.unshown && at.Before(g.renewAt) {
		g.renewAt = at
	}
	g.holder, g.token, g.label, g.owes, g.passed, g.unshown = h, s.Token, s.Label, owesRelease, true, true
	g.manual = s.Manual
	g.arm()
	return g.deadline, g.provisional, true
}

// mayPass needs mu held.
func (g *Grant) mayPass(now time.Time) bool {
	return g.holder != nil && !g.moved && !g.server.Replaced() && g.deadline.Sub(now) >= g.Terms.Period()/3
}
