package alarm

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Alarm makes a Go timer punctual. An idle process sleeps in epoll, for whole
// milliseconds, and so would stretch a delay of 1 ms to as much as 2. The alarm
// is a timerfd that epoll watches. Nobody reads it: it only wakes the runtime,
// which then runs the timers that are due.
type Alarm struct {
	file *os.File
	fd   int // File.Fd may take a file out of epoll
}

// Set wakes the runtime after d.
func (a *Alarm) Set(d time.Duration) {
	if a.file == nil {
		fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
		if err != nil {
			return // the timer still fires, a little late
		}
		a.file, a.fd = os.NewFile(uintptr(fd), "timerfd"), fd
	}
	_ = unix.TimerfdSettime(a.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(d.Nanoseconds())}, nil)
}

// Close frees the alarm.
func (a *Alarm) Close() {
	if a.file != nil {
		_ = a.file.Close()
	}
}
