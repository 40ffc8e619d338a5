package upkeep

import (
	"errors"
	"time"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/redislease/internal/calls"
	"github.com/fencepost/fencepost/redislease/internal/schedule"
)

// extendAfter spares a handed-over lease its extension if the work is brief.
const extendAfter = 100 * time.Millisecond

var errUndecided = calls.Unavailable(errors.New("the answer was out of date when it came"))

// renewing is the part of a Grant that keeps it alive.
type renewing struct {
	holder      Holder // nil before Hold and after Stop
	deadline    time.Time
	confirmed   time.Time // when the request that it counts from was sent
	renewAt     time.Time
	alarm       schedule.Entry
	loss        calls.Loss // that a renewal met
	renewal     *batch.Op  // the latest unanswered one
	failures    int32      // in a row
	awaited     bool       // that renewal has a caller
	manual      bool
	provisional bool
}

// Renewal is how one ended. It succeeded if it has neither an error nor a loss.
type Renewal struct {
	Latency  time.Duration
	Deadline time.Time // the grant's, afterwards
	Loss     calls.Loss
	Err      error
	Outdated bool // it failed, but a later one has succeeded
	Retaken  bool
	Moved    *batch.Server // if another server than before confirmed it
}

// Stop ends the renewals for good.
func (g *Grant) Stop() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stop()
}

// LeaveRenewalToHolder ends the background renewals. The holder calls Renew.
func (g *Grant) LeaveRenewalToHolder() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.manual = true
}

// Renew sends a renewal now, unless the grant has stopped. The channel gets its
// error or nil, after the holder was told, and may first get one for being overdue.
func (g *Grant) Renew() <-chan error {
	done := make(chan error, 2)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.holder != nil {
		g.sendRenewal(time.Now(), done)
	}
	return done
}

// Tick runs when a renewal is due.
func (g *Grant) Tick() {
	g.mu.Lock()
	holder := g.holder
	g.mu.Unlock()
	if holder == nil || holder.Err() != nil {
		return
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	if !g.renewsItself() || !now.Before(g.deadline) {
		return
	}
	if !now.Before(g.renewAt) {
		g.renewNow(now)
	}
	g.arm()
}

// sentRenewal is what a Grant remembers of one until it is answered.
type sentRenewal struct {
	op     *batch.Op
	asked  time.Time
	server *batch.Server // the grant's, then
	token  int64         // likewise
}

// renewed takes Redis's answer to a renewal, on a flight's goroutine. It returns the
// error for a caller who waits for it.
func (g *Grant) renewed(sent *sentRenewal, answer calls.Renewal) error {
	g.mu.Lock()
	now, holder := time.Now(), g.holder
	if holder == nil || !now.Before(g.deadline) { // a reply that comes after the deadline revives nothing
		g.mu.Unlock()
		return errUndecided
	}
	if g.renewal == sent.op {
		g.renewal = nil
	}
	overtaken := answer.Loss == calls.Taken && sent.token != g.token // by a later member's renewal
	if overtaken || g.isPremature(*sent, answer, now) {
		if g.renewal == nil && g.isOutdated() { // else another renewal has told, or will
			g.renewAt = now
			g.arm()
		}
		g.mu.Unlock()
		return errUndecided
	}
	r := Renewal{Latency: now.Sub(sent.asked), Loss: answer.Loss, Err: answer.Err, Retaken: answer.Retaken}
	switch {
	case answer.Err != nil:
		g.followMove(*sent, answer)
		r.Outdated = !g.provisional && !sent.asked.After(g.confirmed) && !g.isOutdated()
		if !r.Outdated {
			g.failures++
			g.renewAt = now.Add(calls.RetryIn(int(g.failures), min(g.deadline.Sub(now)/3, time.Second)))
		}
	case answer.Loss != "":
		g.loss = answer.Loss
		g.stop()
	default:
		if g.server != answer.Server {
			g.server, g.moved, r.Moved = answer.Server, true, answer.Server
		}
		g.unshown = g.unshown && sent.token != g.token
		g.extend(answer.Sent)
		if g.renewal != nil && !g.awaited && !g.unshown { // a repeat would only hold up other leases
			g.withdraw()
		}
	}
	g.arm()
	r.Deadline = g.deadline
	g.mu.Unlock()
	holder.Renewed(r)
	return answer.Err
}

// The methods below need mu held.

func (g *Grant) renewsItself() bool { return g.holder != nil && (!g.manual || g.isOutdated()) }

func (g *Grant) renewNow(now time.Time) {
	// If this one hangs, another goes while there is still time.
	g.renewAt = now.Add(min(max(g.deadline.Sub(now)/3, 5*time.Millisecond), 2*time.Second))
	if g.renewal == nil || !g.renewal.Queued() {
		g.sendRenewal(now, nil)
	}
}

func (g *Grant) sendRenewal(now time.Time, done chan<- error) {
	sent := &sentRenewal{asked: now, server: g.server, token: g.token}
	answered := func(answer calls.Renewal) {
		if err := g.renewed(sent, answer); done != nil {
			done <- err
		}
	}
	if g.mayRetake(g.server, now) {
		sent.op = g.retake(now, answered)
	} else {
		var member []string
		if g.passed {
			member = []string{g.label}
		}
		sent.op = g.Claim.Renew(g.token, member, g.deadline, answered)
	}
	if done != nil {
		sent.op.Overdue = func(r batch.Result) { done <- calls.Classify(r.Err) }
	}
	g.renewal, g.awaited = sent.op, done != nil
	g.keeper.Submit(sent.op)
}

// withdraw takes back the latest renewal, if it has not left.
func (g *Grant) withdraw() {
	if g.renewal.Withdraw() {
		if g.renewal.On != nil {
			g.unanswered--
		}
		g.renewal = nil
	}
}

// extend counts a full TTL from when a successful request was sent. Replies
// can come out of order, so it never moves the deadline back.
func (g *Grant) extend(sent time.Time) {
	g.provisional, g.failures = false, 0
	if deadline := calls.SafeUntil(sent, g.Terms.TTL); deadline.After(g.deadline) {
		g.deadline, g.confirmed = deadline, sent
		g.renewAt = sent.Add(min(g.Terms.RenewEvery, deadline.Sub(sent)*19/20))
	}
	if g.isOutdated() { // this answer is older than a change that Confirm has seen
		g.renewAt = sent
	}
}

// inherit gives a handed-over lease the deadline of its place.
func (g *Grant) inherit(sent, now time.Time) {
	g.provisional, g.confirmed = true, sent
	g.deadline = calls.SafeUntil(sent, g.Terms.Period())
	g.renewAt = now.Add(min(extendAfter, g.Terms.RenewEvery, g.deadline.Sub(now)/8))
}

func (g *Grant) arm() {
	if g.renewsItself() {
		g.keeper.renewals.Set(&g.alarm, g.renewAt)
	}
}

func (g *Grant) stop() {
	g.holder = nil
	g.keeper.renewals.Remove(&g.alarm)
	if g.renewal != nil {
		g.withdraw()
		g.renewal = nil
	}
}
