// Package child starts a process, reads what it prints, freezes it and kills it.
package child

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"
)

// A Process is a child that has started. Its owner must call Kill.
type Process struct {
	// Stdin stays open until Kill, so a child that reads it to its end outlives no parent.
	Stdin io.WriteCloser
	// Stdout and Stderr are empty if the command had a writer of its own for them.
	Stdout, Stderr Transcript

	cmd    *exec.Cmd
	exited chan struct{}
}

// Self returns a command that runs this program again, with one more variable, as "NAME=value".
func Self(variable string, args ...string) *exec.Cmd {
	program, err := os.Executable()
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Err = append(os.Environ(), variable), cmp.Or(err, cmd.Err)
	return cmd
}

// AwaitParent is for the child. It returns when the parent has closed Stdin, or died.
func AwaitParent() { _, _ = io.Copy(io.Discard, os.Stdin) }

// Start starts cmd. On Linux the child dies with this process, unless cmd has a SysProcAttr.
func Start(cmd *exec.Cmd) (*Process, error) {
	stdin, feed, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	p := &Process{Stdin: feed, cmd: cmd, exited: make(chan struct{})}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, cmp.Or[io.Writer](cmd.Stdout, &p.Stdout), cmp.Or[io.Writer](cmd.Stderr, &p.Stderr)
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, attributes())
	cmd.WaitDelay = cmp.Or(cmd.WaitDelay, 5*time.Second) // its own children may keep its output open

	started := make(chan error)
	go func() {
		// Linux signals the child when the thread that started it ends, so keep
		// that thread for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			_ = cmd.Wait() // ExitCode tells
			close(p.exited)
			p.Stdout.end()
			p.Stderr.end()
		}
	}()
	if err := <-started; err != nil {
		return nil, errors.Join(err, feed.Close())
	}
	return p, nil
}

// Pid returns the child's process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Signal fails if the child has exited.
func (p *Process) Signal(sig os.Signal) error { return p.cmd.Process.Signal(sig) }

// Freeze stops the child where it is, as a paused machine would, until Thaw.
func (p *Process) Freeze() error { return Freeze(p.cmd.Process) }

// Thaw lets a frozen child go on.
func (p *Process) Thaw() error { return Thaw(p.cmd.Process) }

// Kill ends the child, if it still runs, and waits until it has gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	_ = p.Stdin.Close()
	<-p.exited
}

// Exited is closed once the child has gone, and its transcripts are whole.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// HasExited reports whether Exited is closed.
func (p *Process) HasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// ExitCode waits for the child, and returns its status: -1 if a signal ended it.
func (p *Process) ExitCode() int {
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

// Wait waits for the child. Unless its status is 0, the error has what it printed.
func (p *Process) Wait(ctx context.Context) error {
	select {
	case <-p.exited:
	case <-ctx.Done():
		return fmt.Errorf("waiting for %v: %w\n%s", p.cmd, context.Cause(ctx), p.Output())
	}
	if p.ExitCode() != 0 {
		return fmt.Errorf("%v: %v\n%s", p.cmd, p.cmd.ProcessState, p.Output())
	}
	return nil
}

// Output returns all that the child has printed so far: Stdout, and then Stderr.
func (p *Process) Output() string { return p.Stdout.String() + p.Stderr.String() }

// LineWith returns the first line of Output that has text in it, or "".
func (p *Process) LineWith(text string) string {
	for line := range strings.Lines(p.Output()) {
		if strings.Contains(line, text) {
			return strings.TrimSpace(line)
		}
	}
	return ""
}
