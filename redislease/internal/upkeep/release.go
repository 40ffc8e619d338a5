package upkeep

import (
	"time"

	"github.com/fencepost/fencepost/redislease/internal/calls"
)

// This file has every rule for giving an id back (L7):
//
//  1. An id that got no lease is given back once it is retired, if a grant request
//     may have got something under it. Heartbeats and plain renewals never get anything
//     that the id did not have. A request to resume is not counted, since only the
//     holder of an exported lease can say that its work has stopped (L5).
//  2. An id that got a lease is given back only by Release or Carried, and never if it was
//     exported. The first answer to that retires it.
//  3. A retired id is given back again for each grant request that is answered
//     later, since a slow one can run after the release that was meant to undo it.

// debt is what a grant's end owes Redis.
type debt uint8

const (
	owesGiveBack debt = iota // a release with no token, which keeps no minimum hold: no work was done
	owesRelease              // a release with the token
	owesNothing              // the lease was exported
)

// releasing is the part of a Grant that gives it back.
type releasing struct {
	release    *Release // the one that callers share, unless it failed
	releases   int32    // how many they have started
	unanswered int32    // grant requests
	exposed    bool     // one may have got something, and no release was sent since
	retired    bool
	owes       debt
}

// Asked counts a grant request.
func (g *Grant) Asked() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unanswered++
}

// Answered takes the end of a grant request.
func (g *Grant) Answered(mayHold bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unanswered--
	if g.exposed = g.exposed || mayHold; g.retired && mayHold {
		g.startRelease(0, time.Now())
	}
}

// Retire says that nobody will use the id again.
func (g *Grant) Retire() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.retired && (g.exposed || g.unanswered > 0) {
		g.startRelease(0, time.Now())
	}
	g.retired = true
}

// Decline says that no work was done under the lease.
func (g *Grant) Decline() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.owes == owesRelease {
		g.owes = owesGiveBack
	}
}

// Export says that the lease is now somebody else's to release.
func (g *Grant) Export() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.owes = owesNothing
}

// Release gives the lease back, with a floor for the name's next token, or 0. Calls
// share one Release while it serves. An exported lease has none.
func (g *Grant) Release(floor int64, now time.Time) *Release {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.owes == owesNothing {
		return nil
	}
	g.stop()
	if g.release == nil || g.release.floor != floor {
		g.releases++
		g.release = g.startRelease(floor, now)
	}
	return g.release
}

// Carried takes the end of another script that was to release a vacant grant: the release's
// answer and floor if it ran, and whether any copy of the script went unanswered.
func (g *Grant) Carried(answer *calls.Released, floor int64, unanswered bool) {
	g.mu.Lock()
	if unanswered {
		g.releases++
	}
	if answer == nil || answer.Err != nil || g.release != nil {
		g.mu.Unlock()
		return
	}
	g.stop()
	r := newRelease(g, g.token, floor, time.Now())
	g.release, g.releases, g.exposed, r.copies = r, g.releases+1, false, 1
	g.mu.Unlock()
	r.answered(*answer)
}

// Outcome returns what is known of a release so far: a loss that it has shown, and
// why Redis does not have it yet. After an error, the next Release starts afresh.
func (g *Grant) Outcome(r *Release) (calls.Loss, error) {
	result := r.outcome()
	g.mu.Lock()
	defer g.mu.Unlock()
	if result.err != nil && g.release == r {
		g.release = nil
	}
	if g.showsLoss(result) {
		return result.loss, result.err
	}
	return "", result.err
}

// The methods below need mu held.

// showsLoss reports whether a release's answer proves that the lease was lost while
// in use (L5). A revocation does. That the name is another's does only if no earlier
// copy of the release can have freed it, and the lease should still have been live.
// A lease that could have been taken back just then was not lost (L13).
func (g *Grant) showsLoss(r releaseResult) bool {
	onlyCopy := g.releases == 1 && !r.firstCopy.IsZero()
	forgotten := r.loss == calls.Gone && r.server != g.server && g.mayRetake(g.server, r.firstCopy)
	return r.loss == calls.Revoked || g.owes == owesRelease && onlyCopy && !forgotten && r.firstCopy.Before(g.deadline)
}

func (g *Grant) startRelease(floor int64, now time.Time) *Release {
	g.exposed = false
	r := newRelease(g, g.token, floor, now)
	if g.owes == owesGiveBack {
		r.token = 0
	}
	r.start()
	return r
}
