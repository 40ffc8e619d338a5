package child

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

const role = "FENCEPOST_TEST_CHILD"

func TestMain(m *testing.M) {
	if os.Getenv(role) == "" {
		m.Run()
		return
	}
	_, _ = io.Copy(os.Stdout, os.Stdin)
	fmt.Fprintln(os.Stderr, "no more input")
	os.Exit(3)
}

func startEcho(t *testing.T) *Process {
	t.Helper()
	p, err := Start(Self(role + "=echo"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Kill)
	return p
}

func TestOutputCanBeReadAfterTheExit(t *testing.T) {
	p := startEcho(t)
	fmt.Fprint(p.Stdin, "one\ntwo three\nfour")
	_ = p.Stdin.Close()
	if err := p.Wait(t.Context()); p.ExitCode() != 3 || !strings.Contains(fmt.Sprint(err), "no more input") {
		t.Errorf("status %d, error %v", p.ExitCode(), err)
	}
	line, _ := p.Stdout.Line(t.Context())
	word, _ := p.Stdout.Until(t.Context(), " ")
	_, missing := p.Stdout.Until(t.Context(), "one")
	rest, _ := io.ReadAll(&p.Stdout)
	if line != "one" || word != "two" || !errors.Is(missing, io.EOF) || string(rest) != "three\nfour" || p.LineWith("wo") != "two three" {
		t.Errorf("got %q, %q, %v, %q and %q", line, word, missing, rest, p.LineWith("wo"))
	}
}

func TestFrozenChildIsSilentUntilThawedAndCanBeKilled(t *testing.T) {
	p := startEcho(t)
	if err := p.Freeze(); err != nil {
		t.Fatal(err)
	}
	fmt.Fprintln(p.Stdin, "hello")
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if line, err := p.Stdout.Line(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("while frozen it said %q (%v)", line, err)
	}
	if err := p.Thaw(); err != nil {
		t.Fatal(err)
	}
	if line, err := p.Stdout.Line(t.Context()); line != "hello" || p.Freeze() != nil {
		t.Fatalf("after the thaw it said %q (%v)", line, err)
	}
	if p.Kill(); !p.HasExited() {
		t.Error("it outlived Kill")
	}
}

func TestMissingProgramIsAnError(t *testing.T) {
	if _, err := Start(exec.Command("fencepost-no-such-program")); !errors.Is(err, exec.ErrNotFound) {
		t.Errorf("got %v", err)
	}
}
