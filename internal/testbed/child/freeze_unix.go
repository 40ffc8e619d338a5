//go:build unix

package child

import (
	"os"
	"syscall"
)

// Freeze stops any process, such as a child's child, until Thaw.
func Freeze(p *os.Process) error { return p.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen process go on.
func Thaw(p *os.Process) error { return p.Signal(syscall.SIGCONT) }
