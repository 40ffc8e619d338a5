package upkeep

import (
	"time"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/redislease/internal/calls"
	"github.com/fencepost/fencepost/redislease/internal/schedule"
)

// extendAfter spares a handed-over lease its extension if the work is brief.
const extendAfter = 100 * time.Millisecond

// renewing is the part of a Grant that keeps it alive.
type renewing struct {
	holder      Holder // nil before Hold and after Stop
	deadline    time.Time
	renewAt     time.Time
	alarm       schedule.Entry
	renewal     *batch.Op // the latest unanswered one
	failures    int32     // in a row
	awaited     bool      // that renewal has a caller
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
	g.keeper.renewals.Remove(&g.alarm)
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
	if g.holder == nil || g.manual || !now.Before(g.deadline) {
		return
	}
	if !now.Before(g.renewAt) {
		// If this one hangs, another goes while there is still time.
		g.renewAt = now.Add(min(max(g.deadline.Sub(now)/3, 5*time.Millisecond), 2*time.Second))
		if g.renewal == nil || !g.renewal.Queued() {
			g.sendRenewal(now, nil)
		}
	}
	g.arm()
}

// renewed takes Redis's answer to a renewal, on a flight's goroutine.
func (g *Grant) renewed(op *batch.Op, asked time.Time, answer calls.Renewal) {
	g.mu.Lock()
	now, holder := time.Now(), g.holder
	if holder == nil || !now.Before(g.deadline) { // a reply that comes after the deadline revives nothing
		g.mu.Unlock()
		return
	}
	if g.renewal == op {
		g.renewal = nil
	}
	r := Renewal{Latency: now.Sub(asked), Loss: answer.Loss, Err: answer.Err}
	switch {
	case answer.Err != nil:
		r.Outdated = !g.provisional && !calls.SafeUntil(asked, g.Terms.TTL).After(g.deadline)
		if !r.Outdated {
			g.failures++
			g.renewAt = now.Add(calls.RetryIn(int(g.failures), min(g.deadline.Sub(now)/3, time.Second)))
		}
	case answer.Loss != "":
		g.stop()
	default:
		g.extend(answer.Sent)
		if g.renewal != nil && !g.awaited && g.renewal.Withdraw() { // a repeat would only hold up other leases
			g.renewal = nil
		}
	}
	g.arm()
	r.Deadline = g.deadline
	g.mu.Unlock()
	holder.Renewed(r)
}

// The methods below need mu held.

func (g *Grant) sendRenewal(now time.Time, done chan<- error) {
	var op *batch.Op
	op = g.Claim.Renew(g.token, g.deadline, func(answer calls.Renewal) {
		if g.renewed(op, now, answer); done != nil {
			done <- answer.Err
		}
	})
	if done != nil {
		op.Overdue = func(r batch.Result) { done <- calls.Classify(r.Err) }
	}
	g.renewal, g.awaited = op, done != nil
	g.keeper.Submit(op)
}

// extend counts a full TTL from when a successful request was sent. Replies
// can come out of order, so it never moves the deadline back.
func (g *Grant) extend(sent time.Time) {
	g.provisional, g.failures = false, 0
	if deadline := calls.SafeUntil(sent, g.Terms.TTL); deadline.After(g.deadline) {
		g.deadline = deadline
		g.renewAt = sent.Add(min(g.Terms.RenewEvery, deadline.Sub(sent)*19/20))
	}
}

// inherit gives a handed-over lease the deadline of its place.
func (g *Grant) inherit(sent, now time.Time) {
	g.provisional = true
	g.deadline = calls.SafeUntil(sent, g.Terms.Period())
	g.renewAt = now.Add(min(extendAfter, g.Terms.RenewEvery, g.deadline.Sub(now)/8))
}

func (g *Grant) arm() {
	if g.holder != nil && !g.manual {
		g.keeper.renewals.Set(&g.alarm, g.renewAt)
	}
}

func (g *Grant) stop() {
	g.holder = nil
	g.keeper.renewals.Remove(&g.alarm)
	if g.renewal != nil {
		g.renewal.Withdraw()
		g.renewal = nil
	}
}
