package waiter

import (
	"time"

	"github.com/fencepost/fencepost/redislease/internal/calls"
)

// When a waiter gives up, and whether Redis is to blame.

// FirstAnswerGrace is how long even the shortest wait limit allows for Redis's first answer.
const FirstAnswerGrace = 250 * time.Millisecond

// GiveUpAt is when the wait limit ends the wait, or zero.
func (w *Waiter) GiveUpAt() time.Time {
	switch {
	case w.WaitLimit == 0 || !w.Waits:
		return time.Time{}
	case w.seenAt.IsZero() && w.trouble == nil:
		return w.Began.Add(max(w.WaitLimit, FirstAnswerGrace))
	case w.seen.FreeIn == 0 && w.settledAt.Add(FirstAnswerGrace).After(w.Began.Add(w.WaitLimit)):
		return w.settledAt.Add(FirstAnswerGrace) // the name is not held, so it waits as TryAcquire would
	}
	return w.Began.Add(w.WaitLimit)
}

// Outage returns what is wrong with Redis, if anything. Silence counts, since
// go-redis can take longer to report a dead server than a caller waits.
func (w *Waiter) Outage(now time.Time) error {
	tolerated := 50 * time.Millisecond
	if !w.seenAt.IsZero() {
		tolerated = 250 * time.Millisecond
	}
	if w.trouble == nil && !w.silent.IsZero() && now.Sub(w.silent) > tolerated {
		return calls.ErrNoAnswer
	}
	return w.trouble
}

// WakeAt is when the waiter next needs attention without any input, or zero for never.
func (w *Waiter) WakeAt() time.Time { return earlier(w.askAt, w.GiveUpAt()) }
