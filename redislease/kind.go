package redislease

import (
	"time"

	"github.com/fencepost/fencepost/redislease/internal/calls"
)

// MaxLimit is the most holders that a name can have, and so the limit of a shared lease.
const MaxLimit = calls.MaxLimit

// WithShared asks for a reader's lease. Up to MaxLimit of them hold a name
// together, and never beside an exclusive one. All kinds wait in one line, so a
// reader that comes after a waiting writer waits too.
//
// Readers would fence each other, so a store refuses to be opened with one: use its Get.
func WithShared() Option {
	return func(r *request) error {
		r.Shared = true
		return nil
	}
}

// WithPermits asks for one of n permits, from 1 to MaxLimit: the name has at
// most n holders while this is one. If holders disagree about n, the lowest rules.
//
// To fence a permit's writes, give each Slot a checkpoint of its own with
// fencedstore.WithName.
func WithPermits(n int) Option {
	return func(r *request) error {
		if n < 1 || n > MaxLimit {
			return invalid("the number of permits is %d, and must be from 1 to %d", n, MaxLimit)
		}
		r.Permits = n
		return nil
	}
}

// WithMinHold keeps the name from everyone until d after the grant, on Redis's
// clock, even if it is released sooner or its holder dies. Release does not wait
// for that: the name is Cooling meanwhile. d is at most 24h, and the lease must
// be exclusive.
//
// With TryDo it runs a scheduled job once on many replicas. Make d longer than
// their clocks differ, and shorter than the time between runs.
func WithMinHold(d time.Duration) Option {
	return func(r *request) error {
		if d <= 0 || d > maxTTL {
			return invalid("the minimum hold %v must be positive and at most 24h", d)
		}
		r.MinHold = d
		return nil
	}
}

// Plain reports whether opts have none of WithShared, WithPermits, WithMinHold
// and WithReentry. It is for code that passes its caller's options on, as a fleet
// does, and counts on being a name's one holder until it releases.
func Plain(opts ...Option) bool {
	var r request
	for _, opt := range opts {
		if opt != nil {
			_ = opt(&r) // the acquire reports a bad value
		}
	}
	return r.Kind == calls.Kind{} && !r.reentry
}

// Limit returns the most holders that the name can have while this lease is
// held: 1, the n of WithPermits, or MaxLimit if it is shared.
func (l *Lease) Limit() int { return l.grant.Terms.Limit() }

// Shared reports whether the lease was taken WithShared.
func (l *Lease) Shared() bool { return l.grant.Terms.Shared }

// Slot returns a number from 0 to below Limit that no other live or cooling
// holder of the name has. A slot's next holder has a higher token.
func (l *Lease) Slot() int { return l.slot }
