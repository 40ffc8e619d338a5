//go:build unix

package guard

import (
	"errors"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// PollEvery paces the looks at processes whose end nothing announces.
const PollEvery = 20 * time.Millisecond

// A Group is a process group's id, which is also its leader's. Zero is no group.
type Group int

// Signal signals the group.
func (g Group) Signal(sig syscall.Signal) {
	if g > 1 {
		_ = syscall.Kill(-int(g), sig) // it may have just ended
	}
}

// ForgetIfGone sets g to zero if it has no process left, since its id is then free for another.
func (g *Group) ForgetIfGone() {
	if *g != 0 && errors.Is(syscall.Kill(-int(*g), 0), syscall.ESRCH) {
		*g = 0
	}
}

// SignalWith signals the group, and those of pids that have left it, once each.
func (g Group) SignalWith(pids []int, signals ...syscall.Signal) {
	for _, sig := range signals {
		g.Signal(sig)
		for _, pid := range pids {
			if id, err := unix.Getpgid(pid); err == nil && Group(id) != g {
				_ = syscall.Kill(pid, sig)
			}
		}
	}
}

// Descendants returns the processes below those given. It can miss one that is
// being born or adopted, so it serves to signal them and never to prove them gone.
func Descendants(pids ...int) (below []int) {
	for _, pid := range pids {
		below = append(below, Children(pid)...)
	}
	for i := 0; i < len(below); i++ {
		below = append(below, Children(below[i])...)
	}
	return below
}
