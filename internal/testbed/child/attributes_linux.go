package child

import "syscall"

// attributes makes a child die with its parent, and gives it a process
// group of its own so that Ctrl-C reaches only the parent, which can clean up.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
