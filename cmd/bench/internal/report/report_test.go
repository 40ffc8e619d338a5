package report

import (
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/fencepost/fencepost/cmd/bench/internal/scenario"
	"github.com/fencepost/fencepost/internal/testbed/load"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEachFindingFailsTheRunAndIsNamed(t *testing.T) {
	for want, res := range map[string]scenario.Result{
		"stale writes accepted: 2 of 3":          {Grants: 1, Findings: load.Findings{StaleTried: 3, StaleAccepted: 2}},
		"increments lost: 1,200":                 {Grants: 1, Findings: load.Findings{LostIncrements: 1200}},
		"grants while another lease was live: 1": {Grants: 1, Findings: load.Findings{Overlaps: 1}},
		"tokens that did not grow: 1":            {Grants: 1, Findings: load.Findings{TokensNotGrown: 1}},
		`errors: 1; the first: bad\x1b[2J`:       {Grants: 1, Errors: 1, FirstError: "bad\x1b[2J"},
		"nothing was measured":                   {},
	} {
		r := Report{Results: []scenario.Result{res}}
		var out strings.Builder
		if err := r.WriteTable(&out); err != nil {
			t.Fatal(err)
		}
		if r.Passed() || !strings.Contains(out.String(), want) || !strings.Contains(out.String(), "\nFAIL") {
			t.Errorf("want a failure with %q, got\n%s", want, &out)
		}
	}
}

func TestTheTableHasOnlyWhatApplies(t *testing.T) {
	r := Report{Server: "redis 7.0.15", Results: []scenario.Result{
		{Scenario: "solo", Workers: 1, Clients: 1, Names: 1, Seconds: 3, Grants: 30000, Wait: &scenario.Latency{P50: 0.05, P99: 12.34, Max: 1500}},
		{Scenario: "zombie", Workers: 4, Clients: 1, Names: 4, Seconds: 3, Grants: 8, Findings: load.Findings{StaleTried: 4}},
	}}
	const want = `server: redis 7.0.15

scenario                 solo  zombie
workers                     1       4
clients                     1       1
names                       1       4
seconds                  3.00    3.00
grants                 30,000       8
wait p50, ms            0.050       -
wait p99, ms             12.3       -
wait max, ms            1,500       -
stale writes tried          -       4
stale writes accepted       -       0
errors                      0       0
violations                  0       0

PASS: never two holders at once, tokens grew, 4 of 4 stale writes refused.
`
	var out strings.Builder
	if err := r.WriteTable(&out); err != nil || out.String() != want {
		t.Errorf("got %v and\n%s", err, &out)
	}
}

func TestProgressShowsOnlyOnATerminalAndIsBlankedAfter(t *testing.T) {
	var progress scenario.Progress
	progress.Grants.Store(1234)
	for _, terminal := range []bool{false, true} {
		var out strings.Builder
		console := NewConsole(&out)
		console.terminal = terminal
		console.Follow(scenario.Scenario{Name: "solo", Duration: time.Second}, &progress)()
		console.Printf("done")
		switch got := out.String(); {
		case !terminal && got != "bench: done\n":
			t.Errorf("a pipe got %q", got)
		case terminal && (!strings.Contains(got, "s/1s  grants 1,234\r ") || !strings.HasSuffix(got, " \rbench: done\n")):
			t.Errorf("a terminal got %q", got)
		}
	}
}
