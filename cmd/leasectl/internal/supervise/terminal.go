//go:build unix

package supervise

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/fencepost/fencepost/cmd/leasectl/internal/guard"
)

// A terminal does the shell's part for the command's group, which the user's
// shell does not know: only the foreground group may read the keyboard.
type terminal struct {
	file   *os.File    // nil if there is no controlling terminal
	modes  *term.State // as they were when first lent
	wanted bool        // the command should have it whenever we are in the foreground
	lent   bool
}

func openTerminal() *terminal {
	file, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return &terminal{}
	}
	// In a pipeline a neighbour, such as a pager, may need the keyboard. Then
	// the command gets it only if it tries to use it.
	return &terminal{file: file, wanted: term.IsTerminal(0) && term.IsTerminal(1)}
}

func (t *terminal) close() {
	if t.file != nil {
		_ = t.file.Close()
	}
}

func (t *terminal) fd() int { return int(t.file.Fd()) }

func (t *terminal) inForeground() bool {
	if t.file == nil {
		return false
	}
	foreground, err := unix.IoctlGetInt(t.fd(), unix.TIOCGPGRP)
	return err == nil && foreground == ownGroup()
}

func ownGroup() int {
	id, _ := unix.Getpgid(0) // cannot fail for oneself
	return id
}

// prepareToLend reports whether the command is to have the terminal now.
func (t *terminal) prepareToLend() bool {
	if t.lent = t.wanted && t.inForeground(); t.lent && t.modes == nil {
		t.modes, _ = term.GetState(t.fd())
	}
	return t.lent
}

// resume continues the group, in the foreground if that is where we are.
func (t *terminal) resume(g guard.Group) {
	if t.inForeground() && t.prepareToLend() {
		_ = unix.IoctlSetPointerInt(t.fd(), unix.TIOCSPGRP, int(g))
	}
	g.Signal(syscall.SIGCONT)
}

// takeBack also restores the modes after a command that had no chance to.
func (t *terminal) takeBack(restore bool) {
	if !t.lent {
		return
	}
	t.lent = false
	_ = unix.IoctlSetPointerInt(t.fd(), unix.TIOCSPGRP, ownGroup())
	if restore && t.modes != nil {
		_ = term.Restore(t.fd(), t.modes)
	}
}

// suspended answers the command's being stopped by sig.
func (t *terminal) suspended(g guard.Group, sig syscall.Signal) {
	needsTerminal := sig == syscall.SIGTTIN || sig == syscall.SIGTTOU
	t.wanted = t.wanted || needsTerminal
	session, _ := unix.Getsid(0)
	switch {
	case t.file == nil, sig == syscall.SIGSTOP && !t.lent:
		// Not the terminal's doing: whoever stopped it will continue it.
	case needsTerminal && t.inForeground():
		t.resume(g)
	case session == ownGroup():
		// No shell is there to continue us, so Ctrl-Z does nothing, as for any program.
		if sig == syscall.SIGTSTP {
			g.Signal(syscall.SIGCONT)
		}
	default:
		// The shell sees its job stop, and its fg or bg sends us SIGCONT.
		t.takeBack(false)
		_ = syscall.Kill(0, syscall.SIGSTOP)
	}
}

// PassOnInterrupt lets a Ctrl-C that only the command's group received end the
// script that started the caller, too. If there is such a script, it ends the caller.
func (r Result) PassOnInterrupt() {
	if r.keyboardInterrupt && ownGroup() != os.Getpid() {
		signal.Reset(syscall.SIGINT)
		_ = syscall.Kill(0, syscall.SIGINT)
		time.Sleep(time.Second) // delivery is asynchronous
	}
}
