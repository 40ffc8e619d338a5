// Package schedule is one timer for many leases or calls.
package schedule

import (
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
		s.queue = append(s.queue, dueEntry{})
		s.queue.place(dueEntry{due, e}, len(s.queue)-1)
	case s.queue[e.position-1].due != due:
		s.queue.place(dueEntry{due, e}, e.position-1)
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
		s.queue.remove(e.position - 1)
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
		return s.queue.remove(0).Owner
	}
	return nil
}

// dueEntry keeps an entry's time in the heap itself. Fetching it from each owner
// in turn would be most of the cost of a large heap.
type dueEntry struct {
	due time.Duration
	*Entry
}

// entryHeap is a binary heap. With container/heap each push would allocate, four times a lease.
type entryHeap []dueEntry

// place puts an entry in the heap, in place of whatever is at i.
func (h entryHeap) place(e dueEntry, i int) {
	for i > 0 && e.due < h[(i-1)/2].due {
		h.put(h[(i-1)/2], i)
		i = (i - 1) / 2
	}
	for child := 2*i + 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1].due < h[child].due {
			child++
		}
		if e.due <= h[child].due {
			break
		}
		h.put(h[child], i)
	}
	h.put(e, i)
}

func (h entryHeap) put(e dueEntry, i int) { h[i], e.position = e, i+1 }

func (h *entryHeap) remove(i int) *Entry {
	removed, end := (*h)[i].Entry, len(*h)-1
	last := (*h)[end]
	(*h)[end], *h = dueEntry{}, (*h)[:end]
	if i < end {
		h.place(last, i)
	}
	removed.position = 0
	return removed
}
