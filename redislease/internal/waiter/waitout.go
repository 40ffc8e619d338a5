package waiter

import (
	"time"

	"github.com/fencepost/fencepost/redislease/internal/calls"
)

// What a waiter does when Redis has lost the holder that it last saw (L5).

// recordLost reports whether an answer is not about the record that was seen
// before, or is about an earlier copy of it, as after a failover.
func (w *Waiter) recordLost(a *calls.Answer) bool {
	rolledBack := a.Sighting.Token < w.seen.Token && !a.Sent.Before(w.seenAt)
	return w.seen.Birth != 0 && (a.Sighting.Birth != w.seen.Birth || rolledBack)
}

// wasPassedBy reports whether a place has gone before its time, and the name has been granted
// since. The record has then gone back to a copy without the place, which a newcomer found free.
func (w *Waiter) wasPassedBy(a *calls.Answer, now time.Time) bool {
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
func (w *Waiter) waitingOut(n *Input, now time.Time) Step {
	absent := n.Kind == Answered && n.Answer.Kind == calls.AnswerAbsent
	if absent && w.endsWaitOut(n, now) || !now.Before(w.waitOutEnd) {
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

// mayLackRenewals reports whether a new server shows the holder that was last seen, but not that
// the holder has reached it. Its copy of that lease may end long before the holder's own does.
func (w *Waiter) mayLackRenewals(n *Input, now time.Time) bool {
	s := &n.Answer.Sighting
	if !n.NewServer || s.Token != w.seen.Token || w.endsWaitOut(n, now) {
		return false
	}
	if s.ID == severalHolders { // who leave no sign, so only a copy that is seen to be behind counts
		return now.Add(s.FreeIn + w.Terms.Period()/3).Before(w.seenAt.Add(w.seen.FreeIn))
	}
	return true
}

const severalHolders = "*"

// endsWaitOut reports whether a sighting shows that the holder last seen need not be waited out.
func (w *Waiter) endsWaitOut(n *Input, now time.Time) bool {
	s := &n.Answer.Sighting
	sinceSeen := s.EndedID != "" && s.EndedAgo <= now.Sub(w.seenSent)+time.Millisecond
	switch {
	case sinceSeen && s.EndedID == w.seen.ID: // it has released, or has confirmed its lease on a new server
		return true
	case s.Released && s.ID == w.seen.ID: // it has released
		return true
	case !n.NewServer:
		return false
	case sinceSeen && s.EndedToken >= w.seen.Token: // one who came after it has done either
		return true
	}
	// Somebody has been granted the name since the settling.
	return w.state == waitingOut && w.lastToken >= 0 && s.Token != w.lastToken && !n.Answer.Sent.Before(w.settledAt)
}
