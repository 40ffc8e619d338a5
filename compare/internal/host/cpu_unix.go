//go:build unix

package host

import (
	"syscall"
	"time"
)

// CPUTime returns the user and system time that this process has used.
func CPUTime() (time.Duration, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), err
}
