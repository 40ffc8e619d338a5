package batch

import (
	"container/heap"
	"slices"
	"time"
)

// queue is a lane's operations: first in, first out, or by Due.
type queue struct {
	ops   byDue
	byDue bool
}

func (q *queue) push(op *Op) {
	if q.byDue {
		heap.Push(&q.ops, op)
	} else {
		q.ops = append(q.ops, op)
	}
}

// pop removes ops[0].
func (q *queue) pop() {
	if q.byDue {
		heap.Pop(&q.ops)
	} else {
		q.ops[0], q.ops = nil, q.ops[1:]
	}
	if len(q.ops) == 0 && cap(q.ops) > maxCallOps {
		q.ops = nil // let go of a burst's memory
	}
}

// takeOlder removes the operations that were queued before a time.
func (q *queue) takeOlder(than time.Time) (older []*Op) {
	q.ops = slices.DeleteFunc(q.ops, func(op *Op) bool {
		old := op.Made.Before(than)
		if old {
			older = append(older, op)
		}
		return old
	})
	if q.byDue {
		heap.Init(&q.ops)
	}
	return older
}

type byDue []*Op

func (h byDue) Len() int           { return len(h) }
func (h byDue) Less(i, j int) bool { return h[i].Due.Before(h[j].Due) }
func (h byDue) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *byDue) Push(op any)       { *h = append(*h, op.(*Op)) }

func (h *byDue) Pop() any {
	last := len(*h) - 1
	op := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return op
}
