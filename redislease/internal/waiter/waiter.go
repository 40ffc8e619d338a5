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
	newcomer   calls.Sighting // the latest of a record that was made anew meanwhile
	lostTwice  bool           // and that one was lost too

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
func (w *Waiter) Hear(n Input, now time.Time) Step {
	if n.Kind == Answered {
		if n.Answer.Kind == calls.AnswerFailed {
			w.inDoubt = w.inDoubt || n.Answer.MayHold
			return w.retry(n.Answer.Err, now)
		}
		if n.Answer.Kind != calls.AnswerGranted { // which may yet prove too late to use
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

func (w *Waiter) joining(n Input, now time.Time) Step {
	switch {
	case n.Kind == TimeToAsk, n.Kind == Answered && n.Answer.Kind == calls.AnswerUnfinished:
		return w.ask(SendGrant, now)
	case n.Kind == Answered && (n.Answer.Kind == calls.AnswerHeld || n.Answer.Kind == calls.AnswerLost):
		return Step{Refusal: new(n.Answer)}
	case n.Kind == HandedOff, n.Answer.Kind == calls.AnswerWaiting: // a message can outrun the answer
		w.state = waiting
		s := w.waiting(n, now)
		s.Listen = s.Won.Token == 0
		return s
	}
	return w.unplaced(n.Answer, now)
}

func (w *Waiter) waiting(n Input, now time.Time) Step {
	switch a := n.Answer; {
	case n.Kind == TimeToAsk:
		return w.ask(SendHeartbeat, now)
	case w.copies > 1 && (n.Kind == HandedOff || n.ToGrant && a.Kind == calls.AnswerGranted):
		// A slow copy of the request knew nothing of the record, and may have found
		// it lost. A heartbeat gets the lease only from the record that was seen.
		return w.ask(SendCollect, now)
	case n.Kind == HandedOff:
		return w.takeHandOff(n.HandOff, now)
	case a.Kind != calls.AnswerWaiting:
		return w.unplaced(a, now)
	case w.recordLost(a): // a slow copy of the request has joined the new record's line
		w.waitOut(now)
		return w.waitingOut(n, now)
	default:
		w.see(a, now)
		// Nothing is published when a takeover delay ends, so be there on time.
		// If the script stopped short, that is at once.
		w.askAt = earlier(a.Sent.Add(w.Terms.Period()/3), now.Add(a.Sighting.AskIn))
		return Step{}
	}
}

// waitingOut takes no lease (L5). Its heartbeats only look for the holder's release.
func (w *Waiter) waitingOut(n Input, now time.Time) Step {
	absent := n.Kind == Answered && n.Answer.Kind == calls.AnswerAbsent
	if absent {
		w.seeNewcomer(n.Answer.Sighting, now)
	}
	released := absent && !w.lostTwice && n.Answer.Sighting.Released && n.Answer.Sighting.ID == w.seen.ID
	if released || !now.Before(w.waitOutEnd) {
		w.seen, w.newcomer, w.lostTwice = calls.Sighting{}, calls.Sighting{}, false
		return w.rejoin(now)
	}
	var s Step
	switch {
	case n.Kind == TimeToAsk:
		s = w.ask(SendHeartbeat, now)
	case !absent: // a slow copy of the request got something, which must go back
		s.NewID, w.placed = true, now
	}
	w.askAt = earlier(now.Add(w.Terms.Period()/3), w.waitOutEnd)
	return s
}

// unplaced takes the answers that leave the id with no place.
func (w *Waiter) unplaced(a calls.Answer, now time.Time) Step {
	switch {
	case a.Kind == calls.AnswerGranted && calls.SafeUntil(a.Sent, w.Terms.TTL).After(now):
		return Step{Won: Win{Granted: a.Granted, Sent: a.Sent}}
	case a.Kind == calls.AnswerGranted:
		return w.retry(calls.Unavailable(fmt.Errorf("the grant took %v to arrive, and the TTL is %v", now.Sub(a.Sent), w.Terms.TTL)), now)
	case a.Kind == calls.AnswerAbsent && w.recordLost(a):
		w.waitOut(now)
		return w.waitingOut(Input{Kind: Answered, Answer: a}, now)
	case a.Kind == calls.AnswerAbsent:
		w.see(a, now)
	}
	return w.rejoin(now) // the place expired, or a lease that was handed to it did
}

// takeHandOff counts the lease from the heartbeat whose time is in the message,
// so a message that is read late gives no time (L3).
func (w *Waiter) takeHandOff(o calls.HandOff, now time.Time) Step {
	sent := w.placed.Add(o.Beat)
	if w.FullTTL || sent.After(now) || calls.SafeUntil(sent, w.Terms.Period()).Sub(now) < w.Terms.Period()/3 {
		return w.ask(SendCollect, now)
	}
	return Step{Won: Win{Granted: o.Granted, Sent: sent, Provisional: true}}
}

// rejoin starts afresh under a new id, so that nothing which was said about the
// old place can be taken for news of the new one.
func (w *Waiter) rejoin(now time.Time) Step {
	w.state, w.placed, w.copies = joining, now, 0
	s := w.ask(SendGrant, now)
	s.NewID = true
	return s
}

// waitOut allows the last holder seen all that it could have had: it may have
// been renewed just before the record was lost, which may have been just now.
func (w *Waiter) waitOut(now time.Time) {
	w.state, w.waitOutEnd = waitingOut, w.seenAt.Add(w.seen.FreeIn)
	w.waitOutAtLeast(now.Add(w.seen.Renewable))
}

func (w *Waiter) waitOutAtLeast(until time.Time) {
	if until.After(w.waitOutEnd) {
		w.waitOutEnd = until
	}
}

// seeNewcomer waits out the holder of the new record too, if that is lost in turn.
func (w *Waiter) seeNewcomer(s calls.Sighting, now time.Time) {
	if s.Token < w.newcomer.Token && w.newcomer.FreeIn > 0 {
		w.lostTwice = true
		w.waitOutAtLeast(now.Add(max(w.newcomer.FreeIn, w.newcomer.Renewable)))
	}
	w.newcomer = s
}

// see keeps the latest sighting. Answers can come out of order, and one with a
// lower token must never hide a holder, which Redis may have lost since.
func (w *Waiter) see(a calls.Answer, now time.Time) {
	later := !a.Sent.Before(w.seenSent)
	if a.Sighting.Birth == w.seen.Birth && a.Sighting.Token != w.seen.Token {
		later = a.Sighting.Token > w.seen.Token
	}
	if later {
		w.seen, w.seenAt, w.seenSent = a.Sighting, now, a.Sent
	}
}

// recordLost reports whether an answer is not about the record that was seen
// before, or is about an earlier copy of it, as after a failover.
func (w *Waiter) recordLost(a calls.Answer) bool {
	rolledBack := a.Sighting.Token < w.seen.Token && !a.Sent.Before(w.seenAt)
	return w.seen.Birth != 0 && (a.Sighting.Birth != w.seen.Birth || rolledBack)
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
