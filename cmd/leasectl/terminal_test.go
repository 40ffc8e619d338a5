//go:build unix

package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/child"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
)

const ctrlC, ctrlZ = "\x03", "\x1a"

// A console is a program on a terminal of its own.
type console struct {
	t        *testing.T
	keyboard *os.File
	screen   *child.Transcript
}

// unavailable skips a test that this machine cannot run, except in CI.
func unavailable(t *testing.T, err error) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(err)
	}
	t.Skip(err)
}

func openConsole(t *testing.T, s *servers.Server, command ...string) *console {
	t.Helper()
	if _, err := exec.LookPath(command[0]); err != nil {
		unavailable(t, err)
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = append(os.Environ(), "FENCEPOST_REDIS_URL="+s.Addr(), "PS1=prompt> ", "TERM=dumb", "HISTFILE=", "LC_ALL=C")
	terminal, err := pty.Start(cmd)
	if err != nil {
		unavailable(t, fmt.Errorf("no terminal to be had: %w", err))
	}
	t.Cleanup(func() { _, _, _ = cmd.Process.Kill(), terminal.Close(), cmd.Wait() })
	return &console{t: t, keyboard: terminal, screen: child.Follow(terminal)}
}

func openShell(t *testing.T, s *servers.Server) *console {
	t.Helper()
	c := openConsole(t, s, "bash", "--norc", "--noprofile", "--noediting", "-i")
	c.enter("", "prompt> ")
	return c
}

// enter types keys, and waits for want to appear.
func (c *console) enter(keys, want string) {
	c.t.Helper()
	fmt.Fprint(c.keyboard, keys)
	servertest.Hear(c.t, c.screen, want)
}

// echoer prints words that are not in its own text, which the terminal echoes.
const echoer = `sh -c 'echo $LEASE_NAME started; while read x </dev/tty; do echo got $x; done'`

func TestRunUnderAShellWithJobControl(t *testing.T) {
	t.Parallel()
	for name, redirect := range map[string]string{"on the terminal": "", "with stdin elsewhere": " </dev/null"} {
		t.Run(name, func(t *testing.T) {
			c := openShell(t, servertest.Real(t))
			c.enter("leasectl run job -- "+echoer+redirect+"\n", "job started")
			c.enter("one\n", "got one")
			c.enter(ctrlZ, "Stopped")
			c.enter("leasectl show job\n", "held")
			c.enter("fg\n", "leasectl run")
			c.enter("two\n", "got two")
			c.enter(ctrlC, "prompt> ")
			c.enter("echo status $?; leasectl show job\n", "status 130")
			c.enter("", "Nobody holds it")
		})
	}
}

func TestRunInTheBackgroundLeavesTheTerminalAlone(t *testing.T) {
	t.Parallel()
	c := openShell(t, servertest.Real(t))
	c.enter("set -b; leasectl run job -- "+echoer+" &\n", "Stopped")
	c.enter("echo $((6*7))\n", "42")
	c.enter("fg\n", "leasectl run")
	c.enter("one\n", "got one")
	c.enter(ctrlC, "prompt> ")
}

func TestRunLeavesTheKeyboardToAPager(t *testing.T) {
	t.Parallel()
	c := openShell(t, servertest.Real(t))
	c.enter(`leasectl run job -- yes | sh -c 'read y; echo $y paging; read x </dev/tty; echo got $x'`+"\n", "y paging")
	c.enter("one\n", "got one")
	c.enter("", "prompt> ")
}

func TestRunGivesAScriptItsTerminalBack(t *testing.T) {
	t.Parallel()
	c := openConsole(t, servertest.Real(t), "sh", "-c", `before=$(stty -g)
		leasectl run job -- sh -c 'stty raw -echo; kill -9 $$'
		[ "$before" = "$(stty -g)" ] && echo restored; read x; echo got $x`)
	c.enter("", "restored")
	c.enter("one\n", "got one")
}

func TestCtrlCEndsTheScriptAroundRun(t *testing.T) {
	t.Parallel()
	c := openShell(t, servertest.Real(t))
	c.enter(`bash -c 'leasectl run job -- sh -c "echo \$LEASE_NAME started; exec cat"; exit 5'`+"\n", "job started")
	c.enter(ctrlC, "prompt> ")
	c.enter("echo status $?; leasectl show job\n", "status 130")
	c.enter("", "Nobody holds it")
}

func TestCtrlZStopsRunWhenOnlyBackgroundProcessesAreLeft(t *testing.T) {
	t.Parallel()
	c := openShell(t, servertest.Real(t))
	c.enter("cd '"+t.TempDir()+"'\n", "prompt> ")
	c.enter(`leasectl run job -- sh -c '(until [ -e over ]; do sleep 0.05; done; echo $LEASE_NAME finished) &'`+"\n", "the command has exited")
	c.enter(ctrlZ, "Stopped")
	c.enter("touch over; fg; echo status $?\n", "job finished")
	c.enter("", "status 0")
}

func TestTerminalTestsSkipOnlyOutsideCI(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	for ci, want := range map[string]string{"": "--- SKIP", "true": "--- FAIL"} {
		cmd := exec.Command(self, "-test.v", "-test.run=^TestCheckpointGetSparesATerminal$")
		cmd.Env = append(os.Environ(), "CI="+ci, "PATH="+t.TempDir())
		if out, _ := cmd.CombinedOutput(); !strings.Contains(string(out), want) || !strings.Contains(string(out), `"bash"`) {
			t.Errorf("with CI=%s and no bash, got %s; want %s", ci, out, want)
		}
	}
}

func TestCtrlZDoesNothingWithoutAShell(t *testing.T) {
	t.Parallel()
	c := openConsole(t, servertest.Real(t), "sh", "-c", "exec leasectl run job -- "+echoer)
	c.enter("", "job started")
	c.enter(ctrlZ, "^Z")
	c.enter("one\n", "got one")
}

func TestCheckpointGetSparesATerminal(t *testing.T) {
	t.Parallel()
	s := servertest.Mini(t)
	store, err := fencedstore.NewRedis(servertest.Client(t, s), fencedstore.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for name, data := range map[string]string{"text": "plain words\n", "binary": "\x1b[2J"} {
		if _, err := store.Put(t.Context(), fencedstore.Write{Name: name, Token: 1, Data: []byte(data)}); err != nil {
			t.Fatal(err)
		}
	}
	c := openShell(t, s)
	c.enter("leasectl checkpoint get text\n", "plain words")
	c.enter("leasectl checkpoint get binary\n", "not plain text")
}
