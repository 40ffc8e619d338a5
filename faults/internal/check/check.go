// Package check decides whether a history keeps a set of promises.
//
// lease.go and store.go each hold a sequential model of one name. For each
// name, porcupine searches for an order of the calls that respects real time
// and that the model accepts. If there is none, a promise was broken.
package check

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/fencepost/fencepost/faults/internal/history"
)

// Rules say what a history is held to.
type Rules struct {
	// Promises are checked, and no others. Fencing is checked as a whole.
	Promises Promises
	// TakeoverDelay is the one that every holder asked for.
	TakeoverDelay time.Duration
	// DirtyReads allows a Get or a refusal to rest on a write that was never
	// acknowledged and is then lost, as on a master that is about to fail.
	DirtyReads bool
	// Timeout bounds each search. Reaching it is an error, not a pass.
	Timeout time.Duration
}

// Violation is a call that no order of the history explains.
type Violation struct {
	Promises Promises // what the call breaks after the longest order found
	Op       history.Op
	Why      string
	// Draw writes porcupine's picture of the search as HTML. It may be nil.
	Draw func(io.Writer) error
}

func (v Violation) Error() string {
	return fmt.Sprintf("%v broken: %s: %v: %s", v.Promises, v.Op.Process, v.Op, v.Why)
}

// History checks ops, which history.Merge has ordered. An error means that
// some search gave no verdict.
func History(ops []history.Op, rules Rules) ([]Violation, error) {
	found := holderViolations(ops, rules.Promises)
	byName := map[string][]history.Op{}
	for _, op := range ops {
		byName[op.In.Name] = append(byName[op.In.Name], op)
	}
	leases := leaseModel{rules.Promises, rules.TakeoverDelay}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		broken, err := search(leaseOps(byName[name]), leases.step, rules.Timeout)
		if err != nil {
			return found, fmt.Errorf("check the leases of %q: %w", name, err)
		}
		found = append(found, broken...)

		if !rules.Promises.Has(Fencing) {
			continue
		}
		if rules.Promises.Has(Exclusion) && !rules.DirtyReads {
			found = append(found, overtakenUpdates(byName[name])...)
		}
		known, unseenFences := withUpdatesFences(byName[name])
		calls, repeats := storeOps(known, rules.DirtyReads || unseenFences)
		found = append(found, repeats...)
		if broken, err = search(calls, storeStep, rules.Timeout); err != nil {
			return found, fmt.Errorf("check the checkpoints of %q: %w", name, err)
		}
		found = append(found, broken...)
	}
	return found, nil
}

type state[S any] interface {
	equal(S) bool
	fmt.Stringer
}

// search returns one violation if no order of ops satisfies step.
func search[S state[S]](ops []history.Op, step func(S, history.Op) (S, Promises), timeout time.Duration) ([]Violation, error) {
	model := porcupine.Model{
		Init: func() any { return *new(S) },
		Step: func(s, i, _ any) (bool, any) {
			next, broken := step(s.(S), ops[i.(int)])
			return broken == 0, next
		},
		Equal:             func(a, b any) bool { return a.(S).equal(b.(S)) },
		DescribeOperation: func(i, _ any) string { return ops[i.(int)].String() },
		DescribeState:     func(s any) string { return s.(S).String() },
	}
	calls := operations(ops)
	switch porcupine.CheckOperationsTimeout(model, calls, timeout) {
	case porcupine.Ok:
		return nil, nil
	case porcupine.Unknown:
		return nil, fmt.Errorf("no verdict on %d calls within %v", len(ops), timeout)
	case porcupine.Illegal:
	}
	_, info := porcupine.CheckOperationsVerbose(model, calls, timeout)
	v := blame(ops, step, info.PartialLinearizations()[0])
	v.Draw = func(w io.Writer) error { return porcupine.Visualize(model, info, w) }
	return []Violation{v}, nil
}

// operations gives each goroutine a row, and each call that never returned a
// row of its own.
func operations(ops []history.Op) []porcupine.Operation {
	var end history.Time
	for _, op := range ops {
		end = max(end, op.Call)
		if op.Return != history.Never {
			end = max(end, op.Return)
		}
	}
	rows := map[string]int{}
	calls := make([]porcupine.Operation, len(ops))
	for i, op := range ops {
		row := fmt.Sprint(op.Process, "/", op.In.Actor)
		if op.Return == history.Never {
			row = fmt.Sprint(i)
		}
		if _, ok := rows[row]; !ok {
			rows[row] = len(rows)
		}
		calls[i] = porcupine.Operation{ClientId: rows[row], Input: i, Call: int64(op.Call), Return: int64(min(op.Return, end+1))}
	}
	return calls
}
