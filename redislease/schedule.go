package redislease

import (
	"container/heap"
	"sync"
	"time"
)

// schedule is one timer for many leases or calls: a heap of them, by when each
// next needs attention. Nothing that it calls waits for Redis or for a user's
// code. A client has one for renewals and alerts, one for calls that wait, and
// one for the ends of leases, which so never queue behind the others (L3).
type schedule struct {
	mu      sync.Mutex // taken under an owner's, never the other way round
	epoch   time.Time  // from which the heap's times count
	queue   entryHeap
	timer   *time.Timer
	timerAt time.Time // zero when it is not set
}

// ticker is a lease or a call.
type ticker interface{ tick() }

// entry is a ticker's part of the schedule, under the schedule's lock.
type entry struct {
	owner    ticker
	position int // in the heap, from 1; 0 when it is not there
}

// set has the owner's tick called at a time, and not at the one set before.
func (s *schedule) set(e *entry, at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.epoch.IsZero() {
		s.epoch = time.Now()
	}
	switch due := at.Sub(s.epoch); {
	case e.position == 0:
		heap.Push(&s.queue, dueEntry{due, e})
	case s.queue[e.position-1].due != due:
		s.queue[e.position-1].due = due
		heap.Fix(&s.queue, e.position-1)
	}
	if s.timerAt.IsZero() || at.Before(s.timerAt) {
		s.arm(at)
	}
}

func (s *schedule) remove(e *entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.position != 0 {
		heap.Remove(&s.queue, e.position-1)
	}
}

func (s *schedule) arm(at time.Time) {
	s.timerAt = at
	for {
		now := time.Now()
		if s.timer == nil {
			s.timer = time.AfterFunc(at.Sub(now), s.run)
		} else {
			s.timer.Reset(at.Sub(now))
		}
		// Timers are relative, so a pause since now was read would make this one late.
		if time.Since(now) < time.Millisecond {
			return
		}
	}
}

func (s *schedule) run() {
	for t := s.takeDue(); t != nil; t = s.takeDue() {
		t.tick()
	}
}

// takeDue returns an owner whose time has come, or sets the timer for the next.
func (s *schedule) takeDue() ticker {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case len(s.queue) == 0:
		s.timerAt = time.Time{}
	case time.Since(s.epoch) < s.queue[0].due:
		s.arm(s.epoch.Add(s.queue[0].due))
	default:
		return heap.Pop(&s.queue).(*entry).owner
	}
	return nil
}

// dueEntry keeps an entry's time in the heap itself. Fetching it from each owner
// in turn would be most of the cost of a large heap.
type dueEntry struct {
	due time.Duration
	*entry
}

type entryHeap []dueEntry

func (h entryHeap) Len() int           { return len(h) }
func (h entryHeap) Less(i, j int) bool { return h[i].due < h[j].due }

func (h entryHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].position, h[j].position = i+1, j+1
}

func (h *entryHeap) Push(item any) {
	e := item.(dueEntry)
	*h = append(*h, e)
	e.position = len(*h)
}

func (h *entryHeap) Pop() any {
	last := len(*h) - 1
	e := (*h)[last].entry
	(*h)[last], *h, e.position = dueEntry{}, (*h)[:last], 0
	return e
}
