package child

import (
	"fmt"
	"os"
	"syscall"
)

// Freeze stops any process, such as a child's child, until Thaw.
func Freeze(p *os.Process) error { return callOn(p, "NtSuspendProcess") }

// Thaw lets a frozen process go on.
func Thaw(p *os.Process) error { return callOn(p, "NtResumeProcess") }

func callOn(p *os.Process, function string) error {
	var status uintptr
	err := p.WithHandle(func(handle uintptr) {
		status, _, _ = syscall.NewLazyDLL("ntdll.dll").NewProc(function).Call(handle)
	})
	if err == nil && status != 0 {
		err = fmt.Errorf("%s: status %#x", function, status)
	}
	return err
}
