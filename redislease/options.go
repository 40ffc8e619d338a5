package redislease

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"os"
	"time"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/keys"
)

const (
	defaultTTL      = 30 * time.Second
	minTTL          = 50 * time.Millisecond
	maxTTL          = 24 * time.Hour
	maxDefaultDelay = 30 * time.Second
	maxText         = 1024 // bytes of an owner or a label
)

// NoDelay as Options.TakeoverDelay frees a name as soon as its lease expires.
const NoDelay time.Duration = -1

// NoLimit lifts a client's limit for one call, with WithWaitLimit or WithStallLimit.
const NoLimit time.Duration = math.MaxInt64

// NoReplicas as a Replicas option waits for no replica.
const NoReplicas = -1

// TokenMode says how tokens are made.
type TokenMode int

const (
	// TokensClock lifts a name's counter to the server's clock in microseconds,
	// so tokens keep growing when Redis loses its data, and idle names leave no key.
	TokensClock TokenMode = iota
	// TokensCounter counts 1, 2, 3. The counter is kept for ever, and is only as
	// durable as Redis.
	TokensCounter
)

// String returns "clock" or "counter".
func (m TokenMode) String() string { return word(m, "clock", "counter") }

// Options configures a Client. The zero value works.
type Options struct {
	// Prefix starts every key and channel. The default is "fencepost".
	Prefix string
	// Owner tells people who holds a lease, in up to 1,024 bytes. It never
	// proves ownership. The default is the host name and process id.
	Owner string
	// TTL is how long a grant or renewal lasts: 50ms to 24h, by default 30s.
	TTL time.Duration
	// RenewEvery must be below the TTL. The default is a third of it.
	RenewEvery time.Duration
	// WarnBefore raises the Expiring alert when this little is left. The default
	// is a third of the TTL, or less if a healthy lease would come that close.
	WarnBefore time.Duration
	// TakeoverDelay is how long others must wait after one of this client's
	// leases expires without a release: up to 24h, or NoDelay. The default is a
	// third of the TTL or 30s, whichever is less.
	TakeoverDelay time.Duration
	// WaitLimit is WithWaitLimit for every call that waits. By default there is none.
	WaitLimit time.Duration
	// StallLimit is WithStallLimit for every lease. By default there is none.
	StallLimit time.Duration
	// Cohort is WithCohort for every lease that can have one. By default there is none.
	Cohort time.Duration
	// Tokens is TokensClock by default.
	Tokens TokenMode
	// Replicas is how many replicas must acknowledge a grant or renewal before it
	// counts. By default none must, since a holder takes a lost lease back.
	Replicas int
	// AllowEviction goes on granting leases on a Redis that is near its maxmemory
	// and may evict any key, which can make two holders.
	AllowEviction bool
	// Logger defaults to slog.Default(). Above debug level it is quiet while all is well.
	Logger *slog.Logger
	// OnEvent is called with each event, in order, on a goroutine of its own. A
	// slow or panicking one delays no renewal. If it falls 65,536 events behind,
	// routine events are dropped and a warning is logged; at 262,144, all are.
	OnEvent func(Event)
	// Trace is called as each "acquire" and "release" starts, with the caller's
	// context. It returns nil, or a function to call with the outcome, whose token
	// is 0 if nothing was granted. Both run on the caller's goroutine, so keep them
	// brief. A store's Trace option has the same type.
	Trace func(ctx context.Context, op, name string) (end func(token int64, err error))
}

// Validate reports the first option that New would refuse. Its error matches ErrInvalid.
func (o Options) Validate() error {
	if err := keys.CheckPrefix(o.Prefix); err != nil {
		return fmt.Errorf("redislease: %w", invalid("%v", err))
	}
	ttl := cmp.Or(o.TTL, defaultTTL)
	err := cmp.Or(checkTTL(ttl), checkTurn(o.Cohort))
	switch {
	case err != nil:
	case len(o.Owner) > maxText:
		err = invalid("Owner has %d bytes, and the limit is %d", len(o.Owner), maxText)
	case o.RenewEvery != 0 && (o.RenewEvery < time.Millisecond || o.RenewEvery >= ttl):
		err = invalid("RenewEvery %v must be at least 1ms and below the TTL of %v", o.RenewEvery, ttl)
	case o.WarnBefore < 0 || o.WarnBefore >= ttl:
		err = invalid("WarnBefore %v must be positive and below the TTL of %v", o.WarnBefore, ttl)
	case o.TakeoverDelay < NoDelay || o.TakeoverDelay > maxTTL:
		err = invalid("TakeoverDelay %v must be positive and at most 24h, or NoDelay", o.TakeoverDelay)
	case o.WaitLimit < 0:
		err = invalid("WaitLimit %v is negative", o.WaitLimit)
	case o.StallLimit < 0:
		err = invalid("StallLimit %v is negative", o.StallLimit)
	case o.Tokens != TokensClock && o.Tokens != TokensCounter:
		err = invalid("Tokens %d is neither TokensClock nor TokensCounter", int(o.Tokens))
	case o.Replicas < NoReplicas:
		err = invalid("Replicas %d is negative, and is not NoReplicas", o.Replicas)
	default:
		return nil
	}
	return fmt.Errorf("redislease: %w", err)
}

func checkTTL(ttl time.Duration) error {
	if ttl < minTTL || ttl > maxTTL {
		return invalid("TTL %v is outside 50ms to 24h", ttl)
	}
	return nil
}

func (o Options) policy() batch.Policy {
	return batch.Policy{Replicas: max(o.Replicas, 0), AllowEviction: o.AllowEviction}
}

// withDefaults leaves TakeoverDelay alone, since its default follows each lease's TTL.
func (o Options) withDefaults() Options {
	o.Prefix = cmp.Or(o.Prefix, keys.DefaultPrefix)
	o.TTL = cmp.Or(o.TTL, defaultTTL)
	o.RenewEvery = cmp.Or(o.RenewEvery, o.TTL/3)
	o.WarnBefore = cmp.Or(o.WarnBefore, min(o.TTL/3, (o.TTL-o.RenewEvery)/2))
	o.Logger = cmp.Or(o.Logger, slog.Default())
	if o.Owner == "" {
		host, _ := os.Hostname()
		o.Owner = fmt.Sprintf("%s:%d", cmp.Or(host, "unknown"), os.Getpid())
	}
	return o
}

// Option adjusts one acquire. A bad value fails that call with ErrInvalid,
// before Redis is touched.
type Option func(*request) error

// WithTTL sets this lease's TTL. RenewEvery and WarnBefore scale with it, as
// does a default takeover delay.
func WithTTL(ttl time.Duration) Option {
	return func(r *request) error {
		r.ttl = ttl
		return checkTTL(ttl)
	}
}

// WithLabel sets up to 1,024 bytes that Status shows while the lease is held,
// such as a leader's address.
func WithLabel(label string) Option {
	return func(r *request) error {
		if len(label) > maxText {
			return invalid("the label has %d bytes, and the limit is %d", len(label), maxText)
		}
		r.Label = label
		return nil
	}
}

// WithMinToken makes the token at least this, which is from 1 to 2^53-1.
func WithMinToken(token int64) Option {
	return func(r *request) error {
		if err := keys.CheckToken(token); err != nil {
			return invalid("minimum %v", err)
		}
		r.MinToken = token
		return nil
	}
}

// WithManualRenewal turns background renewal off. The holder calls Lease.Renew.
func WithManualRenewal() Option {
	return func(r *request) error {
		r.manual = true
		return nil
	}
}

// WithWaitLimit bounds the wait in line, not the work; after it the error is
// ErrHeld. Zero does not wait at all. If Redis was failing at the time the
// error matches ErrUnavailable, and that alone if the name was never seen held.
func WithWaitLimit(limit time.Duration) Option {
	return func(r *request) error {
		if limit < 0 {
			return invalid("the wait limit %v is negative", limit)
		}
		r.waitLimit = limit % NoLimit // 0 is none
		r.Waits = r.Waits && limit > 0
		return nil
	}
}

// WithStallLimit ends the lease when Lease.Progress is not called for this
// long, so that stuck work is not renewed for ever.
func WithStallLimit(limit time.Duration) Option {
	return func(r *request) error {
		if limit <= 0 {
			return invalid("the stall limit %v is not positive", limit)
		}
		r.stallLimit = limit % NoLimit // 0 is none
		return nil
	}
}
