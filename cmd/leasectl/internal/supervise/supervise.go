package supervise

import (
	"os"
	"time"
)

// A Schedule says when the command is told to stop and when it is killed.
type Schedule struct{ Term, Kill time.Time }

// A Job is a command, and what governs it while it runs.
type Job struct {
	Path string
	Args []string // the first is the command's name
	Env  []string

	// Schedule is asked at the start, and after each receive from Changed. Once
	// the command has been told to stop, Kill can only be brought forward.
	Schedule func() Schedule
	Changed  <-chan struct{}

	// Signals, from [Notify], are passed on: to all of the command if they ask it to
	// end, and otherwise to its group.
	Signals <-chan os.Signal
	// Stop, once it is closed, gets the command SIGTERM, and SIGKILL after Grace.
	Stop <-chan struct{}
	// Grace is also how long its other processes have to stop once the command itself
	// has been interrupted or killed. After a normal exit they are waited for.
	Grace time.Duration
	// Lingering is called once if they outlive it for a while.
	Lingering func()

	// Background, unless it is nil, makes the job one of many that run at once.
	Background *Background
}

// A Background job has no input and no share in the terminal.
type Background struct{ Stderr *os.File }

// A Result says how a job ended.
type Result struct {
	Started bool
	Status  int  // the command's exit status, or 128 plus the signal that ended it
	Stopped bool // the schedule ran out while it was running
	Gone    bool // nothing of it is left

	keyboardInterrupt bool
}

// Exit statuses for a command that could not be started, as in the shell.
const (
	StatusCannotRun = 126
	StatusNotFound  = 127
)
