//go:build unix

package supervise

import (
	"os"
	"os/signal"
	"syscall"
	"time"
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

// OnEnding calls end for each signal that asks this process to end, until stop is called.
//
// A service manager signals this process and then its commands, and one of those
// can exit before our own signal has been handled. flush waits for the signals that
// were sent before it, except one whose handler another thread is just then running.
func OnEnding(end func()) (flush, stop func()) {
	signals, stopSignals := Notify()
	flushes, stopped := make(chan chan struct{}), make(chan struct{})
	go func() { // ends with stop
		var flushed chan struct{}
		var overdue <-chan time.Time
		for next := flushes; ; {
			select {
			case sig := <-signals:
				if _, ending := Ending(sig); ending {
					end()
				}
				if sig != syscall.SIGWINCH {
					continue
				}
			case flushed = <-next:
				// Pending signals are delivered in the order of their numbers, and this one's is higher.
				_ = syscall.Kill(os.Getpid(), syscall.SIGWINCH)
				next, overdue = nil, time.After(time.Second)
				continue
			case <-overdue:
			case <-stopped:
				return
			}
			if next == nil {
				close(flushed)
				next, overdue = flushes, nil
			}
		}
	}()
	flush = func() {
		flushed := make(chan struct{})
		select {
		case flushes <- flushed:
		case <-stopped:
		}
		select {
		case <-flushed:
		case <-stopped:
		}
	}
	return flush, func() { stopSignals(); close(stopped) }
}
