package servertest

import (
	"context"
	"os/exec"
	"testing"

	"github.com/fencepost/fencepost/internal/testbed/child"
)

// Child starts a process that lasts as long as the test, which shows its output if it fails.
func Child(t testing.TB, cmd *exec.Cmd) *child.Process {
	t.Helper()
	p, err := child.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if p.Kill(); t.Failed() && p.Output() != "" {
			t.Logf("%v printed:\n%s", cmd, p.Output())
		}
	})
	return p
}

// Hear reads past the next text, and returns what came before it. It fails the
// test if the stream ends first, or after Patience.
func Hear(t testing.TB, stream *child.Transcript, text string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	before, err := stream.Until(ctx, text)
	if err != nil {
		t.Fatalf("waiting for %q, after %q: %v", text, before, err)
	}
	return before
}
