//go:build !unix

package supervise

import (
	"errors"
	"os"
)

// Supported reports whether this system has process groups.
const Supported = false

// Notify delivers nothing here.
func Notify() (signals <-chan os.Signal, stop func()) { return nil, func() {} }

// Ending reports that no signal is known here.
func Ending(os.Signal) (status int, ok bool) { return 0, false }

// OnEnding does nothing here.
func OnEnding(func()) (flush, stop func()) { return func() {}, func() {} }

// A Supervisor can do nothing here.
type Supervisor struct{}

// Run returns [errors.ErrUnsupported].
func (*Supervisor) Run(Job) (Result, error) { return Result{Gone: true}, errors.ErrUnsupported }

// PassOnInterrupt does nothing here.
func (r Result) PassOnInterrupt() { _ = r.keyboardInterrupt }
