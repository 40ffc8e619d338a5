package load

import (
	"slices"
	"sync"
)

// Holder is the part of a lease that a ledger needs.
type Holder interface {
	Token() int64
	Limit() int
	Slot() int
	Err() error
}

// Tokenless stands for the holder of a plain lock, so only overlaps are checked.
// Each worker has its own, by its number.
type Tokenless int

// Token is 0.
func (Tokenless) Token() int64 { return 0 }

// Limit is 1.
func (Tokenless) Limit() int { return 1 }

// Slot is 0.
func (Tokenless) Slot() int { return 0 }

// Err is nil.
func (Tokenless) Err() error { return nil }

// Findings are the outcome of the checks.
type Findings struct {
	StaleTried     int64 `json:"stale_writes_tried"`
	StaleAccepted  int64 `json:"stale_writes_accepted"`
	Overlaps       int64 `json:"overlapping_holders"`
	TokensNotGrown int64 `json:"tokens_not_grown"`
	LostIncrements int64 `json:"lost_increments"`
	// Violations is the sum of all the above but StaleTried.
	Violations int64 `json:"violations"`
}

// A Ledger is a run's own account of one name, kept in memory so that it does
// not rest on the server whose promises it checks.
type Ledger struct {
	Name string

	mu      sync.Mutex
	holders []Holder // granted, and not yet done
	// Holders that share the name come here in any order, so a token is compared
	// only with those of grants that it must have followed.
	highest, lastExclusive int64
	lastInSlot             map[int]int64
	// acknowledged increments must be in the name's counter; unsure ones may be.
	acknowledged, unsure int64
	found                Findings
}

// Granted checks a new holder against the earlier ones.
func (l *Ledger) Granted(h Holder) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// A grant that was lost before it got here says nothing about order.
	if h.Err() != nil {
		return
	}
	live, limit, slotTaken := 1, h.Limit(), false
	for _, other := range l.holders {
		if other.Err() == nil {
			live, limit, slotTaken = live+1, min(limit, other.Limit()), slotTaken || other.Slot() == h.Slot()
		}
	}
	if live > limit || slotTaken || h.Slot() >= h.Limit() {
		l.found.Overlaps++
	}
	if h.Token() != 0 && h.Token() <= l.noteToken(h) {
		l.found.TokensNotGrown++
	}
	l.holders = append(l.holders, h)
}

// noteToken enters h's token, and returns the one that it must exceed.
func (l *Ledger) noteToken(h Holder) (earlier int64) {
	if h.Limit() == 1 {
		earlier, l.highest, l.lastExclusive = l.highest, h.Token(), h.Token()
		return earlier
	}
	if l.lastInSlot == nil {
		l.lastInSlot = map[int]int64{}
	}
	earlier = max(l.lastExclusive, l.lastInSlot[h.Slot()])
	l.highest, l.lastInSlot[h.Slot()] = max(l.highest, h.Token()), h.Token()
	return earlier
}

// Done must come before h's release, after which another may rightly be granted.
func (l *Ledger) Done(h Holder) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holders = slices.DeleteFunc(l.holders, func(other Holder) bool { return other == h })
}

// Incremented notes the end of a write that added one to the counter it had read.
func (l *Ledger) Incremented(acknowledged bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if acknowledged {
		l.acknowledged++
	} else {
		l.unsure++
	}
}

// StaleWrite notes a write made with a token that had been overtaken.
func (l *Ledger) StaleWrite(accepted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.found.StaleTried++
	if accepted {
		l.found.StaleAccepted++
	}
}

// Settle compares the name's final counter with the increments that were made.
// One that is too high is as wrong as one that is too low.
func (l *Ledger) Settle(counter int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.found.LostIncrements = max(l.acknowledged-counter, counter-l.acknowledged-l.unsure, 0)
}

// Total adds up the findings of ledgers that are no longer in use.
func Total(ledgers []Ledger) Findings {
	var sum Findings
	for i := range ledgers {
		f := ledgers[i].found
		sum.StaleTried += f.StaleTried
		sum.StaleAccepted += f.StaleAccepted
		sum.Overlaps += f.Overlaps
		sum.TokensNotGrown += f.TokensNotGrown
		sum.LostIncrements += f.LostIncrements
	}
	sum.Violations = sum.StaleAccepted + sum.Overlaps + sum.TokensNotGrown + sum.LostIncrements
	return sum
}
