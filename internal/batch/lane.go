package batch

import (
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	opWeight = 128 // bytes, about, besides Op.Size

	// When the newest flight may be hung, one more goes beyond the slots. The wait
	// doubles each time, so a dead server gets few connections.
	minOverdue    = 50 * time.Millisecond
	maxOverdue    = time.Second
	maxOvertaking = 16
)

// lane is a queue of operations, and the flights that carry them.
//
// A lane has a few slots, each for one flight and so one connection, and shares
// its work evenly among them. With fewer operations than slots, each leaves at
// once. With more, a flight leaves when it has its share, or a share of the usual
// flight's time has passed. Its size is bounded only by the window.
type lane struct {
	link   *link
	slots  int
	bulky  bool // a flight may be slow for its size alone
	gentle bool // its flights are kept short, for the other lanes' sake

	mu       sync.Mutex
	queue    queue
	flights  []*flight // oldest first
	flying   load
	window   int
	usual    time.Duration // how long flights have lately taken
	bare     time.Duration // how long the last one took that left with none in the air
	quickest time.Duration // of recent flights that had one script's worth at most
	slack    int           // by which a bulky flight's timeout is multiplied
	held     int           // callers who are queueing operations that belong together
	whole    bool          // the next flight takes the whole queue
	boarding bool          // a sender is on its way to take a flight
	timer    *time.Timer
	timerAt  time.Time // zero when it is not set
}

type load struct{ ops, bytes int }

// flight is the operations of one round trip, with any resends.
type flight struct {
	ops   []*Op
	bytes int
	left  time.Time
	whole bool // it took the whole queue
	first bool // no other was in the air
	slack int
	// timedOut is set by the sender if the flight timed out while the link was alive.
	timedOut bool
	// served is set by the sender if the flight reached its goal. A refusal can come from a nearer proxy.
	served bool
}

func (l *lane) add(op *Op) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queue.push(op)
	if l.dispatch(op.Made) {
		go l.send()
	}
}

// hold keeps flights from leaving while the changes add up to more than 0.
func (l *lane) hold(change int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held += change
	l.whole = len(l.queue.ops) > 0
	if change < 0 && !l.boarding && l.whole && len(l.flights) < l.slots+maxOvertaking {
		l.boarding = true
		go l.send()
	} else if l.dispatch(time.Now()) {
		go l.send()
	}
}

// departure returns when the next flight should leave, and false for not before one lands.
func (l *lane) departure() (time.Time, bool) {
	queued, inAir := len(l.queue.ops), len(l.flights)
	if inAir == 0 {
		return time.Time{}, true
	}
	newest := l.flights[inAir-1].left
	if inAir < l.slots && l.flying.bytes+weight(l.queue.ops[0]) <= l.window {
		if queued*l.slots >= queued+l.flying.ops || queued >= maxCallOps {
			return time.Time{}, true
		}
		return newest.Add(l.usual / time.Duration(l.slots)), true
	}
	overtaking := max(inAir-l.slots, 0)
	overdue := max(min(minOverdue<<overtaking, maxOverdue), 2*l.usual)
	if l.bulky {
		overdue = l.link.patience * time.Duration(l.slack)
	}
	return newest.Add(overdue), overtaking < maxOvertaking
}

// dispatch reports whether the caller must see that a flight boards now.
func (l *lane) dispatch(now time.Time) bool {
	if len(l.queue.ops) == 0 || l.boarding || l.held > 0 {
		return false
	}
	at, ever := l.departure()
	l.boarding = ever && !at.After(now)
	if l.boarding || !ever || !l.timerAt.IsZero() && !at.Before(l.timerAt) {
		return l.boarding
	}
	if l.timerAt = at; l.timer != nil {
		l.timer.Reset(at.Sub(now))
		return false
	}
	l.timer = time.AfterFunc(at.Sub(now), func() {
		l.mu.Lock()
		l.timerAt = time.Time{}
		board := l.dispatch(time.Now())
		l.mu.Unlock()
		if board {
			l.send()
		}
	})
	return false
}

// send flies one flight after another, while the next is ready when one lands.
func (l *lane) send() {
	growStack(0)
	for more := true; more; {
		f := l.board()
		if len(f.ops) > 0 {
			l.link.carry(f)
		}
		if len(f.ops) > 1 {
			// Let the callers just woken queue their next operations, or the
			// first of them would fly alone and the flights would fragment.
			runtime.Gosched()
		}
		more = l.land(f)
	}
}

func weight(op *Op) int { return opWeight + op.Size }

// board moves a flight's share from the queue, and claims it unless that is only to route it.
func (l *lane) board() *flight {
	l.mu.Lock()
	defer l.mu.Unlock()
	share := load{max((len(l.queue.ops)+l.flying.ops)/l.slots, maxCallOps), min(l.window/l.slots, hugeSize)}
	if l.whole {
		share = load{len(l.queue.ops), l.window}
	}
	f := &flight{ops: make([]*Op, 0, min(len(l.queue.ops), share.ops, share.bytes/opWeight)), left: time.Now(), slack: l.slack}
	f.first, f.whole, l.whole = len(l.flights) == 0, l.whole, false
	for len(l.queue.ops) > 0 && len(f.ops) < share.ops {
		op := l.queue.ops[0]
		if len(f.ops) > 0 && f.bytes+weight(op) > share.bytes {
			break
		}
		if l.queue.pop(); op.Queued() && (l.link.routes || op.claim()) {
			f.ops, f.bytes = append(f.ops, op), f.bytes+weight(op)
		}
	}
	l.flights, l.flying = append(l.flights, f), load{l.flying.ops + len(f.ops), l.flying.bytes + f.bytes}
	l.boarding = false
	if l.dispatch(f.left) {
		go l.send()
	}
	return f
}

// land ends a flight, and reports whether its sender takes the next.
func (l *lane) land(f *flight) bool {
	now := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(f.ops) > 0 {
		l.learn(f, now.Sub(f.left))
	}
	i := slices.Index(l.flights, f)
	l.flights, l.flying = slices.Delete(l.flights, i, i+1), load{l.flying.ops - len(f.ops), l.flying.bytes - f.bytes}
	return l.dispatch(now)
}

// expire fails the queued operations that were submitted before a time. Those in
// the air are told that they are overdue, unless their size may be why.
func (l *lane) expire(before time.Time) {
	l.mu.Lock()
	older := l.queue.takeOlder(before)
	var overdue []func(Result)
	for _, f := range l.flights {
		for _, op := range f.ops {
			if !l.bulky && !l.link.routes && op.Overdue != nil && op.Made.Before(before) {
				overdue, op.Overdue = append(overdue, op.Overdue), nil
			}
		}
	}
	l.mu.Unlock()
	for _, op := range older {
		if op.claim() {
			op.Done(Result{Err: errNotSent})
		}
	}
	for _, tell := range overdue {
		tell(Result{Err: errUnanswered, MaybeApplied: true})
	}
}

// growStack gives a new goroutine the stack that go-redis needs, while there is
// little to copy. Growing it on the way costs a sixth of a lone call's CPU.
//
//go:noinline
func growStack(i int) byte {
	var frame [10 << 10]byte
	return frame[i]
}
