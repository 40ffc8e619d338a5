package report

import (
	"context"
	"encoding/json"
	"html"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fencepost/fencepost/cmd/bench/internal/scenario"
)

const markup = `<img src="x"></td><b>`

func sample() Report {
	latency := &scenario.Latency{Curve: []float64{1, 2, 3, 8}}
	return Report{Server: "redis " + markup, Results: []scenario.Result{
		{Scenario: "contend", Grants: 30, Wait: latency, GrantsByWorker: []int64{10, 10, 10}, Errors: 1, FirstError: markup},
		{Scenario: "renew", Renewing: &scenario.Renewing{Renew: latency}, DuringSaves: &scenario.Renewing{Renew: latency}},
		{Scenario: "zombie", Timeline: []scenario.Moment{
			{At: 0, Kind: scenario.Granted, Token: 1798191857406188},
			{At: 10 * time.Millisecond, Kind: scenario.CutOff, Token: 1798191857406188},
			{At: 500 * time.Millisecond, Kind: scenario.Ended, Token: 1798191857406188},
			{At: 670 * time.Millisecond, Kind: scenario.Granted, Token: 1798191858083446},
			{At: 680 * time.Millisecond, Kind: scenario.Saved, Token: 1798191858083446},
			{At: 780 * time.Millisecond, Kind: scenario.StaleRefused, Token: 1798191857406188, Detail: "below the fence " + markup},
			{At: 790 * time.Millisecond, Kind: scenario.Ended, Token: 1798191858083446},
		}},
	}}
}

func page(t *testing.T, r Report) string {
	t.Helper()
	var out strings.Builder
	if err := r.WriteHTML(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestThePageRefersToNothingOutsideItself(t *testing.T) {
	if found := regexp.MustCompile(`<(script|link|img|image|iframe)|href=|url\(|@import`).FindString(page(t, sample())); found != "" {
		t.Errorf("the page has %s", found)
	}
}

func TestThePageCopesWithLittleData(t *testing.T) {
	zero := &scenario.Latency{Curve: make([]float64, 41)}
	for _, results := range [][]scenario.Result{
		nil,
		{{Wait: zero, GrantsByWorker: make([]int64, 2)}},
		{{GrantsByWorker: make([]int64, 5000)}},
		{{Renewing: &scenario.Renewing{Renew: zero}, DuringSaves: &scenario.Renewing{}}},
		{{Timeline: []scenario.Moment{{Kind: scenario.Granted, Token: 1}}}},
	} {
		if got := page(t, Report{Results: results}); !strings.Contains(got, "</html>") || strings.Contains(got, "NaN") {
			t.Errorf("a broken page for %+v", results)
		}
	}
}

// probe frames the page, which allows no script of its own, and writes down what the browser laid out.
const probe = `<!DOCTYPE html><pre></pre><iframe src="page.html" width="1000" height="3000" onload="
const page = this.contentDocument, all = (query, from = page) => [...from.querySelectorAll(query)];
const box = element => element.getBoundingClientRect();
const crosses = all('path').filter(path => getComputedStyle(path).stroke == 'rgb(198, 40, 40)');
const lane = all('text').find(text => text.textContent.trim() == '1798191857406188');
document.querySelector('pre').textContent = JSON.stringify({
  Charts: all('figure').filter(f => box(f.querySelector('svg')).height > 150 && all('path', f).length > 10)
    .map(f => f.querySelector('figcaption').textContent),
  CrossInOldLane: crosses.some(c => box(c).width > 5 && box(c).top < box(lane).bottom && box(c).bottom > box(lane).top),
  Text: page.body.innerText,
  Strays: all('img, b').length + this.contentWindow.performance.getEntriesByType('resource').length,
  Overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
})"></iframe>`

func TestThePageInChromium(t *testing.T) {
	browser := findChromium(t)
	dir := t.TempDir()
	for name, text := range map[string]string{"page.html": page(t, sample()), "probe.html": probe} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	// Not t.TempDir: the browser's helpers may still be writing when it is removed.
	profile, err := os.MkdirTemp("", "chromium") //nolint:usetesting // see above
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(profile) }()
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND",
		"--allow-file-access-from-files", "--user-data-dir=" + profile, "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium will not start as root without it
	}
	address := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(dir), "/") + "/probe.html"}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, browser, append(args, address.String())...)
	cmd.Stderr, cmd.WaitDelay = &stderr, 10*time.Second
	dom, runErr := cmd.Output()

	var seen struct {
		Charts                    []string
		CrossInOldLane, Overflows bool
		Text                      string
		Strays                    int
	}
	_, notes, _ := strings.Cut(string(dom), "<pre>")
	notes, _, _ = strings.Cut(notes, "</pre>")
	if err := json.Unmarshal([]byte(html.UnescapeString(notes)), &seen); err != nil {
		t.Fatalf("the browser (%v) left no notes: %v\n%s", runErr, err, &stderr)
	}
	if want := []string{"Wait percentiles", "Grants a worker", "Renewal percentiles", "Tokens of one name over time"}; !slices.Equal(seen.Charts, want) {
		t.Errorf("the charts drawn are %q, want %q", seen.Charts, want)
	}
	if !seen.CrossInOldLane {
		t.Error("the refused write does not show beside the zombie's token")
	}
	if strings.Count(seen.Text, markup) != 3 || seen.Strays > 0 {
		t.Errorf("the server's words did not stay text: %d stray elements or requests, and\n%s", seen.Strays, seen.Text)
	}
	if seen.Overflows {
		t.Error("the page is wider than its window")
	}
}

func findChromium(t *testing.T) string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome", "chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv("CI") == "true" {
		t.Fatal("chromium is not on PATH")
	}
	t.Skip("chromium is not on PATH")
	return ""
}
