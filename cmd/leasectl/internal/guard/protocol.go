//go:build unix

package guard

import (
	"encoding/binary"
	"io"
	"time"

	"golang.org/x/sys/unix"
)

// Name is a guard's first argument. The next is the descriptor of its socket, then
// Foreground or not, the command's path and the command's arguments. A command
// whose guard has the socket as its input gets none.
const Name = "fencepost-guard"

// Foreground is the argument that gives the command the terminal.
const Foreground = "foreground"

// EnvPrefix starts each of a guard's variables that is for its command.
const EnvPrefix = "+"

// An Order says when the command gets SIGTERM and SIGKILL, by [Clock]. The first
// lets it start. Once it has had SIGTERM, Kill can only be brought forward.
type Order struct {
	Term, Kill time.Duration
	Quiet      bool // no Fired is wanted
}

// A Report goes from a guard to its caller.
type Report struct{ Kind, Value int64 }

// The kinds of report.
const (
	Started = iota + 1 // Value is the command's id, and its group's
	Failed             // it could not start, and Value is the error's number
	Changed            // it has stopped or ended, and Value is its wait status
	Fired              // an order's time has come
	Gone               // nothing of the command is left, and the guard exits
)

// Send writes a message in one write.
func Send[T Order | Report](w io.Writer, message T) error {
	return binary.Write(w, binary.NativeEndian, message)
}

// Receive passes on messages until their sender is gone.
func Receive[T Order | Report](r io.Reader, to chan<- T) {
	for message := new(T); binary.Read(r, binary.NativeEndian, message) == nil; {
		to <- *message
	}
}

// Clock is monotonic and, unlike package time's, the same in every process.
func Clock() time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
		panic(err) // the death of either process kills the command
	}
	return time.Duration(now.Nano())
}
