package fleet

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/fencepost/fencepost/redislease"
)

// Handler does the work of the name lease.Name(). It may be called more than
// once for a name, and should resume from the name's last checkpoint.
//
// Returning nil finishes the name, unless the lease has been lost. An error, a
// panic or runtime.Goexit costs an attempt, and the name runs again after a
// backoff.
//
// ctx ends when the lease is lost, the name is removed, or the worker shuts
// down. A handler that stops early must return an error, such as ctx.Err(),
// which then costs no attempt. lease.Context() outlasts a shutdown by the grace
// period, so use it to save the last checkpoint. The fleet releases the lease.
type Handler func(ctx context.Context, lease *redislease.Lease) error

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

// maxErrorText bounds the error that is stored with a name, in bytes.
const maxErrorText = 1024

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

// errorText is err's text as valid UTF-8, never empty, and cut to maxErrorText.
func errorText(err error) string {
	const ellipsis = "…"
	text := strings.ToValidUTF8(err.Error(), "\uFFFD")
	switch {
	case text == "":
		return "an error with no text"
	case len(text) > maxErrorText:
		return strings.ToValidUTF8(text[:maxErrorText-len(ellipsis)], "") + ellipsis
	}
	return text
}
