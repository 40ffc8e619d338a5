package redislease

import (
	"errors"
	"sync"
	"time"
)

// releaser sends a release until Redis has it. It has no goroutine: each failure
// sets a timer for the next try, until the client closes or whatever the id had
// must have expired.
type releaser struct {
	ticket       *ticket
	token, floor int64
	began        time.Time
	copies       int           // sent so far
	failures     int           // in a row
	settled      chan struct{} // closed when Redis has it, has failed for more than a moment, or has had releaseWait
	alarm        entry         // for the last of those

	mu     sync.Mutex
	result releaseResult
}

type releaseResult struct {
	loss      loss
	firstCopy time.Time // when the first copy was answered, if that is the answer that told of the loss
	arrived   bool      // Redis has it
	err       error     // why not
	settled   bool
}

func startReleaser(t *ticket, token, floor int64) *releaser {
	r := &releaser{ticket: t, token: token, floor: floor, began: time.Now(), settled: make(chan struct{})}
	t.c.update(func() { t.c.releasing++ })
	r.alarm.owner = r
	t.c.calls.set(&r.alarm, r.began.Add(releaseWait))
	r.send()
	return r
}

// tick lets Release return. The releaser goes on.
func (r *releaser) tick() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.settle()
}

// settle needs mu held.
func (r *releaser) settle() {
	if !r.result.settled {
		r.result.settled = true
		r.ticket.c.calls.remove(&r.alarm)
		close(r.settled)
	}
}

func (r *releaser) send() {
	c := r.ticket.c
	r.copies++
	c.submit(c.sender.releaseOp(r.ticket, r.token, r.floor, r.answered))
}

// answered runs on a flight's goroutine.
func (r *releaser) answered(got receipt) {
	c, now := r.ticket.c, time.Now()
	r.ticket.retire()
	if got.err == nil {
		r.failures = 0
		for _, message := range got.messages {
			c.deliver(message)
		}
		r.record(got, now, !got.unfinished)
		if got.unfinished { // L9: the line moves only while somebody calls
			r.send()
			return
		}
	} else {
		r.failures++
		quick := worthResending(got.err, r.failures, now.Sub(r.began))
		r.record(got, now, !quick)
		if quick || errors.Is(got.err, ErrUnavailable) && now.Sub(r.began) < r.worthTrying() && c.life.Err() == nil {
			time.AfterFunc(retryIn(r.failures, time.Second/2), r.send)
			return
		}
	}
	c.update(func() { c.releasing-- })
}

// worthTrying is how long the id could keep the name taken without this release.
func (r *releaser) worthTrying() time.Duration {
	terms := r.ticket.terms
	if r.token == 0 { // a grant that was never used is to lose its minimum hold
		return max(terms.ttl+terms.delay, terms.minHold)
	}
	return terms.ttl + terms.delay
}

// record keeps Redis's first answer, or until there is one, the latest failure.
func (r *releaser) record(got receipt, now time.Time, settle bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if res := &r.result; !res.arrived {
		res.loss, res.arrived, res.err = got.loss, got.err == nil, got.err
		if r.copies == 1 && res.arrived {
			res.firstCopy = now
		}
	}
	if settle {
		r.settle()
	}
}

// outcome is what is known so far.
func (r *releaser) outcome() releaseResult {
	r.mu.Lock()
	defer r.mu.Unlock()
	result := r.result
	if !result.arrived && result.err == nil {
		result.err = unavailable(errNoAnswer)
	}
	return result
}
