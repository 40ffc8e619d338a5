package upkeep

import (
	"errors"
	"time"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/redislease/internal/calls"
)

// retaking is the part of a Grant that keeps it through a restart or a failover (L13).
type retaking struct {
	server  *batch.Server // that last confirmed it
	moved   bool          // it is not the one that granted it
	granted time.Time     // when the answer or message came
}

// Confirm renews the lease at once, even a manual one, if its server has been replaced
// or has come near to evicting it since it last confirmed it.
func (g *Grant) Confirm() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if now := time.Now(); g.holder != nil && g.isOutdated() && now.Before(g.deadline) {
		if g.renewal != nil && !g.awaited {
			g.withdraw()
		}
		g.renewNow(now)
		g.arm()
	}
}

// The methods below need mu held.

func (g *Grant) isOutdated() bool { return g.unshown || g.server.Outdates(g.confirmed) }

// mayRetake reports whether the lease can be taken back if a server has lost it.
func (g *Grant) mayRetake(from *batch.Server, now time.Time) bool {
	return g.Terms.Limit() == 1 && from.Replaced() && now.Sub(from.LastHeard()) < batch.Memory
}

// retake is a renewal that can make a record, so it counts as a grant request.
func (g *Grant) retake(now time.Time, done func(calls.Renewal)) *batch.Op {
	g.unanswered++
	return g.Retake(g.server.Latest(), calls.Retake{
		Token: g.token, Label: g.label, Hold: g.Terms.MinHold - now.Sub(g.granted),
		Granted: g.granted, NotAfter: g.server.LastHeard().Add(batch.Memory), Deadline: g.deadline,
	}, func(answer calls.Renewal) {
		g.Answered(answer.Loss == "")
		done(answer)
	})
}

// isPremature reports whether a renewal that was sent for one server met a loss on its
// successor, where the lease has yet to be taken back.
func (g *Grant) isPremature(sent sentRenewal, answer calls.Renewal, now time.Time) bool {
	return answer.Loss != "" && sent.op.On == nil && answer.Server != sent.server && g.mayRetake(sent.server, now)
}

// followMove stops taking back on a Cluster's master that no longer has the name's slot.
func (g *Grant) followMove(sent sentRenewal, answer calls.Renewal) {
	if errors.Is(answer.Err, batch.ErrOtherServer) && !sent.op.On.Replaced() && !answer.Server.Replaced() {
		g.server, g.moved = answer.Server, true
	}
}
