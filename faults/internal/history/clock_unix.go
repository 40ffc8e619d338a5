//go:build unix

package history

import "golang.org/x/sys/unix"

// Now reads the clock that all processes share.
func Now() Time {
	var ts unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts); err != nil {
		panic("history: read the monotonic clock: " + err.Error())
	}
	return Time(ts.Nano())
}
