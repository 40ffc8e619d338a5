package fencedstore

import (
	"fmt"

	"github.com/fencepost/fencepost/fencedstore/internal/contract"
)

// Test for these with [errors.Is]. An error wraps the cause of a context that
// ended, but never matches these through it, so one member of an errgroup does
// not take another's ErrFenced for its own.
var (
	// ErrFenced refuses a token that is below the name's fence. See [FencedError].
	ErrFenced = contract.ErrFenced
	// ErrConflict refuses a write that does not replace the current version. See
	// [ConflictError].
	ErrConflict = contract.ErrConflict
	// ErrDataLost says that the store has lost data of the name: half of its
	// checkpoint is gone, or a [Writer] has found less than it left. It also matches
	// [ErrConflict]. Store.Delete with [AnyVersion] starts the name afresh.
	ErrDataLost = contract.ErrDataLost
	// ErrKeyReused refuses an idempotency key that was used for other data.
	ErrKeyReused = contract.ErrKeyReused
	// ErrTooLarge refuses data above [Options.MaxSize], or the server's own limit.
	ErrTooLarge = contract.ErrTooLarge
	// ErrNotFound says that a name has no checkpoint.
	ErrNotFound = contract.ErrNotFound
	// ErrUnknownOutcome says that a request may have been applied. See
	// [UnknownOutcomeError].
	ErrUnknownOutcome = contract.ErrUnknownOutcome
	// ErrUnavailable marks a fault that may pass, such as a refused connection or
	// a failover. A [Writer] tries again after it.
	ErrUnavailable = contract.ErrUnavailable
	// ErrInvalid refuses an argument or an option that is out of range.
	ErrInvalid = contract.ErrInvalid
)

// FencedError is the refusal of a token that has been overtaken. It matches
// [ErrFenced].
type FencedError struct {
	// Token is the refused token, and Max is the name's fence.
	Token, Max int64
}

func (e *FencedError) Error() string {
	return fmt.Sprintf("token %d is below the fence %d: the lease has moved on", e.Token, e.Max)
}

// Is reports whether target is [ErrFenced].
func (e *FencedError) Is(target error) bool { return target == ErrFenced }

// FenceMax returns Max. A lease that is lost with this error uses it to lift
// the name's next token above the fence.
func (e *FencedError) FenceMax() int64 { return e.Max }

// ConflictError is the refusal of a write that does not replace the current
// version. It matches [ErrConflict].
type ConflictError struct {
	// Expect is the version that the write named, and Current is the store's.
	Expect, Current int64
}

func (e *ConflictError) Error() string {
	return fmt.Sprintf("expected version %d, but the store has version %d: read the checkpoint again", e.Expect, e.Current)
}

// Is reports whether target is [ErrConflict].
func (e *ConflictError) Is(target error) bool { return target == ErrConflict }

// UnknownOutcomeError says that a copy of the request may have been applied, or
// may yet be. Repeating the write with Key settles it. It matches
// [ErrUnknownOutcome], and wraps its cause.
type UnknownOutcomeError struct {
	// Key is the write's idempotency key, given or made up. It is empty for a
	// Fence, which can always be repeated.
	Key string
	// Err is the fault that hid the outcome.
	Err error
}

func (e *UnknownOutcomeError) Error() string {
	msg := "outcome unknown"
	if e.Err != nil {
		msg += ": " + e.Err.Error()
	}
	if e.Key == "" {
		return msg + ": repeat the call to settle it"
	}
	return fmt.Sprintf("%s: repeat it with the key %q to settle it", msg, contract.Shorten(e.Key))
}

// Is reports whether target is [ErrUnknownOutcome].
func (e *UnknownOutcomeError) Is(target error) bool { return target == ErrUnknownOutcome }

// Unwrap returns Err.
func (e *UnknownOutcomeError) Unwrap() error { return e.Err }
