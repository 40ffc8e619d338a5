package metrics

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/joint"
	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/internal/scan"
	"github.com/fencepost/fencepost/redislease"
)

// pageSize is the COUNT of a SCAN, and so about the most names that are
// inspected at once. Redis runs one thing at a time, and renewals wait behind it.
const pageSize = 100

// reprobeAfter bounds how long a proxy that gains a shard, and keeps its connections, can go unnoticed.
const reprobeAfter = 5 * time.Minute

// scanner walks the leases of one Redis master at a time. It cannot use
// Client.List, which has no cursor to resume and goes through any number of
// other keys between two leases.
type scanner struct {
	rdb        redis.UniversalClient
	leases     *redislease.Client
	space      keys.Space
	pattern    string
	budget     int
	warnBefore time.Duration // 0 for a third of each lease's TTL
	stuckAfter time.Duration
	longHeld   *regexp.Regexp // or nil
	closed     atomic.Bool
}

// progress is what is kept of a master from one look to the next. Its size
// does not depend on the number of leases.
type progress struct {
	cursor        uint64
	last, current tally     // the last whole pass, and the one under way
	began         time.Time // of the pass under way
	since         time.Time // when the older of the two began
}

// step is one look at one master.
type step struct {
	progress
	whole      bool                // it made a pass by itself
	suspects   []redislease.Status // overdue or cooling
	stuck      []redislease.Status // the longest holder of each name whose line is stuck
	unreadable error               // of one name, which does not stop the pass
	err        error
}

func (s *scanner) masters(ctx context.Context) ([]scan.Master, error) {
	if s.closed.Load() {
		return nil, redislease.ErrClosed
	}
	return scan.MastersBy(ctx, s.rdb, func() error { return joint.Open(s.leases).ProveOneServer(reprobeAfter) })
}

// advance reads pages until the pass ends, the budget is spent or stopAt has
// passed. A page that fails is not counted, and is the next look's first.
func (s *scanner) advance(ctx context.Context, m scan.Master, from progress, stopAt time.Time) step {
	st := step{progress: from}
	if from.cursor == 0 {
		st.began = time.Now()
		if st.since.IsZero() {
			st.since = st.began
		}
	}
	for left := s.budget; left > 0; left -= pageSize {
		if st.err = s.readPage(ctx, m, min(left, pageSize), &st); st.err != nil {
			break
		}
		if st.cursor == 0 {
			st.last, st.current, st.since = st.current, tally{}, st.began
			st.whole = from.cursor == 0
			break
		}
		if time.Now().After(stopAt) {
			break
		}
	}
	return st
}

func (s *scanner) readPage(ctx context.Context, m scan.Master, count int, st *step) error {
	page, next, err := m.Page(ctx, st.cursor, s.pattern, count)
	if err != nil {
		return err
	}

	// The client gathers calls that are made together into a few round trips.
	statuses, errs := make([][]redislease.Status, len(page)), make([]error, len(page))
	pause.Together(len(page), func(i int) {
		if name, ok := s.space.Name(page[i]); ok {
			statuses[i], errs[i] = s.inspect(ctx, name)
		}
	})

	for _, err := range errs {
		if err != nil && (ctx.Err() != nil || errors.Is(err, redislease.ErrUnavailable) || errors.Is(err, redislease.ErrClosed)) {
			return err
		}
	}
	for i, holders := range statuses {
		if errs[i] != nil {
			st.current.unreadable++
			st.unreadable = errs[i]
		} else if len(holders) > 0 {
			s.countLine(holders, st)
		}
		for _, status := range holders {
			if st.current.count(status, cmp.Or(s.warnBefore, status.TTL/3)) {
				st.suspects = append(st.suspects, status)
			}
		}
	}
	st.cursor = next
	return nil
}

// countLine adds a name's line, and how long it has been held. The line has stood
// since the name's latest grant, which a waiter that gives up soon cannot hide.
func (s *scanner) countLine(holders []redislease.Status, st *step) {
	byAge := func(a, b redislease.Status) int { return cmp.Compare(a.HeldFor, b.HeldFor) }
	oldest, latest := slices.MaxFunc(holders, byAge), slices.MinFunc(holders, byAge)
	st.current.waiters += oldest.Waiters
	if s.longHeld != nil && s.longHeld.MatchString(oldest.Name) {
		return
	}
	if !oldest.Released {
		st.current.longestHold = max(st.current.longestHold, oldest.HeldFor)
	}
	st.current.longestWait = max(st.current.longestWait, oldest.WaitedFor)
	if oldest.Waiters > 0 && cmp.Or(latest.HeldFor, oldest.WaitedFor) > s.stuckAfter {
		st.current.stuck++
		st.stuck = append(st.stuck, oldest)
	}
}

// inspect returns a status for each of a name's holders, or the one of a free name.
func (s *scanner) inspect(ctx context.Context, name string) ([]redislease.Status, error) {
	status, err := s.leases.Inspect(ctx, name)
	switch {
	case err != nil:
		return nil, err
	case status.Holders > 1:
		return s.leases.Holders(ctx, name)
	}
	return []redislease.Status{status}, nil
}

// tally sums up leases as they were when each was read.
type tally struct {
	held, cooling, unreadable int
	overdue, waiters, stuck   int
	longestHold, longestWait  time.Duration
	least                     minimum
}

// count adds a lease, and reports whether its holder seems to be in trouble.
func (t *tally) count(s redislease.Status, threshold time.Duration) (suspect bool) {
	if s.Released { // only its minimum hold is running
		return false
	}
	switch s.State {
	case redislease.Held:
		t.held++
		// One was just handed over and the other was ended on purpose, so
		// neither is short of time through any fault of its holder.
		if s.Provisional || s.Revoked {
			return false
		}
		t.least.show(s.Remaining)
		if s.Remaining < threshold {
			t.overdue++
			return true
		}
	case redislease.Cooling:
		t.cooling++
		return true
	case redislease.Free, redislease.Unknown:
	}
	return false
}

// add joins the tally of other names.
func (t *tally) add(u tally) {
	t.held += u.held
	t.cooling += u.cooling
	t.unreadable += u.unreadable
	t.overdue += u.overdue
	t.waiters += u.waiters
	t.stuck += u.stuck
	t.longestHold, t.longestWait = max(t.longestHold, u.longestHold), max(t.longestWait, u.longestWait)
	if u.least.set {
		t.least.show(u.least.value)
	}
}

// worse joins two tallies of the same names.
func worse(t, u tally) tally {
	t.held = max(t.held, u.held)
	t.cooling = max(t.cooling, u.cooling)
	t.unreadable = max(t.unreadable, u.unreadable)
	t.overdue = max(t.overdue, u.overdue)
	t.waiters = max(t.waiters, u.waiters)
	t.stuck = max(t.stuck, u.stuck)
	t.longestHold, t.longestWait = max(t.longestHold, u.longestHold), max(t.longestWait, u.longestWait)
	if u.least.set {
		t.least.show(u.least.value)
	}
	return t
}
