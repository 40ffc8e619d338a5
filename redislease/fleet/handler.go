package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/fencepost/fencepost/redislease"
)

// Handler does the work of the name lease.Name(). It may be called more than
// once for a name, and should resume from the name's last checkpoint.
//
// Returning nil finishes the name, unless ctx has ended, and returning [After]
// puts it to sleep. Another error, a panic or runtime.Goexit costs an
// attempt, and the name runs again after a backoff.
//
// ctx ends when the lease is lost, the name is cancelled or removed, or the
// worker shuts down. From then on nil counts as ctx's error, so after a shutdown
// the name runs again, at no attempt. lease.Context() outlasts a cancel or a
// shutdown by the grace period, so use it to finish a step and save the last
// checkpoint. The fleet releases the lease.
type Handler func(ctx context.Context, lease *redislease.Lease) error

// A [Handler] can wrap one of these in its error, to say whose fault a failure is.
var (
	// ErrWorkerFault is for a run that another worker could do, such as one that
	// could not start for lack of disk space. It costs no attempt.
	ErrWorkerFault = errors.New("this worker cannot run the name")
	// ErrNoRetry is for a name that no attempt will help. It is parked at once.
	ErrNoRetry = errors.New("the name cannot be run")
)

// longestSleep keeps a time of waking among the integers that Lua counts exactly.
const longestSleep = 100 * 365 * 24 * time.Hour

// sleepError is what After returns.
type sleepError struct {
	d      time.Duration
	permit string // set by DoWithPermit
}

func (e sleepError) Error() string {
	if e.permit != "" {
		return fmt.Sprintf("fleet: run again when a permit of %q is free", e.permit)
	}
	return fmt.Sprintf("fleet: run again after %v", e.d)
}

// After returns an error for a [Handler] to return, wrapped or not. The name then
// sleeps for d, or at most 100 years, with no slot and no lease. That costs no
// attempt, and gives none back. An Add wakes it sooner, and so does one that came
// during the run. With no positive d, it goes behind the names that are due.
func After(d time.Duration) error { return sleepError{d: d} }

// runKey finds the *run in a handler's context, and in its lease's.
type runKey struct{}

// Progressed says that the handler which was given ctx has got somewhere, such as
// to a new checkpoint. It gives the name all its attempts back, so that failures
// far apart never add up to park it, and calls [redislease.Lease.Progress].
//
// It calls Redis once in a run, and only if attempts have been used. If that call
// fails, the worker repeats it. Outside a handler, Progressed does nothing.
func Progressed(ctx context.Context) {
	if r, ok := ctx.Value(runKey{}).(*run); ok {
		r.progress()
	}
}

// Added returns a channel that is closed when the name of the handler which was
// given ctx is added again: at once, or without Pub/Sub within half a TTL. It
// stays closed for the rest of the run, and the name runs once more in any case.
// Outside a handler the channel is nil.
func Added(ctx context.Context) <-chan struct{} {
	if r, ok := ctx.Value(runKey{}).(*run); ok {
		return r.added
	}
	return nil
}

// handlerContext reads the lease's clock in Err, as the lease's own context does,
// because after a pause the handler can run before any timer.
type handlerContext struct {
	context.Context
	lease *redislease.Lease
}

func (c handlerContext) Err() error {
	_ = c.lease.Err()
	return c.Context.Err()
}

// maxText bounds an error or a reason that is stored, in bytes.
const maxText = 1024

// panicError stands for a handler that did not return.
type panicError struct {
	text  string
	stack string
}

func (e *panicError) Error() string { return e.text }

// callHandler passes the handler's result to done, however the handler ends. It
// needs a goroutine of its own, since nothing can stop runtime.Goexit.
func callHandler(ctx context.Context, handler Handler, lease *redislease.Lease, done func(error)) {
	var err error
	returned := false
	defer func() {
		if value := recover(); value != nil {
			err = &panicError{fmt.Sprint("panic: ", value), string(debug.Stack())}
		} else if !returned {
			err = &panicError{"the handler called runtime.Goexit", string(debug.Stack())}
		}
		done(err)
	}()
	if err = handler(ctx, lease); err != nil {
		// A nil pointer in an error panics when it is read. Let that happen here.
		_, _ = err.Error(), errors.Is(err, ErrNotFound)
	}
	returned = true
}

// errorText is err's text as it is stored, which is never empty.
func errorText(err error) string { return cmp.Or(storedText(err.Error()), "an error with no text") }

// storedText is text as valid UTF-8, cut to maxText.
func storedText(text string) string {
	const ellipsis = "…"
	if text = strings.ToValidUTF8(text, "\uFFFD"); len(text) > maxText {
		return strings.ToValidUTF8(text[:maxText-len(ellipsis)], "") + ellipsis
	}
	return text
}
