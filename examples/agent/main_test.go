package main

import (
	"io"
	"strings"
	"testing"

	"github.com/fencepost/fencepost/internal/testbed/agentdemo"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
)

func TestMain(m *testing.M) {
	agentdemo.Serve(beWorker)
	servertest.Main(m)
}

func runDemo(t *testing.T, url string) {
	t.Helper()
	var out strings.Builder
	if err := example.Demonstrate(t.Context(), url, &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	rest := out.String()
	for _, want := range []string{
		"no model is called", "IS KILLED", "IS FROZEN", "takes over", `repeats "refund"`,
		"IS WOKEN", "stops itself", "a bare Put is refused",
		"a person must approve", "its tenant is at its cap", "IS APPROVED", "quiet/large  finishes",
		"IS CANCELLED", "the customer changed their mind", "has saved its step", "OK: 10 threads",
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("%q is missing or out of order in:\n%s", want, &out)
		}
	}
}

func TestRunsWithOnlyGo(t *testing.T) {
	t.Parallel()
	runDemo(t, "")
}

func TestRunsOnRedisAndLeavesItAsItWas(t *testing.T) {
	t.Parallel()
	server := servertest.Real(t)
	rdb := servertest.Client(t, server)
	rdb.Set(t.Context(), "agent-theirs", "kept", 0)
	runDemo(t, "redis://"+server.Addr())
	if keys := rdb.Keys(t.Context(), "*").Val(); len(keys) != 1 || keys[0] != "agent-theirs" {
		t.Errorf("the keys afterwards are %q", keys)
	}
}

func TestBadURLIsNotEchoed(t *testing.T) {
	err := example.Demonstrate(t.Context(), "redis://user:secret@%", io.Discard)
	if err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}
