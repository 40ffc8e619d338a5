package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fencepost/fencepost/compare/internal/contender"
	"github.com/fencepost/fencepost/compare/internal/plan"
	"github.com/fencepost/fencepost/compare/internal/trial"
)

func heading(row plan.Row, m trial.Measure) string {
	rate, wait, cpu := "grants/s", "wait", "CPU, µs a grant"
	switch row.Work.(type) {
	case trial.Saves:
		rate, wait, cpu = "saves/s", "save", "CPU, µs a save"
	case trial.Held:
		cpu = "CPU, µs/s a lease"
	}
	return map[trial.Measure]string{
		trial.Rate:         rate,
		trial.WaitP50:      "p50 " + wait + ", ms",
		trial.WaitP99:      "p99 " + wait + ", ms",
		trial.WaitMax:      "longest " + wait + ", ms",
		trial.Fairness:     "Jain's index",
		trial.HoldMean:     "real hold, ms",
		trial.ScriptCalls:  "scripts a grant",
		trial.ClientCPU:    "client " + cpu,
		trial.ServerCPU:    "Redis " + cpu,
		trial.TotalCPU:     cpu,
		trial.Lateness:     "ms from free to granted",
		trial.Lost:         "lost",
		trial.ClientMemory: "heap, bytes a lease",
		trial.ServerMemory: "Redis, bytes a lease",
	}[m]
}

// Markdown returns the targets, the measures at which a peer is ahead, and a table for each row.
func (r Report) Markdown() string {
	var b strings.Builder
	rounds := "One round"
	if r.Plan.Rounds > 1 {
		rounds = fmt.Sprintf("Medians of %d interleaved rounds, with the lowest and highest in brackets", r.Plan.Rounds)
	}
	fmt.Fprintf(&b, "%s. %s.\n\n", r.Setup, rounds)
	if r.Judge {
		r.writeVerdicts(&b)
		r.writePeersAhead(&b)
	} else {
		b.WriteString("This run was too brief to judge speed.\n\n")
	}
	for _, row := range r.Plan.Rows {
		r.writeRow(&b, row)
	}
	return strings.TrimSuffix(b.String(), "\n")
}

func (r Report) writeVerdicts(b *strings.Builder) {
	lines := [][]string{{"Work", "Target", "Measured", "Verdict"}}
	for _, v := range r.verdicts() {
		word := "**missed**"
		if v.met {
			word = "met"
		}
		lines = append(lines, []string{v.work, v.target, v.measured, word})
	}
	writeTable(b, "Targets", lines)
}

func (r Report) writePeersAhead(b *strings.Builder) {
	lines := [][]string{{"Work", "Measure", "Peer", "Theirs", "fencepost"}}
	for _, row := range r.Plan.Rows {
		for _, m := range row.Shown {
			ours, ok := r.spread(row.Name, contender.Fencepost, m)
			id, theirs, _ := r.best(row, m, func(c contender.Contender) bool { return c.Library() != contender.Bare })
			// The hold is a check on the method. Peers do some of their work outside scripts.
			if ok && id != contender.Fencepost && m != trial.HoldMean && m != trial.ScriptCalls {
				lines = append(lines, []string{row.Title, heading(row, m), id, number(theirs.median), number(ours.median)})
			}
		}
	}
	writeTable(b, "Where a peer is ahead", lines)
}

func (r Report) writeRow(b *strings.Builder, row plan.Row) {
	head := []string{"Contender", "Setting"}
	for _, m := range row.Shown {
		head = append(head, heading(row, m))
	}
	lines := [][]string{head}
	var faults []error
	for _, c := range row.Contenders {
		if len(r.Samples[plan.Entry{Row: row.Name, Contender: c.ID}]) == 0 {
			continue
		}
		line := []string{c.ID, c.Setting}
		for i, m := range row.Shown {
			s, ok := r.spread(row.Name, c.ID, m)
			switch {
			case !ok:
				line = append(line, "none")
			case s.low != s.high && (i == 0 || m == trial.WaitP99):
				line = append(line, fmt.Sprintf("%s (%s to %s)", number(s.median), number(s.low), number(s.high)))
			default:
				line = append(line, number(s.median))
			}
		}
		lines = append(lines, line)
		if err := r.fault(row.Name, c.ID); err != nil {
			faults = append(faults, err)
		}
	}
	title := row.Title
	if row.Once {
		title += fmt.Sprintf(", once for %v", row.Window.Length)
	}
	writeTable(b, title, lines)
	for _, err := range faults {
		fmt.Fprintf(b, "Fault in %s\n\n", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
}

// writeTable pads the cells, so that the table also reads well in a terminal.
// The first line is the head; with no others it writes nothing.
func writeTable(b *strings.Builder, title string, lines [][]string) {
	if len(lines) < 2 {
		return
	}
	widths := make([]int, len(lines[0]))
	rule := make([]string, len(widths))
	for i := range widths {
		for _, line := range lines {
			widths[i] = max(widths[i], len([]rune(line[i])))
		}
		rule[i] = strings.Repeat("-", widths[i])
	}
	fmt.Fprintf(b, "### %s\n\n", title)
	for _, line := range slices.Insert(lines, 1, rule) {
		for i, cell := range line {
			fmt.Fprintf(b, "| %-*s ", widths[i], cell)
		}
		b.WriteString("|\n")
	}
	b.WriteString("\n")
}
