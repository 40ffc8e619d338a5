// Package schedule is one timer for many leases or calls.
package schedule

import (
	"container/heap"
	"sync"
	"time"
)

// Schedule is a heap of tickers, by when each next needs attention. They are called
// one after another, so none may wait for Redis or for a user's code.
type Schedule struct {
	mu      sync.Mutex // taken under an owner's, never the other way round
	epoch   time.Time  // from which the heap's times count
	queue   entryHeap
	timer   *time.Timer
	timerAt time.Time // zero when it is not set
}

// Ticker is a lease or a call.
type Ticker interface{ Tick() }

// Entry is a Ticker's part of the schedule, under the schedule's lock.
type Entry struct {
	Owner    Ticker
	position int // in the heap, from 1; 0 when it is not there
}

// Set has the owner's Tick called at a time, and not at the one set before.
func (s *Schedule) Set(e *Entry, at time.Time) {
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

// Remove undoes Set.
func (s *Schedule) Remove(e *Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.position != 0 {
		heap.Remove(&s.queue, e.position-1)
	}
}

func (s *Schedule) arm(at time.Time) {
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

func (s *Schedule) run() {
	for t := s.takeDue(); t != nil; t = s.takeDue() {
		t.Tick()
	}
}

// takeDue returns an owner whose time has come, or sets the timer for the next.
func (s *Schedule) takeDue() Ticker {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case len(s.queue) == 0:
		s.timerAt = time.Time{}
	case time.Since(s.epoch) < s.queue[0].due:
		s.arm(s.epoch.Add(s.queue[0].due))
	default:
		return heap.Pop(&s.queue).(*Entry).Owner
	}
	return nil
}

// dueEntry keeps an entry's time in the heap itself. Fetching it from each owner
// in turn would be most of the cost of a large heap.
type dueEntry struct {
	due time.Duration
	*Entry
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
	e := (*h)[last].Entry
	(*h)[last], *h, e.position = dueEntry{}, (*h)[:last], 0
	return e
}
