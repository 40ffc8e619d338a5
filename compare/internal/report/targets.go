package report

import (
	"fmt"

	"github.com/fencepost/fencepost/compare/internal/contender"
	"github.com/fencepost/fencepost/compare/internal/plan"
	"github.com/fencepost/fencepost/compare/internal/trial"
)

// bestPeer, as a baseline, is whichever peer in whichever setting did best at that measure.
const bestPeer = "best peer"

// A target bounds fencepost's median, or its ratio to a baseline's median.
type target struct {
	row     string
	measure trial.Measure
	// baseline is a contender, and baselineRow its row when that is another.
	baseline, baselineRow string
	atMost                bool
	bound                 float64
	text                  string
}

func targets() []target {
	return []target{
		{row: plan.Spread, measure: trial.Rate, baseline: bestPeer, bound: 2, text: "grants/s at least 2 × the best peer's"},
		{row: plan.Spread, measure: trial.Rate, baseline: contender.Redsync, bound: 5, text: "grants/s at least 5 × redsync's at its defaults"},
		{row: plan.Solo, measure: trial.Rate, baseline: contender.Bare, bound: 0.8, text: "grants/s at least 0.8 × a bare `SET NX PX`"},
		{row: plan.Contend, measure: trial.Rate, baseline: bestPeer, bound: 0.95, text: "grants/s at least 0.95 × the best peer's"},
		{row: plan.Contend, measure: trial.WaitP99, baseline: bestPeer, atMost: true, bound: 0.2, text: "p99 wait (ms) at most 0.2 × the best peer's"},
		{row: plan.Contend, measure: trial.Fairness, bound: 0.99, text: "Jain's index at least 0.99"},
		{row: plan.Contend, measure: trial.ScriptCalls, atMost: true, bound: 3, text: "at most 3 script calls a grant"},
		{row: plan.Crowd, measure: trial.Rate, baseline: contender.Fencepost, baselineRow: plan.Contend, bound: 0.8, text: "grants/s at least 0.8 × those with 64"},
		{row: plan.Killed, measure: trial.Lateness, atMost: true, bound: 5, text: "granted within 5 ms of the takeover delay's end"},
		{row: plan.Held, measure: trial.Lost, atMost: true, bound: 0, text: "none lost"},
		{row: plan.Held, measure: trial.ClientMemory, atMost: true, bound: 1024, text: "at most 1,024 bytes of heap a lease"},
		{row: plan.Held, measure: trial.ServerMemory, atMost: true, bound: 400, text: "at most 400 bytes of Redis a lease"},
		{row: plan.Held, measure: trial.TotalCPU, baseline: contender.Fencepost, baselineRow: plan.HeldFew, atMost: true, bound: 1, text: "CPU a lease (µs/s) no more than with a tenth as many"},
		{row: plan.Saves, measure: trial.Rate, baseline: contender.Bare, bound: 0.7, text: "saves/s at least 0.7 × a plain `SET`"},
	}
}

type verdict struct {
	work, target, measured string
	met                    bool
}

// verdicts judges each target for which this run has both figures.
func (r Report) verdicts() []verdict {
	var verdicts []verdict
	for _, t := range targets() {
		row, _ := r.row(t.row)
		ours, ok := r.spread(t.row, contender.Fencepost, t.measure)
		if !ok {
			continue
		}
		value, measured := ours.median, number(ours.median)
		if t.baseline != "" {
			name, theirs, ok := r.baseline(row, t)
			if !ok || theirs.median == 0 {
				continue
			}
			value /= theirs.median
			measured = fmt.Sprintf("%s × (%s against %s, %s)", number(value), measured, number(theirs.median), name)
		}
		met := value >= t.bound
		if t.atMost {
			met = value <= t.bound
		}
		verdicts = append(verdicts, verdict{row.Title, t.text, measured, met})
	}
	return verdicts
}

func (r Report) baseline(row plan.Row, t target) (name string, s spread, ok bool) {
	switch {
	case t.baseline == bestPeer:
		return r.best(row, t.measure, contender.Contender.IsPeer)
	case t.baselineRow != "":
		s, ok = r.spread(t.baselineRow, t.baseline, t.measure)
		return "row " + t.baselineRow, s, ok
	}
	s, ok = r.spread(t.row, t.baseline, t.measure)
	return t.baseline, s, ok
}
