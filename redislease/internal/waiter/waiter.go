// Package waiter is the state machine of one Acquire or TryAcquire. It does no I/O
// and reads no clock: it takes an input and the time, and says what to do.
//
//	             name taken              hand-off, or a heartbeat finds it due
//	──► joining ────────────► waiting ──────────────────────────────────────► held
//	    │ ▲ │                  │   │                                            ▲
//	    │ ├─┼── place expired ─┘   │ record lost                                │
//	    │ │ │ record lost          ▼                                            │
//	    │ │ └────────────────► waitingOut                                       │
//	    │ └────────────────────────┘ its holder released, or must have stopped  │
//	    └───────────────── name free, and nobody ahead ─────────────────────────┘
//
// A place lasts 3 s, or the TTL if that is shorter, and a heartbeat keeps it.
// A release grants to the first live place until that place would have
// expired, and publishes the place's id and the time of its last heartbeat.
// Every new place has a new id. A lost message costs one heartbeat, no more.
package waiter

import (
	"errors"
	"fmt"
	"time"

	"github.com/fencepost/fencepost/redislease/internal/calls"
)

type state int

const (
	joining    state = iota // asks for the name, or a place in its line
	waiting                 // has a place, and keeps it with heartbeats
	waitingOut              // Redis lost the record of a holder that may still be working
)

// Waiter is one call's wait. Its exported fields are set before Start, and never change.
type Waiter struct {
	Terms     *calls.Terms
	Waits     bool          // in line
	Resumes   bool          // uses a handle
	FullTTL   bool          // cannot use a lease that was handed over until it is extended
	WaitLimit time.Duration // or 0
	Began     time.Time

	state  state
	placed time.Time // when the current id was made; beats count from here
	copies int       // of the grant request, under that id
	askAt  time.Time // when to ask again, answered or not; zero for never

	seen       calls.Sighting // the latest of the name, or zero
	seenAt     time.Time      // when it arrived
	seenSent   time.Time      // when its request was sent
	waitOutEnd time.Time
	placeUntil time.Time // Redis must have the id's place until then
	settledAt  time.Time // of the server that last answered
	lastToken  int64     // while waiting out, the name's token up to the end of the settling; -1 until it is seen

	inDoubt  bool      // a request that failed may have been granted
	failures int       // in a row
	trouble  error     // the last of them
	silent   time.Time // since when a request has been unanswered
}

// Start returns the first step.
func (w *Waiter) Start() Step { return w.rejoin(w.Began) }

// AskAt is when the waiter wants to hear TimeToAsk, or zero for never.
func (w *Waiter) AskAt() time.Time { return w.askAt }

// Beat is a heartbeat's timestamp, which comes back in a hand-off message.
func (w *Waiter) Beat(now time.Time) time.Duration { return now.Sub(w.placed) }

// Seen returns the latest sighting of the name, and whether there has been one.
func (w *Waiter) Seen() (calls.Sighting, bool) { return w.seen, !w.seenAt.IsZero() }

// WaitingOut reports whether the waiter is waiting out a lost holder, and until when.
func (w *Waiter) WaitingOut() (time.Time, bool) { return w.waitOutEnd, w.state == waitingOut }

// Failures is how many requests have failed in a row.
func (w *Waiter) Failures() int { return w.failures }

// Hear makes one transition.
func (w *Waiter) Hear(n *Input, now time.Time) Step {
	s := w.transition(n, now)
	if now.Before(w.settledAt) { // nothing is published when that ends
		w.askAt = earlier(w.askAt, w.settledAt)
	}
	return s
}

func (w *Waiter) transition(n *Input, now time.Time) Step {
	if n.Kind == Answered {
		if n.Answer.Kind == calls.AnswerFailed {
			w.inDoubt = w.inDoubt || n.Answer.MayHold
			return w.retry(n.Answer.Err, now)
		}
		if w.settledAt.Before(n.Answer.SettledAt) {
			w.settledAt = n.Answer.SettledAt
		}
		if n.Answer.Kind != calls.AnswerGranted || now.Before(w.settledAt) { // else it may yet prove too late to use
			w.failures, w.trouble, w.silent = 0, nil, time.Time{}
		}
	}
	switch w.state {
	case joining:
		return w.joining(n, now)
	case waiting:
		return w.waiting(n, now)
	default:
		return w.waitingOut(n, now)
	}
}

func (w *Waiter) joining(n *Input, now time.Time) Step {
	switch {
	case n.Kind == Answered && n.Answer.Kind == calls.AnswerUnfinished && now.Before(w.settledAt):
		return Step{}
	case n.Kind == TimeToAsk, n.Kind == Answered && n.Answer.Kind == calls.AnswerUnfinished:
		return w.ask(SendGrant, now)
	case n.Kind == Answered && (n.Answer.Kind == calls.AnswerHeld || n.Answer.Kind == calls.AnswerLost):
		return Step{Refusal: new(n.Answer)}
	case n.Kind == HandedOff, n.Answer.Kind == calls.AnswerWaiting: // a message can outrun the answer
		w.state = waiting
		return w.waiting(n, now)
	}
	return w.unplaced(n, now)
}

func (w *Waiter) waiting(n *Input, now time.Time) Step {
	switch a := &n.Answer; {
	case n.Kind == TimeToAsk:
		return w.ask(SendHeartbeat, now)
	case w.copies > 1 && (n.Kind == HandedOff || n.ToGrant && a.Kind == calls.AnswerGranted):
		// A slow copy of the request knew nothing of the record, and may have found
		// it lost. A heartbeat gets the lease only from the record that was seen.
		return w.ask(SendCollect, now)
	case n.Kind == HandedOff:
		return w.takeHandOff(n, now)
	case a.Kind != calls.AnswerWaiting:
		return w.unplaced(n, now)
	case w.recordLost(a), w.mayLackRenewals(n, now): // in the first case, a slow copy of the request has joined a new line
		w.waitOut(now)
		return w.waitingOut(n, now)
	default:
		w.see(a, now)
		if until := calls.SafeUntil(a.Sent, w.Terms.Period()); until.After(w.placeUntil) {
			w.placeUntil = until
		}
		// Nothing is published when a takeover delay ends, so be there on time.
		// If the script stopped short, that is at once.
		w.askAt = earlier(a.Sent.Add(w.Terms.Period()/3), now.Add(a.Sighting.AskIn))
		return Step{}
	}
}

// unplaced takes the answers that leave the id with no place.
func (w *Waiter) unplaced(n *Input, now time.Time) Step {
	switch a := &n.Answer; {
	case a.Kind == calls.AnswerAbsent && (w.recordLost(a) || w.wasPassedBy(a, now) || w.mayLackRenewals(n, now)),
		a.Kind == calls.AnswerGranted && a.Granted.Takeover && n.NewServer:
		w.waitOut(now)
		return w.waitingOut(n, now)
	case a.Kind == calls.AnswerGranted && now.Before(w.settledAt): // asking again keeps the lease until it may be used (L13)
		w.askAt = now.Add(w.Terms.Period() / 3)
		return Step{}
	case a.Kind == calls.AnswerGranted && calls.SafeUntil(a.Sent, w.Terms.TTL).After(now):
		return Step{Won: Win{Granted: a.Granted, Sent: a.Sent}}
	case a.Kind == calls.AnswerGranted:
		return w.retry(calls.Unavailable(fmt.Errorf("the grant took %v to arrive, and the TTL is %v", now.Sub(a.Sent), w.Terms.TTL)), now)
	case a.Kind == calls.AnswerAbsent:
		w.see(a, now)
	}
	return w.rejoin(now) // the place expired, or a lease that was handed to it did
}

// takeHandOff counts the lease from the heartbeat whose time is in the message,
// so a message that is read late gives no time (L3).
func (w *Waiter) takeHandOff(n *Input, now time.Time) Step {
	o := n.HandOff
	sent := w.placed.Add(o.Beat)
	if w.FullTTL || n.Unverified || now.Before(w.settledAt) || sent.After(now) || calls.SafeUntil(sent, w.Terms.Period()).Sub(now) < w.Terms.Period()/3 {
		return w.ask(SendCollect, now)
	}
	return Step{Won: Win{Granted: o.Granted, Sent: sent, Provisional: true}}
}

// rejoin starts afresh under a new id, so that nothing which was said about the
// old place can be taken for news of the new one.
func (w *Waiter) rejoin(now time.Time) Step {
	w.state, w.placed, w.copies, w.placeUntil = joining, now, 0, time.Time{}
	s := w.ask(SendGrant, now)
	s.NewID = true
	return s
}

// see keeps the latest sighting. Answers can come out of order, and one with a
// lower token must never hide a holder, which Redis may have lost since.
func (w *Waiter) see(a *calls.Answer, now time.Time) {
	later := !a.Sent.Before(w.seenSent)
	if a.Sighting.Birth == w.seen.Birth && a.Sighting.Token != w.seen.Token {
		later = a.Sighting.Token > w.seen.Token
	}
	if later {
		w.seen, w.seenAt, w.seenSent = a.Sighting, now, a.Sent
	}
}

// ask sends a request. One that waits in line asks again whether or not it is answered.
func (w *Waiter) ask(kind Request, now time.Time) Step {
	w.askAt = time.Time{}
	if w.Waits {
		w.askAt = now.Add(w.Terms.Period() / 3)
	}
	if kind == SendGrant {
		w.copies++
	}
	if w.silent.IsZero() {
		w.silent = now
	}
	return Step{Send: kind}
}

// retry asks again after a pause, or ends the wait. An error never means "free" (L5).
func (w *Waiter) retry(err error, now time.Time) Step {
	w.failures++
	w.trouble = err
	elapsed := now.Sub(w.Began)
	// If the handle was used, only this id can still get its lease.
	insists := w.Waits || w.Resumes && w.inDoubt && elapsed < w.Terms.TTL
	if !errors.Is(err, calls.ErrUnavailable) || !insists && !calls.WorthResending(err, w.failures, elapsed) {
		return Step{Err: err}
	}
	w.askAt = now.Add(calls.RetryIn(w.failures, w.Terms.Period()/3))
	return Step{}
}

// earlier takes the zero time for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
