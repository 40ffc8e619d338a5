package check

import (
	"slices"

	"github.com/fencepost/fencepost/faults/internal/history"
)

// An Update is recorded as an Acquire, a Fence whose token is known only from its
// result, a Put that names its lease, and a Release.

// withUpdatesFences returns one name's calls with the token in each Fence of an Update, or
// without that Fence if it has no result. It reports whether there were any. A fence may then
// have been raised unseen: for a worker that was killed, or a member of a cohort that gave up.
func withUpdatesFences(ops []history.Op) (known []history.Op, unseen bool) {
	for _, op := range ops {
		if op.In.Kind == history.Fence && op.In.Token == 0 {
			if unseen, op.In.Token = true, op.Out.Fence; op.Out.Result != history.OK {
				continue
			}
		}
		known = append(known, op)
	}
	return known, unseen
}

// overtakenUpdates finds saves that a successor fenced before their lease's deadline. An
// Update holds its name until the store's verdict, so only one that is late can be refused.
func overtakenUpdates(ops []history.Op) (found []Violation) {
	for _, put := range ops {
		if put.Is(history.Put, history.Fenced) && put.In.Lease != "" && slices.ContainsFunc(ops, func(op history.Op) bool {
			return op.In.Kind == history.Acquire && op.In.Lease == put.In.Lease && put.Return < op.Out.Deadline
		}) {
			found = append(found, Violation{Promises: L1, Op: put, Why: "the name was passed on before the store's verdict"})
		}
	}
	return found
}
