package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fencepost/fencepost/compare/internal/contender"
	"github.com/fencepost/fencepost/compare/internal/plan"
	"github.com/fencepost/fencepost/compare/internal/trial"
	"github.com/fencepost/fencepost/internal/testbed/load"
)

func heading(row plan.Row, m trial.Measure) string {
	unit, wait := "grant", "wait"
	switch work := row.Work.(type) {
	case trial.Saves:
		unit, wait = "save", "save"
	case trial.Jobs:
		unit, wait = "job", "job"
	case trial.Grants:
		if work.Group > 0 {
			unit = "group"
		}
	}
	cpu := "CPU, µs a " + unit
	if _, held := row.Work.(trial.Held); held {
		cpu = "CPU, µs/s a lease"
	}
	return map[trial.Measure]string{
		trial.Rate:         unit + "s/s",
		trial.WaitP50:      "p50 " + wait + ", ms",
		trial.WaitP99:      "p99 " + wait + ", ms",
		trial.WaitMax:      "longest " + wait + ", ms",
		trial.Fairness:     "Jain's index",
		trial.HoldMean:     "real hold, ms",
		trial.CallsMean:    "acquire and release, ms",
		trial.ScriptCalls:  "scripts a " + unit,
		trial.ClientCPU:    "client " + cpu,
		trial.ServerCPU:    "Redis " + cpu,
		trial.Lateness:     "ms from free to granted",
		trial.Lost:         "leases lost",
		trial.ClientMemory: "heap, bytes a lease",
		trial.ServerMemory: "Redis, bytes a lease",
	}[m]
}

// Markdown returns a table of ratios, and then a table for each row.
func (r Report) Markdown() string {
	var b strings.Builder
	rounds := "One round"
	if r.Plan.Rounds > 1 {
		rounds = fmt.Sprintf("Medians of %d interleaved rounds", r.Plan.Rounds)
	}
	fmt.Fprintf(&b, "%s. %s.\n\n", r.Setup, rounds)
	if r.Brief {
		b.WriteString("This run was too brief for its speeds to mean anything.\n\n")
	}
	r.writeRatios(&b)
	for _, row := range r.Plan.Rows {
		r.writeRow(&b, row)
	}
	return strings.TrimSuffix(b.String(), "\n")
}

// rivals are those that fencepost is set against, each group at its best.
var rivals = []struct {
	name string
	has  func(contender.Contender) bool
}{
	{"Best Redis lock", contender.Contender.IsRedisLock},
	{"etcd", library(contender.Etcd)},
	{"PostgreSQL", library(contender.Postgres)},
	{"Bare commands", library(contender.Bare)},
}

func library(name string) func(contender.Contender) bool {
	return func(c contender.Contender) bool { return c.Library() == name }
}

// ratio is one contender's median over another's, or nothing without both.
func (r Report) ratio(row plan.Row, id string, m trial.Measure, theirs spread) string {
	ours, ok := r.spread(row.Name, id, m)
	if !ok || theirs.median == 0 {
		return ""
	}
	return load.Figure(ours.median/theirs.median) + " ×"
}

func (r Report) writeRatios(b *strings.Builder) {
	lines := [][]string{{"Work", "Measure", "fencepost"}}
	for _, rival := range rivals {
		lines[0] = append(lines[0], rival.name)
	}
	for _, row := range r.Plan.Rows {
		for _, c := range contender.Ours() {
			title := row.Title()
			if c.ID != contender.Fencepost {
				title += ", with " + c.Setting
			}
			for _, m := range row.Shown[:row.Chief] {
				ours, ok := r.spread(row.Name, c.ID, m)
				if !ok {
					continue
				}
				line := []string{title, heading(row, m), load.Figure(ours.median)}
				for _, rival := range rivals {
					_, theirs, _ := r.best(row, m, rival.has)
					line = append(line, r.ratio(row, c.ID, m, theirs))
				}
				lines, title = append(lines, line), ""
			}
		}
	}
	writeTable(b, "A ratio is fencepost's figure divided by the other's, in the setting that is best for that measure.", lines)
}

func (r Report) writeRow(b *strings.Builder, row plan.Row) {
	head := []string{"Contender", "Setting", "fencepost's ratio"}
	for _, m := range row.Shown {
		head = append(head, heading(row, m))
	}
	lines := [][]string{head}
	var faults []error
	for _, c := range row.Contenders {
		if len(r.Samples[plan.Entry{Row: row.Name, Contender: c.ID}]) == 0 {
			continue
		}
		chief, _ := r.spread(row.Name, c.ID, row.Shown[0])
		line := []string{c.ID, c.Setting, r.ratio(row, contender.Fencepost, row.Shown[0], chief)}
		for i, m := range row.Shown {
			s, ok := r.spread(row.Name, c.ID, m)
			switch {
			case !ok:
				line = append(line, "")
			case s.low != s.high && (i == 0 || m == trial.WaitP99):
				line = append(line, fmt.Sprintf("%s (%s to %s)", load.Figure(s.median), load.Figure(s.low), load.Figure(s.high)))
			default:
				line = append(line, load.Figure(s.median))
			}
		}
		lines = append(lines, line)
		if err := r.fault(row.Name, c.ID); err != nil {
			faults = append(faults, err)
		}
	}
	title := "### " + row.Title()
	if row.Once {
		title += ", measured once"
	}
	writeTable(b, title, lines)
	for _, err := range faults {
		fmt.Fprintf(b, "Fault in %s\n\n", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
}

// writeTable pads the cells, so that the table also reads well in a terminal.
// The first line is the head; with no others it writes nothing.
func writeTable(b *strings.Builder, caption string, lines [][]string) {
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
	fmt.Fprintf(b, "%s\n\n", caption)
	for _, line := range slices.Insert(lines, 1, rule) {
		for i, cell := range line {
			fmt.Fprintf(b, "| %-*s ", widths[i], cell)
		}
		b.WriteString("|\n")
	}
	b.WriteString("\n")
}
