package batch

import "time"

const (
	// The window bounds the bytes in the air. It doubles while flights take no more
	// than slowFlight beyond the link's own round trip, and halves when one does,
	// so it settles at about what the link and Redis carry in that time.
	firstWindow = 1 << 20
	minWindow   = 256 << 10
	maxWindow   = 64 << 20
	slowFlight  = 250 * time.Millisecond

	// Background flights are slow at twice the time of a small one. Longer ones would
	// gain little, and other calls would wait for the goroutines that they wake.
	gentleMargin = 2 * time.Millisecond

	maxSlack = 16
)

// learn sets a lane's pace by the time that a flight took.
func (l *lane) learn(f *flight, took time.Duration) {
	if f.first {
		l.bare = min(took, 2*slowFlight)
	}
	if f.served && len(f.ops) <= maxCallOps { // it falls at once, and rises by degrees
		l.quickest = min(took, l.quickest+(took-l.quickest)/4)
	}
	slow, leastWindow := l.bare+slowFlight, minWindow
	if l.gentle {
		slow, leastWindow = min(slow, 2*l.quickest+gentleMargin), l.slots*maxCallOps*opWeight
	}
	if took > slow {
		l.window = max(l.window/2, leastWindow)
	} else {
		l.window = max(l.window, min(2*l.flying.bytes, maxWindow))
	}
	l.usual += (min(took, maxOverdue/2) - l.usual) / 4
	switch {
	case l.bulky && f.timedOut:
		l.slack = min(2*f.slack, maxSlack)
	case took < l.link.patience/2:
		l.slack = 1
	}
}
