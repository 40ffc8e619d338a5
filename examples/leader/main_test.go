package main

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/fencepost/fencepost/internal/testbed/servertest"
)

func TestMain(m *testing.M) { servertest.Main(m) }

// timeline is what every run prints, in this order, among other lines. So no two terms overlap.
var (
	timeline = regexp.MustCompile(`(?s)leads.*shuts down.*and releases.*leads.*cut off.*is lost: expired.*leads.*\nOK: 3 terms`)
	term     = regexp.MustCompile(`(\S+) leads, with token (\d+)`)
)

func TestElectionWithoutRedis(t *testing.T) {
	if out := election(t, ""); !strings.Contains(out, "miniredis") {
		t.Errorf("the run does not say that it used miniredis:\n%s", out)
	}
}

func TestElectionOnTheConfiguredRedis(t *testing.T) {
	server := servertest.Real(t)
	election(t, server.Addr())
	if keys, err := server.Do("DBSIZE").Int(); keys != 1 {
		t.Errorf("the server has %d keys (%v), want the election's one", keys, err)
	}
}

func election(t *testing.T, redisURL string) string {
	t.Helper()
	// The developer's own settings must not lead the test to their Redis.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "FENCEPOST_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("FENCEPOST_REDIS_URL", redisURL)

	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	if !timeline.MatchString(out.String()) {
		t.Errorf("the timeline does not match %s:\n%s", timeline, &out)
	}
	terms, last := term.FindAllStringSubmatch(out.String(), -1), int64(0)
	for i, term := range terms {
		token, _ := strconv.ParseInt(term[2], 10, 64)
		if followers := strings.Count(out.String(), "follows "+term[1]); token <= last || followers < len(terms)-1-i {
			t.Errorf("%s has token %d after %d, and %d followers:\n%s", term[1], token, last, followers, &out)
		}
		last = token
	}
	return out.String()
}
