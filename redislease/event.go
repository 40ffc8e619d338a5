package redislease

import (
	"errors"
	"log/slog"
	"time"
)

// EventKind says what happened to a lease. Later releases may add kinds.
type EventKind int

// A lease's events begin with Granted, and end with one of Lost and Released.
const (
	Granted       EventKind = iota + 1
	Renewed                 // a renewal succeeded
	RenewFailed             // a renewal failed, and the lease is still held
	Expiring                // less than WarnBefore is left
	Recovered               // a renewal ended the Expiring alert
	Lost                    // Err is a *LostError
	Released                // the holder called Release or Export
	RenewSlow               // follows a Renewed that took over a quarter of TTL less RenewEvery
	TakenBack               // follows a Renewed that restored the lease on a server which had lost it
	ServerChanged           // is about no lease: see Event.Change
)

// String returns the kind in lower case, such as "granted" or "renew failed".
func (k EventKind) String() string {
	return word(k, "unknown", "granted", "renewed", "renew failed", "expiring", "recovered", "lost", "released", "renew slow", "taken back", "server changed")
}

// Event is a step in a lease's life.
type Event struct {
	Kind  EventKind
	Name  string
	Token int64
	// Latency is the wait for Granted, and the call's time for Renewed,
	// RenewSlow and RenewFailed.
	Latency time.Duration
	// Remaining is the time left on the lease. For Renewed and RenewSlow it is
	// what was left just before the renewal took effect.
	Remaining time.Duration
	// Err is set for RenewFailed and Lost, and for Expiring after a failed renewal.
	Err error

	Time     time.Time     // when it happened
	Deadline time.Time     // the lease's local deadline after the event
	Held     time.Duration // since the grant
	// Takeover is set for Granted when the last holder did not release.
	Takeover bool
	// Provisional says that the lease was handed over and had not been extended
	// to its TTL when Remaining was measured, so little time left is no alarm.
	Provisional bool
	// Limit and Slot are the lease's. See Lease.Limit and Lease.Slot.
	Limit, Slot int
	// Change is set for ServerChanged: "replaced" after a restart or a failover, or
	// "nearly_full" at 80% of maxmemory under a policy that evicts.
	Change string
}

// wants reports whether anyone would hear of an event.
func (c *Client) wants(e *Event) bool {
	level, _ := describe(e)
	return c.events != nil || c.log.Enabled(level)
}

// report passes an event to OnEvent and the log, and waits for neither.
func (c *Client) report(e Event) {
	level, message := describe(&e)
	c.events.Push(e, level == slog.LevelDebug)
	if !c.log.Enabled(level) {
		return
	}
	attrs := []slog.Attr{slog.String("name", e.Name), slog.Int64("token", e.Token), slog.Duration("remaining", e.Remaining)}
	if e.Limit > 1 {
		attrs = append(attrs, slog.Int("slot", e.Slot))
	}
	if e.Latency > 0 {
		attrs = append(attrs, slog.Duration("latency", e.Latency))
	}
	if e.Kind == Lost || e.Kind == Released {
		attrs = append(attrs, slog.Duration("held", e.Held))
	}
	if e.Kind == Lost {
		attrs = append(attrs, slog.String("reason", lossReason(e.Err).String()))
	}
	if e.Err != nil {
		attrs = append(attrs, slog.Any("error", e.Err))
	}
	c.log.Print(level, message, attrs...)
}

func describe(e *Event) (slog.Level, string) {
	switch e.Kind {
	case Granted:
		if e.Takeover {
			return slog.LevelInfo, "lease taken over"
		}
		return slog.LevelDebug, "lease granted"
	case Renewed:
		return slog.LevelDebug, "lease renewed"
	case RenewSlow:
		return slog.LevelWarn, "lease renewal is slow"
	case RenewFailed:
		return slog.LevelWarn, "lease renewal failed"
	case Expiring:
		return slog.LevelWarn, "lease is about to expire"
	case TakenBack:
		return slog.LevelWarn, "lease taken back from a server that had lost it"
	case Recovered:
		return slog.LevelInfo, "lease recovered"
	case Lost:
		if lossReason(e.Err) == ReasonClosed {
			return slog.LevelInfo, "lease ended by Close"
		}
		return slog.LevelError, "lease lost"
	default:
		return slog.LevelDebug, "lease released"
	}
}

func lossReason(err error) LossReason {
	if lost, ok := errors.AsType[*LostError](err); ok {
		return lost.Reason
	}
	return 0
}
