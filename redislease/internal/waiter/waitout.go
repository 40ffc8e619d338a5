package waiter

import (
	"time"

	"github.com/fencepost/fencepost/redislease/internal/calls"
)

// What a waiter does when Redis has lost the holder that it last saw (L5).

// recordLost reports whether an answer is not about the record that was seen
// before, or is about an earlier copy of it, as after a failover.
func (w *Waiter) recordLost(a calls.Answer) bool {
	rolledBack := a.Sighting.Token < w.seen.Token && !a.Sent.Before(w.seenAt)
	return w.seen.Birth != 0 && (a.Sighting.Birth != w.seen.Birth || rolledBack)
}

// wasPassedBy reports whether a place has gone before its time, and the name has been granted
// since. The record has then gone back to a copy without the place, which a newcomer found free.
func (w *Waiter) wasPassedBy(a calls.Answer, now time.Time) bool {
	return now.Before(w.placeUntil) && a.Sighting.Token != w.seen.Token
}

// waitOut allows the last holder seen all that it could have had: it may have
// been renewed just before the record was lost, which may have been just now.
func (w *Waiter) waitOut(now time.Time) {
	w.state, w.lastToken, w.waitOutEnd = waitingOut, -1, w.seenAt.Add(w.seen.FreeIn)
	if renewed := now.Add(w.seen.Renewable); renewed.After(w.waitOutEnd) {
		w.waitOutEnd = renewed
	}
}

// waitingOut takes no lease. Its heartbeats only look for a sign that the wait is over.
func (w *Waiter) waitingOut(n Input, now time.Time) Step {
	absent := n.Kind == Answered && n.Answer.Kind == calls.AnswerAbsent
	if absent && w.endsWaitOut(n) || !now.Before(w.waitOutEnd) {
		w.seen = calls.Sighting{}
		return w.rejoin(now)
	}
	if absent && (w.lastToken < 0 || n.Answer.Sent.Before(w.settledAt)) {
		w.lastToken = n.Answer.Sighting.Token
	}
	var s Step
	switch {
	case n.Kind == TimeToAsk:
		s = w.ask(SendHeartbeat, now)
	case !absent: // the id has got something, which must go back
		s.NewID, w.placed = true, now
	}
	w.askAt = earlier(now.Add(w.Terms.Period()/3), w.waitOutEnd)
	return s
}

// endsWaitOut reports whether a sighting shows that the lost holder need not be waited out.
// On its own server only its release does. On a new one, so does a record that has it, the
// release or taking back of a later holder, and any grant that appears after the settling.
func (w *Waiter) endsWaitOut(n Input) bool {
	s := n.Answer.Sighting
	if s.EndedID == w.seen.ID || s.Released && s.ID == w.seen.ID {
		return true
	}
	hasHolder := s.ID == w.seen.ID && s.Token == w.seen.Token
	granted := w.lastToken >= 0 && s.Token != w.lastToken && !n.Answer.Sent.Before(w.settledAt)
	return n.NewServer && (hasHolder || s.EndedToken >= w.seen.Token || granted)
}
