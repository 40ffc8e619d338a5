// Package calls is the Go face of lua/lease, whose headers give the scripts'
// arguments and replies. Nothing else knows them. It builds operations and reads
// their results, and sends nothing itself.
package calls

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/internal/reply"
)

var (
	// ErrUnavailable is redislease.ErrUnavailable.
	ErrUnavailable = errors.New("Redis is unavailable") //nolint:staticcheck // Redis is a proper name
	// ErrNoAnswer is the outage of a Redis that has not failed a call either.
	ErrNoAnswer = Unavailable(errors.New("no answer yet"))
	// ErrReplaced stands for a success that came from a server which has been replaced.
	ErrReplaced = Unavailable(errors.New("the answer came from a server that has been replaced"))
)

// Unavailable marks an error as one that may pass.
func Unavailable(cause error) error { return fmt.Errorf("%w: %w", ErrUnavailable, cause) }

// Classify marks an error from Redis as ErrUnavailable if it may pass.
func Classify(err error) error {
	if batch.Transient(err) {
		return Unavailable(err)
	}
	return err
}

// WorthResending is the policy of calls that do not wait out an outage: they
// survive a broken or silent connection, and report anything slower.
func WorthResending(err error, failures int, elapsed time.Duration) bool {
	return errors.Is(err, ErrUnavailable) && failures < 3 && (elapsed < 250*time.Millisecond || errors.Is(err, batch.ErrIsolated))
}

// RetryIn is the pause after some failures in a row, up to a limit.
func RetryIn(failures int, limit time.Duration) time.Duration {
	return pause.Backoff{First: 10 * time.Millisecond, Max: max(limit, time.Millisecond)}.After(failures)
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }

// millis rounds up, so that Redis never waits less than the holder believes.
func millis(d time.Duration) int64 { return int64((d + time.Millisecond - 1) / time.Millisecond) }

func readMillis(r *reply.Reader) time.Duration { return time.Duration(r.Int()) * time.Millisecond }
