package history

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
)

// Merge returns the calls of all logs, ordered by when they were made.
func Merge(logs ...*Log) []Op {
	var ops []Op
	for _, l := range logs {
		ops = append(ops, l.Ops...)
	}
	slices.SortStableFunc(ops, func(a, b Op) int { return cmp.Compare(a.Call, b.Call) })
	return ops
}

// WriteTimeline writes one line for each of ops, which Merge has ordered: when
// it was called and when it returned, in seconds since the first call, then
// who called it and what happened.
func WriteTimeline(w io.Writer, ops []Op) error {
	out := bufio.NewWriter(w)
	for _, op := range ops {
		seconds := func(t Time) string {
			if t == Never {
				return "never"
			}
			return fmt.Sprintf("%.6f", t.Sub(ops[0].Call).Seconds())
		}
		text := op.String()
		if op.Out.Deadline != 0 {
			text += " deadline=" + seconds(op.Out.Deadline)
		}
		// A failed write sticks, and Flush reports it.
		_, _ = fmt.Fprintf(out, "%10s %10s  %s/%d  %s\n", seconds(op.Call), seconds(op.Return), op.Process, op.In.Actor, text)
	}
	return out.Flush()
}
