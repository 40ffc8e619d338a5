//go:build unix

package rig

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// Supported reports why the suite cannot run on this system, if it cannot.
func Supported() error { return nil }

// freeze returns once every thread of p has stopped, so that its history stands still.
func freeze(p *os.Process) error {
	if err := p.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	for {
		var status syscall.WaitStatus
		_, err := syscall.Wait4(p.Pid, &status, syscall.WUNTRACED, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case err == nil && !status.Stopped():
			return fmt.Errorf("it exited with status %d", status.ExitStatus())
		default:
			return err
		}
	}
}

func thaw(p *os.Process) error { return p.Signal(syscall.SIGCONT) }

// ownGroup keeps Ctrl-C from a worker. It also means that if the suite dies, the
// kernel hangs up on a frozen worker; a running one sees its input close.
func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
