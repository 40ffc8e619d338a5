// Package report presents bench's results: as a progress line, a table, JSON
// and a web page.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/fencepost/fencepost/cmd/bench/internal/scenario"
	"github.com/fencepost/fencepost/internal/safetext"
	"github.com/fencepost/fencepost/internal/testbed/load"
)

// A Report is one run of bench.
type Report struct {
	Server      string            `json:"server"`
	LatencyMS   float64           `json:"latency_ms,omitempty"`
	Version     string            `json:"version"`
	Interrupted bool              `json:"interrupted"`
	Results     []scenario.Result `json:"results"`
}

// Setup names the server, and any latency that was added.
func (r Report) Setup() string {
	if r.LatencyMS == 0 {
		return r.Server
	}
	return fmt.Sprintf("%s, with %v ms added each way", r.Server, r.LatencyMS)
}

// Passed reports whether something was measured, every check held, and no call failed.
func (r Report) Passed() bool {
	return len(r.problems()) == 0
}

// WriteJSON writes the report as one object.
func (r Report) WriteJSON(w io.Writer) error {
	encoded, err := json.MarshalIndent(r, "", "  ")
	if err == nil {
		_, err = w.Write(append(safetext.JSON(encoded), '\n'))
	}
	return err
}

// problems describes each reason for which the run fails.
func (r Report) problems() []string {
	var (
		lines  []string
		grants int64
	)
	for _, res := range r.Results {
		grants += res.Grants
		for _, p := range []struct {
			n    int64
			text string
		}{
			{res.StaleAccepted, "stale writes accepted: %s of " + load.Whole(res.StaleTried)},
			{res.LostIncrements, "increments lost: %s"},
			{res.Overlaps, "grants while another lease was live: %s"},
			{res.TokensNotGrown, "tokens that did not grow: %s"},
		} {
			if p.n > 0 {
				lines = append(lines, res.Scenario+": "+fmt.Sprintf(p.text, load.Whole(p.n)))
			}
		}
		if res.Errors > 0 {
			lines = append(lines, fmt.Sprintf("%s: errors: %s; the first: %s", res.Scenario, load.Whole(res.Errors), safetext.Message(res.FirstError)))
		}
	}
	if grants == 0 && len(lines) == 0 {
		lines = append(lines, "nothing was measured")
	}
	return lines
}

// Verdict sums the run up in a line, and claims only the checks that were made.
func (r Report) Verdict() string {
	var saves, stale, violations int64
	unfenced := false
	for _, res := range r.Results {
		saves, stale, violations = saves+res.Saves, stale+res.StaleTried, violations+res.Violations
		unfenced = unfenced || res.Unfenced && res.StaleAccepted > 0
	}
	switch {
	case unfenced:
		return "FAIL, as this control should: without fencing, old holders overwrote their successors."
	case violations > 0:
		return "FAIL: a promise was broken."
	case !r.Passed():
		return "FAIL: the run did not go through cleanly."
	}
	held := []string{"never two holders at once", "tokens grew"}
	if saves > 0 {
		held = append(held, "no increment lost")
	}
	if stale > 0 {
		held = append(held, fmt.Sprintf("%s of %[1]s stale writes refused", load.Whole(stale)))
	}
	return "PASS: " + strings.Join(held, ", ") + "."
}
