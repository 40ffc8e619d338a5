package supervise

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// self works after the binary has been replaced, and gives the guard a process
// name that a kill aimed at the caller's name does not match.
func self() (string, error) { return "/proc/self/exe", nil }

// adoptOrphans lets us reap the group's orphans. In a container nobody else
// may, and a zombie keeps its group in existence.
func adoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// dieWithParent covers the command itself if caller and guard are killed together.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
