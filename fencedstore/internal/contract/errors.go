// Package contract holds the parts of the checkpoint contract that every store
// in this module shares: option defaults, argument checks, the idempotence
// window, and the reporting of outcomes.
//
// Package fencedstore imports it, and alone declares the public types: the
// functions here take plain values.
package contract

import (
	"errors"
	"fmt"
)

// The sentinels that package fencedstore exports, and documents.
var (
	ErrFenced               = errors.New("token is below the fence")
	ErrConflict             = errors.New("version conflict")
	ErrDataLost       error = dataLost{}
	ErrKeyReused            = errors.New("the idempotency key was used for another write")
	ErrTooLarge             = errors.New("checkpoint too large")
	ErrNotFound             = errors.New("no checkpoint")
	ErrUnknownOutcome       = errors.New("outcome unknown")
	ErrUnavailable          = errors.New("store unavailable")
	ErrInvalid              = errors.New("invalid argument")
)

type dataLost struct{}

func (dataLost) Error() string        { return "the store has lost data" }
func (dataLost) Is(target error) bool { return target == ErrConflict }

// ErrHalfLost is the error for a name of which the record or the data is gone.
var ErrHalfLost = fmt.Errorf("%w: only half of the checkpoint is left; to start the name afresh, call Store.Delete with AnyVersion under its lease", ErrDataLost)

// Fell is the error for a Writer that finds less than it left.
func Fell(conflict error, token, fence int64) error {
	return fmt.Errorf("%w since this writer's last call, and its fence is %d for token %d (%w); the next Open goes on from what is left, or Delete starts afresh",
		ErrDataLost, fence, token, conflict)
}

// The verbs that errors, logs and events use for a store's methods.
const (
	OpFence   = "fence"
	OpSave    = "save"
	OpDelete  = "delete"
	OpGet     = "get"
	OpHistory = "history"
)

// Wrap says what was being done, and to which name. It returns nil for nil.
func Wrap(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("fencedstore: %s %q: %w", op, Shorten(name), err)
}

// Unavailable marks err as a fault that may pass.
func Unavailable(err error) error {
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

// Reused is the refusal of a key that the window holds with other data.
func Reused(key string) error {
	return fmt.Errorf("%w: give each write its own key, and repeat %q only with the same data", ErrKeyReused, Shorten(key))
}

// Invalid formats an error that matches ErrInvalid.
func Invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// Shorten keeps oversized input from flooding a message.
func Shorten(s string) string {
	if len(s) <= MaxName {
		return s
	}
	return s[:64] + "…"
}
