package check

import (
	"fmt"
	"time"

	"github.com/fencepost/fencepost/faults/internal/history"
)

// clockSlack covers Redis keeping its deadlines in whole milliseconds.
const clockSlack = time.Millisecond

// leaseState is one name, as the lease model sees it.
type leaseState struct {
	holder   string       // the lease granted last, unless it was released
	token    int64        // the token granted last
	deadline history.Time // the latest deadline that the holder has been told
}

func (s leaseState) String() string {
	return fmt.Sprintf("holder=%q token=%d", s.holder, s.token)
}

// leaseModel is the specification of one name's leases.
type leaseModel struct {
	promises      Promises
	takeoverDelay time.Duration
}

// step returns the state after op, and the promises that op breaks in state s.
func (m leaseModel) step(s leaseState, op history.Op) (leaseState, Promises) {
	var broken Promises
	mine := op.In.Lease == s.holder
	switch {
	case op.In.Kind == history.Acquire:
		if op.Out.Token <= s.token {
			broken |= L2
		}
		// The grant came no later than the return, so these bounds are certain.
		if granted := op.Return.Add(clockSlack); s.holder != "" && granted < s.deadline {
			broken |= L1 | L3 | L5
		} else if s.holder != "" && granted < s.deadline.Add(m.takeoverDelay) {
			broken |= L5
		}
		s = leaseState{holder: op.In.Lease, token: op.Out.Token, deadline: op.Out.Deadline}
	case op.In.Kind == history.Release:
		// Anyone else's release changes nothing (L4). If it did free the name,
		// the next grant comes before the holder's deadline and is refused above.
		if mine {
			s.holder, s.deadline = "", 0
		}
	case mine:
		s.deadline = max(s.deadline, op.Out.Deadline)
	case op.In.Kind == history.Renew:
		broken |= L4
	default:
		broken |= L1 | L3
	}
	return s, broken & m.promises
}

// leaseOps picks the calls that the lease model explains. An Acquire that
// returned no lease made no holder, and a lease that says it is lost claims
// nothing. A Release counts whatever it returned: the work has stopped.
func leaseOps(ops []history.Op) []history.Op {
	var picked []history.Op
	for _, op := range ops {
		if op.In.Kind == history.Release {
			op.Return = op.Call
			picked = append(picked, op)
		} else if op.Is(history.Acquire, history.OK) || op.Is(history.Renew, history.OK) || op.Is(history.Holds, history.OK) {
			picked = append(picked, op)
		}
	}
	return picked
}

// holderViolations checks what a single process can see of its own leases.
func holderViolations(ops []history.Op, promises Promises) []Violation {
	var found []Violation
	report := func(p Promises, op history.Op, why string) {
		if promises.Has(p) {
			found = append(found, Violation{Promises: p, Op: op, Why: why})
		}
	}
	lostAt := map[string]history.Time{}
	for _, op := range ops {
		at, lost := lostAt[op.In.Lease]
		switch {
		case op.Is(history.Holds, history.Lost) && !lost:
			lostAt[op.In.Lease] = op.Return
		case lost && op.Call > at && (op.Is(history.Holds, history.OK) || op.Is(history.Renew, history.OK)):
			report(L3, op, "a lost lease came back")
		case op.Is(history.Lapse, history.Failed):
			report(L3, op, "the context outlived the lease's deadline")
		case op.Is(history.Abort, history.Failed):
			report(S6, op, "the context was still live after the store refused its Writer")
		}
	}
	return found
}
