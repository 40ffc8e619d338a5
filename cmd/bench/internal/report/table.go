package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/fencepost/fencepost/cmd/bench/internal/scenario"
	"github.com/fencepost/fencepost/internal/safetext"
	"github.com/fencepost/fencepost/internal/testbed/load"
	"github.com/fencepost/fencepost/internal/units"
)

// absent fills a cell whose measure does not apply to its scenario.
const absent = "-"

// table has a column for each scenario, so that it stays narrow, and a line for
// each measure that applies to any of them. The first line is the head.
func (r Report) table() [][]string {
	var lines [][]string
	line := func(label string, cell func(res scenario.Result) (text string, applies bool)) {
		cells := []string{label}
		for _, res := range r.Results {
			text, applies := cell(res)
			if !applies {
				text = absent
			}
			cells = append(cells, text)
		}
		if slices.ContainsFunc(cells[1:], func(text string) bool { return text != absent }) {
			lines = append(lines, cells)
		}
	}
	latency := func(label string, of func(scenario.Result) *scenario.Latency) {
		for i, point := range []string{"p50", "p99", "max"} {
			line(label+" "+point+", ms", func(res scenario.Result) (string, bool) {
				l := of(res)
				if l == nil {
					return "", false
				}
				return load.Figure([]float64{l.P50, l.P99, l.Max}[i]), true
			})
		}
	}
	renewing := func(label string, of func(scenario.Result) *scenario.Renewing) {
		half := func(res scenario.Result) scenario.Renewing {
			if n := of(res); n != nil {
				return *n
			}
			return scenario.Renewing{}
		}
		line(label+"renewals", func(res scenario.Result) (string, bool) { return load.Whole(half(res).Renewals), of(res) != nil })
		latency(label+"renew", func(res scenario.Result) *scenario.Latency { return half(res).Renew })
		line(label+"least left, ms", func(res scenario.Result) (string, bool) {
			n := half(res)
			return load.Figure(n.LeastLeftMS) + " of " + load.Figure(n.TTLMS), n.Renewals > 0
		})
	}

	line("scenario", func(res scenario.Result) (string, bool) { return res.Scenario, true })
	line("workers", func(res scenario.Result) (string, bool) { return load.Whole(int64(res.Workers)), true })
	line("clients", func(res scenario.Result) (string, bool) { return load.Whole(int64(res.Clients)), true })
	line("names", func(res scenario.Result) (string, bool) { return load.Whole(int64(res.Names)), true })
	line("permits", func(res scenario.Result) (string, bool) { return load.Whole(int64(res.Permits)), res.Permits > 0 })
	line("hold, ms", func(res scenario.Result) (string, bool) { return load.Figure(res.HoldMS), res.HoldMS > 0 })
	line("cohort, ms", func(res scenario.Result) (string, bool) { return load.Figure(res.CohortMS), res.CohortMS > 0 })
	line("payload", func(res scenario.Result) (string, bool) {
		return units.FormatSize(res.PayloadBytes), res.PayloadBytes > 0
	})
	line("writes", func(res scenario.Result) (string, bool) { return "unfenced", res.Unfenced })
	line("seconds", func(res scenario.Result) (string, bool) { return load.Figure(res.Seconds), true })
	line("grants", func(res scenario.Result) (string, bool) { return load.Whole(res.Grants), true })
	line("grants a second", func(res scenario.Result) (string, bool) {
		return load.Figure(res.GrantsPerSec), res.GrantsByWorker != nil
	})
	latency("wait", func(res scenario.Result) *scenario.Latency { return res.Wait })
	line("unfinished waits", func(res scenario.Result) (string, bool) { return load.Whole(res.Unfinished), res.Unfinished > 0 })
	line("fairness", func(res scenario.Result) (string, bool) { return fmt.Sprintf("%.3f", res.Fairness), res.Fairness > 0 })
	line("saves a second", func(res scenario.Result) (string, bool) { return load.Figure(res.SavesPerSec), res.Saves > 0 })
	latency("save", func(res scenario.Result) *scenario.Latency { return res.Save })
	renewing("", func(res scenario.Result) *scenario.Renewing { return res.Renewing })
	renewing("in saves: ", func(res scenario.Result) *scenario.Renewing { return res.DuringSaves })
	line("stale writes tried", func(res scenario.Result) (string, bool) { return load.Whole(res.StaleTried), res.StaleTried > 0 })
	line("stale writes accepted", func(res scenario.Result) (string, bool) { return load.Whole(res.StaleAccepted), res.StaleTried > 0 })
	line("errors", func(res scenario.Result) (string, bool) { return load.Whole(res.Errors), true })
	line("violations", func(res scenario.Result) (string, bool) { return load.Whole(res.Violations), true })
	return lines
}

// WriteTable writes the report for a person at a terminal.
func (r Report) WriteTable(w io.Writer) error {
	var b strings.Builder
	fmt.Fprintf(&b, "server: %s\n\n", safetext.Message(r.Setup()))
	lines := r.table()
	width := 0
	for _, cells := range lines {
		width = max(width, len(cells[0]))
	}
	columns := tabwriter.NewWriter(&b, 0, 0, 0, ' ', tabwriter.AlignRight)
	for _, cells := range lines {
		// Writing to a strings.Builder cannot fail.
		_, _ = fmt.Fprintf(columns, "%-*s\t  %s\t\n", width, cells[0], strings.Join(cells[1:], "\t  "))
	}
	_ = columns.Flush()
	b.WriteString("\n")
	if r.Interrupted {
		b.WriteString("Interrupted: these are the results so far.\n")
	}
	for _, line := range append(r.problems(), r.Verdict()) {
		b.WriteString(line + "\n")
	}
	_, err := io.WriteString(w, b.String())
	return err
}
