package redislease

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fencepost/fencepost/redislease/internal/calls"
)

// Test for these with errors.Is. An error from Redis that waiting cannot cure,
// such as a wrong password or a key of the wrong type, matches none of them.
var (
	// ErrHeld means that the name is taken or has a line. See HeldError.
	ErrHeld = errors.New("the name is held")
	// ErrLost means that a lease ended without a release. See LostError.
	ErrLost = errors.New("the lease is lost")
	// ErrOverrun comes with ErrLost from a Do whose function returned nil. What the
	// function committed is not undone, so do not simply run it again.
	ErrOverrun = errors.New("the function finished all the same, and what it committed is not undone")
	// ErrReleased means that a lease ended by Release or Export.
	ErrReleased = errors.New("the lease was released")
	// ErrClosed means that the Client is closed or shutting down.
	ErrClosed = errors.New("the client is closed")
	// ErrUnavailable means that Redis did not answer, was not ready, was full, or had too
	// few replicas. It says nothing about who holds the name.
	ErrUnavailable = calls.ErrUnavailable
	// ErrInvalid means that an argument or option was refused, and Redis was not touched.
	ErrInvalid = errors.New("invalid argument")
	// ErrNotHolder means that the token given to Revoke is not the holder's.
	ErrNotHolder = errors.New("the token is not the holder's")
)

// HeldError says who has the name. It matches ErrHeld.
type HeldError struct {
	Status Status
}

func (e *HeldError) Error() string {
	s := e.Status
	left := s.Remaining.Round(time.Millisecond)
	switch {
	case s.Holders > 1:
		return fmt.Sprintf("the name has %d holders, such as %q with token %d, and a line of %d", s.Holders, s.Owner, s.Token, s.Waiters)
	case s.Released:
		return fmt.Sprintf("the name is held back for another %v: %q took token %d with a minimum hold", left, s.Owner, s.Token)
	case s.State == Held && s.HeldFor >= time.Second:
		return fmt.Sprintf("the name is held by %q with token %d, for %v so far and another %v unless renewed", s.Owner, s.Token, s.HeldFor.Round(time.Second), left)
	case s.State == Held:
		return fmt.Sprintf("the name is held by %q with token %d, for another %v unless renewed", s.Owner, s.Token, left)
	case s.State == Cooling:
		return fmt.Sprintf("the name is held back for another %v: %q did not release token %d", left, s.Owner, s.Token)
	default:
		return ErrHeld.Error()
	}
}

// Is matches ErrHeld.
func (e *HeldError) Is(target error) bool { return target == ErrHeld }

// LossReason says why a lease was lost.
type LossReason int

// The reasons for a loss.
const (
	ReasonExpired LossReason = iota + 1 // no renewal succeeded in time
	ReasonTaken                         // Redis has another holder, or no record
	ReasonRevoked                       // by Client.Revoke
	ReasonStalled                       // Progress was not called within the stall limit
	ReasonClosed                        // by Client.Close
	ReasonGivenUp                       // by Lease.Lose, as when a store refuses a write
)

// String returns the reason in lower case, such as "expired" or "given up".
func (r LossReason) String() string {
	return word(r, "unknown", "expired", "taken", "revoked", "stalled", "closed", "given up")
}

// LostError says why a lease was lost. It matches ErrLost, and wraps its cause.
type LostError struct {
	Name   string
	Token  int64
	Reason LossReason
	Cause  error // may be nil
}

func (e *LostError) Error() string {
	text := fmt.Sprintf("redislease: the lease on %q with token %d is lost: %v", e.Name, e.Token, e.Reason)
	if e.Cause != nil {
		text += ": " + e.Cause.Error()
	}
	return text
}

// Is matches ErrLost.
func (e *LostError) Is(target error) bool { return target == ErrLost }

// Unwrap returns the cause.
func (e *LostError) Unwrap() error { return e.Cause }

var errRecordGone = errors.New("its record is gone from Redis")

// lostError is the error for a loss that Redis has reported.
func lostError(name string, token int64, loss calls.Loss) error {
	e := &LostError{Name: name, Token: token, Reason: ReasonTaken}
	switch loss {
	case calls.Expired:
		e.Reason = ReasonExpired
	case calls.Revoked:
		e.Reason = ReasonRevoked
	case calls.Gone:
		e.Cause = errRecordGone
	case calls.Taken:
	}
	return e
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

func withOutage(err, outage error) error {
	if outage != nil {
		return fmt.Errorf("%w; %w", err, outage)
	}
	return err
}

// contextError matches both a context's error and its cause.
func contextError(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}

// failed says what was being done, and to which name.
func failed(verb, name string, err error) error {
	if len(name) > 80 {
		name = name[:80] + "..."
	}
	return fmt.Errorf("redislease: %s %q: %w", verb, name, err)
}

// word names a value of an enumeration.
func word[T ~int](value T, words ...string) string {
	if value < 0 || int(value) >= len(words) {
		return "unknown"
	}
	return words[value]
}
