//go:build unix

package main

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fencepost/fencepost/internal/testbed/child"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

// A process is a "leasectl run job", or a fleet's worker, that a test has started.
type process struct {
	*child.Process
	t     *testing.T
	lines *child.Transcript
	// witness is a pipe that every process of the command holds open, as descriptor 3.
	witness *os.File
}

// startRun runs a shell script under the lease "job". A setting is a flag or a variable.
func startRun(t *testing.T, addr, script string, settings ...string) *process {
	t.Helper()
	return startCommand(t, []string{"run", "job"}, addr, "exec 2>/dev/null; "+script, settings)
}

func startCommand(t *testing.T, command []string, addr, script string, settings []string) *process {
	t.Helper()
	p := &process{t: t}
	// A named pipe, because leasectl would hold an inherited one open itself.
	fifo := t.TempDir() + "/witness"
	err := unix.Mkfifo(fifo, 0o600)
	if err == nil {
		p.witness, err = os.OpenFile(fifo, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	}
	if err != nil {
		t.Fatal(err)
	}

	cmd := exec.Command("leasectl", append(command, "--redis", addr)...)
	cmd.Env = append(os.Environ(), "WITNESS="+fifo)
	for _, setting := range settings {
		if strings.HasPrefix(setting, "--") {
			cmd.Args = append(cmd.Args, setting)
		} else {
			cmd.Env = append(cmd.Env, setting)
		}
	}
	cmd.Args = append(cmd.Args, "--", "sh", "-c", `exec 3>"$WITNESS" 4<&0; `+script)
	// A pipe of our own, so that leasectl's exit is seen although its command holds that open.
	stdout, sink, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer sink.Close()
	t.Cleanup(func() { _, _ = stdout.Close(), p.witness.Close() })
	cmd.Stdout, cmd.SysProcAttr = sink, &syscall.SysProcAttr{Setsid: true} // away from the developer's terminal
	p.Process, p.lines = servertest.Child(t, cmd), child.Follow(stdout)
	return p
}

func (p *process) expect(want string) {
	p.t.Helper()
	if got := servertest.Hear(p.t, p.lines, "\n"); got != want {
		p.t.Fatalf("the command printed %q; want %q", got, want)
	}
}

func (p *process) signal(sig syscall.Signal) {
	p.t.Helper()
	if err := p.Signal(sig); err != nil {
		p.t.Fatal(err)
	}
}

func (p *process) wantExit(status int, message string) {
	p.t.Helper()
	servertest.Receive(p.t, "leasectl's exit", p.Exited())
	if got := p.ExitCode(); got != status || !strings.Contains(p.Stderr.String(), message) {
		p.t.Errorf("exit status %d and %q; want %d and %q", got, &p.Stderr, status, message)
	}
}

// groupGone reports whether the last process of a command that has started is dead.
func (p *process) groupGone() bool {
	gone := false
	if conn, err := p.witness.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) {
			n, err := syscall.Read(int(fd), make([]byte, 1))
			gone = n == 0 && err == nil
		})
	}
	return gone
}

func leasesOn(t *testing.T, s *servers.Server) *redislease.Client {
	t.Helper()
	client, err := redislease.New(servertest.Client(t, s), redislease.Options{Logger: quiet})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func inspect(t *testing.T, leases *redislease.Client) redislease.Status {
	t.Helper()
	status, err := leases.Inspect(t.Context(), "job")
	if err != nil {
		t.Fatal(err)
	}
	return status
}

// succeed waits for the name, and fails the test if p's command is alive when it is granted.
func succeed(t *testing.T, leases *redislease.Client, p *process) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), servertest.Patience)
	defer cancel()
	if _, err := leases.Acquire(ctx, "job"); err != nil {
		t.Fatal(err)
	}
	if !p.groupGone() {
		t.Error("the name was granted again while the command still ran")
	}
}
