package serve

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

const (
	// protocolVersion changes only when a client of the last one would go wrong.
	protocolVersion = 1
	maxLine         = 16 << 20
	maxID           = 1<<53 - 1
)

// An input is a line from the parent.
type input struct {
	Op  string   `json:"op"`
	ID  int64    `json:"id"`
	Now *float64 `json:"now"`

	Names      []string `json:"names"`
	Wait       *seconds `json:"wait"`
	TTL        *seconds `json:"ttl"`
	StallLimit *seconds `json:"stall_limit"`
	MinHold    *seconds `json:"min_hold"`
	Permits    *int     `json:"permits"`
	Shared     bool     `json:"shared"`
	Label      string   `json:"label"`

	Fleet       string  `json:"fleet"`
	After       seconds `json:"after"`
	Reason      string  `json:"reason"`
	Concurrency int     `json:"concurrency"`
	MaxAttempts int     `json:"max_attempts"`
	Grace       seconds `json:"grace"`

	Outcome       outcome `json:"outcome"`
	Committed     bool    `json:"committed"`
	ResetAttempts bool    `json:"reset_attempts"`
}

// parse fills in what it can even if it fails, so that the error can have an id.
func parse(line []byte) (*input, error) {
	in := new(input)
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields() // a misspelt option must not be dropped
	switch err := decoder.Decode(in); {
	case err != nil:
		return in, invalid("%.200s", err)
	case len(bytes.TrimSpace(line[decoder.InputOffset():])) > 0:
		return in, invalid("a line has one JSON object")
	case !utf8.Valid(line):
		return in, invalid("the line is not UTF-8")
	case in.After < 0:
		return in, invalid("after is negative")
	}
	return in, nil
}

// leaseOptions passes on what was given, for redislease to check.
func (in *input) leaseOptions() []redislease.Option {
	options := []redislease.Option{redislease.WithManualRenewal(), redislease.WithLabel(in.Label)}
	if in.TTL != nil {
		options = append(options, redislease.WithTTL(in.TTL.duration()))
	}
	if in.StallLimit != nil {
		options = append(options, redislease.WithStallLimit(in.StallLimit.duration()))
	}
	if in.MinHold != nil {
		options = append(options, redislease.WithMinHold(in.MinHold.duration()))
	}
	if in.Permits != nil {
		options = append(options, redislease.WithPermits(*in.Permits))
	}
	if in.Shared {
		options = append(options, redislease.WithShared())
	}
	return options
}

type seconds float64

func (s seconds) duration() time.Duration {
	const century = 100 * 365 * 24 * 60 * 60
	return time.Duration(min(max(s, -century), century) * seconds(time.Second))
}

// An outcome is the parent's word on how its work ended.
type outcome string

const (
	outcomeOK          outcome = "ok"
	outcomeFailed      outcome = "failed"
	outcomeRefused     outcome = "refused"
	outcomeInterrupted outcome = "interrupted"
	outcomeUnused      outcome = "unused"
	outcomeSleep       outcome = "sleep"
	outcomePark        outcome = "park"
)

var outcomes = []outcome{outcomeOK, outcomeFailed, outcomeRefused, outcomeInterrupted, outcomeUnused, outcomeSleep, outcomePark}

// An output is a line to the parent.
type output struct {
	Event  string   `json:"event"`
	ID     int64    `json:"id,omitempty"`
	Worker int64    `json:"worker,omitempty"`
	Leases []grant  `json:"leases,omitempty"`
	Until  *float64 `json:"until,omitempty"`
	Parked []string `json:"parked,omitempty"`
	Error  *fault   `json:"error,omitempty"`

	Protocol int    `json:"protocol,omitempty"`
	Version  string `json:"version,omitempty"`
	SQLHold  string `json:"sql_hold,omitempty"`
}

type grant struct {
	Name   string `json:"name"`
	Token  int64  `json:"token"`
	Slot   int    `json:"slot"`
	Limit  int    `json:"limit"`
	Fenced bool   `json:"fenced"`
}

type fault struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	Reason  string `json:"reason,omitempty"`
}

// faultOf returns nil for nil.
func faultOf(err error) *fault {
	if err == nil {
		return nil
	}
	f := &fault{Code: "failed", Message: err.Error()}
	lost, isLost := errors.AsType[*redislease.LostError](err)
	cancelled, isCancelled := errors.AsType[*fleet.CancelledError](err)
	switch {
	case isLost:
		f.Code, f.Reason = "lost", lost.Reason.String()
	case isCancelled:
		f.Code, f.Reason = "cancelled", cancelled.Reason
	case errors.Is(err, redislease.ErrInvalid), errors.Is(err, fencedstore.ErrInvalid):
		f.Code = "invalid"
	case errors.Is(err, redislease.ErrUnavailable), errors.Is(err, fencedstore.ErrUnavailable), errors.Is(err, fencedstore.ErrUnknownOutcome):
		f.Code = "unavailable"
	case errors.Is(err, redislease.ErrHeld):
		f.Code = "held"
	case errors.Is(err, fleet.ErrNotFound):
		f.Code = "not_found"
	case errors.Is(err, errFinished):
		f.Code = "stopped"
	}
	return f
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", redislease.ErrInvalid, fmt.Sprintf(format, args...))
}
