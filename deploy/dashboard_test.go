package deploy_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

type query struct {
	panel        string
	Expr         string
	LegendFormat string
}

// variables stands in for Grafana.
var variables = strings.NewReplacer("$job", ".*", "$__rate_interval", "1m", "$__range", "5m")

func TestDashboardQueriesWhatIsExported(t *testing.T) {
	exported := export(t)
	for _, q := range queries(t) {
		for _, problem := range exported.check(q.Expr, q.LegendFormat) {
			t.Errorf("panel %q: %s", q.panel, problem)
		}
	}
	// This also covers the query of the job variable.
	for _, name := range regexp.MustCompile(`fencepost_\w+`).FindAllString(string(read(t, "dashboard.json")), -1) {
		if len(exported.series[name]) == 0 {
			t.Errorf("no collector exports %s", name)
		}
	}
}

func TestDashboardShowsEveryMetric(t *testing.T) {
	dashboard := string(read(t, "dashboard.json"))
	for _, family := range export(t).families {
		name, _, _ := strings.Cut(family, " ")
		if !regexp.MustCompile(name + `(_bucket|_count)?\b`).MatchString(dashboard) {
			t.Errorf("the dashboard does not use %s", name)
		}
	}
}

// Prometheus's own engine runs each query over the series that the collectors
// export, so a query that is not valid, or can match nothing, fails.
func TestDashboardQueriesReturnData(t *testing.T) {
	var file strings.Builder
	file.WriteString("tests:\n- interval: 15s\n  input_series:\n")
	for name, all := range export(t).series {
		for _, labels := range all {
			var pairs []string
			for label, value := range labels {
				pairs = append(pairs, fmt.Sprintf("%s=%q", label, value))
			}
			fmt.Fprintf(&file, "  - {series: %q, values: 1+1x20}\n", name+"{"+strings.Join(pairs, ",")+"}")
		}
	}
	file.WriteString("  promql_expr_test:\n")
	for _, q := range queries(t) {
		// Every comparison drops NaN, which Grafana draws as nothing.
		expr := fmt.Sprintf("count((%s) >= 0) > bool 0", q.Expr)
		fmt.Fprintf(&file, "  - {expr: %q, eval_time: 5m, exp_samples: [{labels: '{}', value: 1}]}\n", expr)
	}
	path := filepath.Join(t.TempDir(), "dashboard_test.yml")
	if err := os.WriteFile(path, []byte(file.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	promtool(t, "", "test", "rules", path)
}

func queries(t *testing.T) []query {
	t.Helper()
	var dashboard struct {
		Panels []struct {
			Type, Title string
			Targets     []query
			Panels      []json.RawMessage
		}
	}
	if err := json.Unmarshal(read(t, "dashboard.json"), &dashboard); err != nil {
		t.Fatal(err)
	}
	var all []query
	for _, panel := range dashboard.Panels {
		if len(panel.Panels) > 0 {
			t.Errorf("the row %q is collapsed, which hides its panels from this test", panel.Title)
		}
		if panel.Type != "row" && len(panel.Targets) == 0 {
			t.Errorf("the panel %q has no query", panel.Title)
		}
		for _, q := range panel.Targets {
			q.panel, q.Expr = panel.Title, variables.Replace(q.Expr)
			all = append(all, q)
		}
	}
	if len(all) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return all
}
