package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fencepost/fencepost/cmd/bench/internal/report"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
)

// asCommand makes the test binary act as bench.
const asCommand = "BENCH_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	// A developer's own settings must not aim these tests at their Redis.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "FENCEPOST_") && !strings.HasPrefix(name, "FENCEPOST_TEST_") {
			_ = os.Unsetenv(name)
		}
	}
	servertest.Main(m)
}

type outcome struct {
	code           int
	stdout, stderr string
}

func bench(t *testing.T, args ...string) outcome {
	var stdout, stderr strings.Builder
	code := run(t.Context(), args, &stdout, &stderr)
	return outcome{code, stdout.String(), stderr.String()}
}

func (o outcome) report(t *testing.T, wantCode int) report.Report {
	t.Helper()
	var r report.Report
	if err := json.Unmarshal([]byte(o.stdout), &r); err != nil || o.code != wantCode {
		t.Fatalf("exit %d, want %d (%v)\n%s%s", o.code, wantCode, err, o.stdout, o.stderr)
	}
	return r
}

func writeConfig(t *testing.T, format string, args ...any) string {
	path := filepath.Join(t.TempDir(), "fencepost.yaml")
	if err := os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTheDefaultRunNeedsOnlyGo(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv(servers.BinaryVariable, "")
	page := filepath.Join(t.TempDir(), "bench.html")
	got := bench(t, "--workers", "8", "--duration", "200ms", "--html", page)
	for _, want := range []string{"server: miniredis", "contend", "zombie", "PASS", "stale writes refused"} {
		if got.code != 0 || !strings.Contains(got.stdout, want) {
			t.Fatalf("want exit 0 and %q, got %+v", want, got)
		}
	}
	if text, err := os.ReadFile(page); err != nil || !strings.Contains(string(text), "is below the fence") {
		t.Errorf("the page does not show a refused write: %v", err)
	}
}

func TestJSONKeepsItsFields(t *testing.T) {
	t.Parallel()
	got := bench(t, "--scenario", "contend", "--workers", "4", "--duration", "100ms", "--json")
	var r struct {
		Server  string
		Results []map[string]json.RawMessage
	}
	if err := json.Unmarshal([]byte(got.stdout), &r); err != nil || got.code != 0 || r.Server == "" || len(r.Results) != 1 {
		t.Fatalf("%v: %+v", err, got)
	}
	for field := range strings.FieldsSeq(`scenario workers seconds grants grants_per_sec wait_ms fairness errors
		stale_writes_tried stale_writes_accepted violations`) {
		if r.Results[0][field] == nil {
			t.Errorf("no %s", field)
		}
	}
	for _, field := range []string{`"p50"`, `"p99"`, `"max"`} {
		if !strings.Contains(string(r.Results[0]["wait_ms"]), field) {
			t.Errorf("no %s in wait_ms", field)
		}
	}
}

func TestTheUnfencedControlExits1(t *testing.T) {
	t.Parallel()
	r := bench(t, "--unfenced", "--workers", "4", "--duration", "100ms", "--json").report(t, 1)
	if zombie := r.Results[1]; zombie.StaleAccepted == 0 || zombie.Violations < zombie.StaleAccepted {
		t.Errorf("no stale write was accepted: %+v", zombie)
	}
}

func TestLatencyIsAddedAndShown(t *testing.T) {
	t.Parallel()
	args := []string{"--latency", "20ms", "--workers", "2", "--duration", "300ms", "--scenario"}
	r := bench(t, append(args, "solo,contend,zombie", "--json")...).report(t, 0)
	if wait := r.Results[0].Wait.P50; r.LatencyMS != 20 || wait < 40 {
		t.Errorf("latency_ms is %v, and a grant took %v ms; want 20, and at least 40", r.LatencyMS, wait)
	}
	if got := bench(t, append(args, "solo")...); !strings.Contains(got.stdout, "with 20 ms added each way") {
		t.Errorf("the table does not give the latency: %+v", got)
	}
}

func TestFlagsBeatTheEnvironmentWhichBeatsTheFile(t *testing.T) {
	config := writeConfig(t, "bench: {scenario: [spread], workers: 2, clients: 1, hold: 5ms, duration: 50ms, json: true, server: miniredis}")
	t.Setenv("FENCEPOST_BENCH_WORKERS", "3")
	t.Setenv("FENCEPOST_BENCH_CLIENTS", "2")
	r := bench(t, "--config", config, "--workers", "4").report(t, 0)
	if res := r.Results[0]; r.Server != "miniredis" || res.Scenario != "spread" || res.Workers != 4 || res.Clients != 2 || res.HoldMS != 5 {
		t.Errorf("got %+v", r)
	}
}

func TestBadUsageExits2AndNamesTheCause(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing", "file")
	for _, c := range [][]string{
		{"-wrokers", "--wrokers", "4"},
		{"1 or more", "--workers", "0"},
		{"whole number", "--names", "1.5"},
		{"from 1 to 1000", "--clients", "1001"},
		{"unit", "--duration", "30"},
		{"above zero", "--duration", "0s"},
		{"hold", "--hold", "-1ms"},
		{"latency", "--latency", "-1ms"},
		{"unit", "--latency", "5"},
		{"from 0 to 200ms", "--latency", "1s"},
		{"store.max_size", "--payload", "9MiB"},
		{"come to over", "--scenario", "store", "--workers", "1000", "--payload", "8MiB"},
		{"choose from solo", "--scenario", "contend,"},
		{"twice", "--scenario", "solo,Solo"},
		{"choose from auto", "--server", "memcached"},
		{"cannot go with --redis", "--server", "miniredis", "--redis", "unix://" + missing},
		{"--redis is empty", "--redis", ""},
		{"without a flag", "contend"},
		{"--html", "--html", missing},
		{"missing", "--config", missing},
		{"prefix", "--config", writeConfig(t, "prefix: %s", strings.Repeat("p", 250))},
	} {
		if got := bench(t, c[1:]...); got.code != 2 || got.stdout != "" || !strings.Contains(got.stderr, c[0]) {
			t.Errorf("%q: want exit 2 and %q, got %+v", c[1:], c[0], got)
		}
	}
}

func TestNoFlagTakesAnEmptyValue(t *testing.T) {
	f, err := parseFlags(nil)
	if err != nil {
		t.Fatal(err)
	}
	f.set.VisitAll(func(defined *flag.Flag) {
		if _, err := parseFlags([]string{"--" + defined.Name + "="}); err == nil || !strings.Contains(err.Error(), "-"+defined.Name) {
			t.Errorf("an empty --%s: got error %v", defined.Name, err)
		}
	})
}

func TestHelpAndVersion(t *testing.T) {
	f, err := parseFlags(nil)
	if err != nil {
		t.Fatal(err)
	}
	help := bench(t, "--help")
	f.set.VisitAll(func(defined *flag.Flag) {
		if help.code != 0 || !strings.Contains(help.stdout, "  --"+defined.Name+" ") {
			t.Errorf("--help (exit %d) leaves out --%s", help.code, defined.Name)
		}
	})
	if got := bench(t, "--version"); got.code != 0 || !strings.HasPrefix(got.stdout, "bench ") {
		t.Errorf("got %+v", got)
	}
}

func TestARedisThatCannotBeUsedExits1(t *testing.T) {
	t.Parallel()
	server := servertest.Mini(t)
	server.Miniredis().RequireAuth("right")
	url := "redis://:hunter2@" + server.Addr()
	for _, want := range []string{"WRONGPASS", "refused"} {
		if got := bench(t, "--redis", url); got.code != 1 || !strings.Contains(got.stderr, want) || strings.Contains(got.stdout+got.stderr, "hunter2") {
			t.Errorf("want exit 1, %q and no password, got %+v", want, got)
		}
		server.Kill()
	}
}

// firstWrite counts a server's commands at the moment when bench first says something.
type firstWrite struct {
	server   *servers.Server
	text     string
	commands int
}

func (w *firstWrite) Write(text []byte) (int, error) {
	if w.text == "" {
		w.text, w.commands = string(text), w.server.Miniredis().CommandCount()
	}
	return len(text), nil
}

func TestBenchSaysWhichRedisItWillLoadBeforeItDoes(t *testing.T) {
	for _, source := range []string{"FENCEPOST_REDIS_URL", "fencepost.yaml:1"} {
		t.Run(source, func(t *testing.T) {
			stderr := &firstWrite{server: servertest.Mini(t)}
			if source == "FENCEPOST_REDIS_URL" {
				t.Setenv(source, stderr.server.Addr())
			} else {
				t.Setenv("FENCEPOST_CONFIG", writeConfig(t, "redis.addrs: '%s'", stderr.server.Addr()))
			}
			run(t.Context(), []string{"--scenario", "solo", "--duration", "10ms"}, io.Discard, stderr)
			for _, want := range []string{"about to load", stderr.server.Addr(), source, "--server"} {
				if !strings.Contains(stderr.text, want) || stderr.commands != 0 {
					t.Errorf("after %d commands it said %q; want %q before any", stderr.commands, stderr.text, want)
				}
			}
		})
	}
}

// runsShared runs bench as a user who may touch only keys under "app", and run no
// dangerous command, and wants the masters to end with nothing but their own key.
func runsShared(t *testing.T, nodes, masters servers.Nodes, address string) {
	if err := nodes.AddUser("bench", "secret", "~app:*", "&app:*", "+@all", "-@dangerous", "+cluster|slots", "+cluster|shards"); err != nil {
		t.Fatal(err)
	}
	const theirs = "app:lease:{contend/0}"
	for _, master := range masters {
		master.Do("SET", theirs, "theirs") // in a Cluster, only one of them takes it
	}
	config := writeConfig(t, "prefix: app\nredis: {%s, username: bench, password: secret}", address)
	r := bench(t, "--config", config, "--scenario", "spread,contend,zombie,store", "--workers", "6", "--duration", "100ms", "--json").report(t, 0)
	if r.Results[2].StaleTried == 0 {
		t.Errorf("no zombie was made: %+v", r.Results[2])
	}
	r = bench(t, "--config", config, "--scenario", "solo", "--latency", "10ms", "--duration", "300ms", "--json").report(t, 0)
	if wait := r.Results[0].Wait.P50; wait < 20 {
		t.Errorf("with 10 ms each way, a grant took %v ms", wait)
	}
	var left []string
	for _, master := range masters {
		keys, err := master.Do("KEYS", "*").StringSlice()
		if err != nil {
			t.Fatal(err)
		}
		left = append(left, keys...)
	}
	if len(left) != 1 || left[0] != theirs {
		t.Errorf("the keys left are %q, want only %s", left, theirs)
	}
}

func TestOnASharedServer(t *testing.T) {
	t.Parallel()
	nodes := servers.Nodes{servertest.Real(t)}
	runsShared(t, nodes, nodes, "url: '"+nodes[0].Addr()+"'")
}

func TestOnASharedSentinel(t *testing.T) {
	t.Parallel()
	s := servertest.Sentinel(t, servers.SentinelConfig{})
	runsShared(t, s.Nodes, s.Nodes[:1], fmt.Sprintf("addrs: '%s', master_name: %s", strings.Join(s.Sentinels.Addrs(), ","), s.Options().MasterName))
}

func TestOnASharedCluster(t *testing.T) {
	t.Parallel()
	c := servertest.Cluster(t, servers.ClusterConfig{})
	runsShared(t, c.Nodes, c.Nodes, fmt.Sprintf("addrs: '%s', cluster: true", strings.Join(c.Nodes.Addrs(), ",")))
}

func TestCohortIsUsedAndShown(t *testing.T) {
	t.Parallel()
	r := bench(t, "--scenario", "contend,update", "--names", "1", "--workers", "8", "--clients", "2", "--cohort", "20ms", "--duration", "200ms", "--json").report(t, 0)
	for _, res := range r.Results {
		if res.CohortMS != 20 || res.Saves != res.Grants {
			t.Errorf("got %+v", res)
		}
	}
	for _, turn := range []string{"2s", "-1ms"} {
		if got := bench(t, "--cohort", turn); got.code != exitUsage || !strings.Contains(got.stderr, "cohort") {
			t.Errorf("a turn of %s: %+v", turn, got)
		}
	}
}
