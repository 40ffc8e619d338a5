//go:build unix

package main

import (
	"os"
	"strings"
	"testing"

	"github.com/fencepost/fencepost/internal/testbed/child"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
)

func TestCtrlCPrintsWhatItHasAndCleansUp(t *testing.T) {
	t.Parallel()
	server := servertest.Mini(t)
	p := servertest.Child(t, child.Self(asCommand+"=1", "--redis", server.Addr(), "--workers", "4", "--duration", "1h", "--json"))
	servertest.Eventually(t, "a checkpoint", func() bool {
		return strings.Contains(strings.Join(server.Miniredis().Keys(), " "), ":checkpoint:")
	})
	if err := p.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	servertest.Receive(t, "its exit", p.Exited())

	r := outcome{p.ExitCode(), p.Stdout.String(), p.Stderr.String()}.report(t, 0)
	if !r.Interrupted || len(r.Results) != 1 || r.Results[0].Saves == 0 {
		t.Errorf("want the first scenario's results so far, got %+v", r)
	}
	if left := server.Miniredis().Keys(); len(left) > 0 {
		t.Errorf("keys were left: %q", left)
	}
}
