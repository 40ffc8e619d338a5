package upkeep

import (
	"errors"
	"sync"
	"time"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/redislease/internal/calls"
	"github.com/fencepost/fencepost/redislease/internal/schedule"
)

const releaseWait = 5 * time.Second

// Release sends a release until Redis has it. It has no goroutine: each failure
// sets a timer for the next try, until the client closes or whatever the id had
// must have expired.
type Release struct {
	grant        *Grant
	token, floor int64
	began        time.Time
	copies       int            // sent so far
	failures     int            // in a row
	settled      chan struct{}  // closed when Redis has it, has failed for more than a moment, or has had releaseWait
	alarm        schedule.Entry // for the last of those

	mu     sync.Mutex
	result releaseResult
}

type releaseResult struct {
	loss      calls.Loss
	server    *batch.Server // that told of it
	firstCopy time.Time     // when the first copy was answered, if that is the answer that told of the loss
	arrived   bool          // Redis has it
	err       error         // why not
	settled   bool
}

func newRelease(g *Grant, token, floor int64, now time.Time) *Release {
	r := &Release{grant: g, token: token, floor: floor, began: now, settled: make(chan struct{})}
	g.keeper.Releasing(1)
	return r
}

func (r *Release) start() {
	r.alarm.Owner = r
	r.grant.keeper.releases.Set(&r.alarm, r.began.Add(releaseWait))
	r.sendAt(r.began)
}

// Settled is closed when a caller need wait no longer.
func (r *Release) Settled() <-chan struct{} { return r.settled }

// Tick lets callers return. The release goes on.
func (r *Release) Tick() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.settle()
}

// settle needs mu held.
func (r *Release) settle() {
	if !r.result.settled {
		r.result.settled = true
		r.grant.keeper.releases.Remove(&r.alarm)
		close(r.settled)
	}
}

func (r *Release) send() { r.sendAt(time.Now()) }

func (r *Release) sendAt(now time.Time) {
	r.copies++
	op := r.grant.Claim.Release(r.token, r.floor, r.answered)
	op.Made = now
	r.grant.keeper.Submit(op)
}

// answered runs on a flight's goroutine.
func (r *Release) answered(got calls.Released) {
	k, now := r.grant.keeper, time.Now()
	r.grant.Retire()
	if got.Err == nil {
		r.failures = 0
		for _, message := range got.Messages {
			k.HandOff(message, got.Server)
		}
		r.record(got, now, !got.Unfinished)
		if got.Unfinished { // L9: the line moves only while somebody calls
			r.send()
			return
		}
	} else {
		r.failures++
		quick := calls.WorthResending(got.Err, r.failures, now.Sub(r.began))
		r.record(got, now, !quick)
		if quick || errors.Is(got.Err, calls.ErrUnavailable) && now.Sub(r.began) < r.worthTrying() && k.Life.Err() == nil {
			time.AfterFunc(calls.RetryIn(r.failures, time.Second/2), r.send)
			return
		}
	}
	k.Releasing(-1)
}

// worthTrying is how long the id could keep the name taken without this release.
func (r *Release) worthTrying() time.Duration {
	terms := r.grant.Terms
	if r.token == 0 { // a grant that was never used is to lose its minimum hold
		return max(terms.TTL+terms.Delay, terms.MinHold)
	}
	return terms.TTL + terms.Delay
}

// record keeps Redis's first answer, or until there is one, the latest failure.
func (r *Release) record(got calls.Released, now time.Time, settle bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if res := &r.result; !res.arrived {
		res.loss, res.server, res.arrived, res.err = got.Loss, got.Server, got.Err == nil, got.Err
		if r.copies == 1 && res.arrived {
			res.firstCopy = now
		}
	}
	if settle {
		r.settle()
	}
}

// outcome is what is known so far.
func (r *Release) outcome() releaseResult {
	r.mu.Lock()
	defer r.mu.Unlock()
	result := r.result
	if !result.arrived && result.err == nil {
		result.err = calls.ErrNoAnswer
	}
	return result
}
