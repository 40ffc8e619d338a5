//go:build unix

package supervise

import (
	"os"
	"os/signal"
	"syscall"
)

// Notify catches the signals that a [Job] passes on. One that was ignored from
// the start, as under nohup, stays ignored, and so is in the command too.
func Notify() (signals <-chan os.Signal, stop func()) {
	caught := make(chan os.Signal, 16)
	for _, sig := range []os.Signal{
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM,
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGWINCH,
	} {
		if !signal.Ignored(sig) {
			signal.Notify(caught, sig)
		}
	}
	// A message to a closed stderr must not end the caller, and the command with it.
	brokenPipe := make(chan os.Signal, 1)
	signal.Notify(brokenPipe, syscall.SIGPIPE)
	return caught, func() { signal.Stop(caught); signal.Stop(brokenPipe) }
}

// Ending reports whether sig asks a program to end, and the status for one that it ended.
func Ending(sig os.Signal) (status int, ok bool) {
	switch number, _ := sig.(syscall.Signal); number {
	case syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM:
		return 128 + int(number), true
	default:
		return 0, false
	}
}
