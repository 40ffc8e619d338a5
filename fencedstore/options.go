package fencedstore

import (
	"context"
	"log/slog"
	"time"

	"github.com/fencepost/fencepost/fencedstore/internal/contract"
)

// Forever is the [Options.FenceFor] that keeps fences without limit.
const Forever time.Duration = contract.Forever

// NoReplicas is the [Options.Replicas] that waits for no replica.
const NoReplicas = contract.NoReplicas

// Options configures a store. The zero value works.
type Options struct {
	// Prefix starts every key, or every table's name. The default is "fencepost".
	Prefix string
	// MaxSize is the largest checkpoint in bytes: 8 MiB by default, and at most
	// 512 MiB.
	MaxSize int
	// Keep is how many checkpoints a name keeps, the last included, up to
	// 10,000. If it is not set, a name keeps 1, or the history that another store gave it.
	Keep int
	// KeepFor is how long a name's checkpoints last after its last write. It is
	// at least a millisecond, or 0 for ever.
	KeepFor time.Duration
	// FenceFor is how long the fence outlives the data, counted from the data's
	// deletion or expiry, or from the last Fence if there is none. It is 30 days
	// by default, and at least a millisecond, or [Forever].
	FenceFor time.Duration
	// Replicas is how many Redis replicas must acknowledge a fence, a write or a
	// delete. With fewer, the outcome is unknown. If it is not set, they wait for
	// the replicas that have kept up in the last 5 s. [NoReplicas] waits for none.
	Replicas int
	// AllowEviction goes on writing to a Redis that is near its maxmemory and may
	// evict checkpoints.
	AllowEviction bool
	// Logger is slog.Default() if nil. Nothing above the debug level is logged
	// while all is well.
	Logger *slog.Logger
	// OnEvent is told how each Fence, Put and Delete ended. It is called in
	// order, on a goroutine of its own, so a slow or panicking one never delays
	// a write; if it falls far behind, events are dropped.
	OnEvent func(Event)
	// Trace is called as each "fence", "save" and "delete" starts, with the
	// caller's context. It returns nil, or a function to call with the outcome.
	// Both run on the caller's goroutine, so keep them brief. A lease client's
	// Trace option has the same type.
	Trace func(ctx context.Context, op, name string) (end func(token int64, err error))
}

// Validate reports the first option that is out of range, with an error that
// matches [ErrInvalid].
func (o Options) Validate() error {
	_, err := o.settings()
	return err
}

func (o Options) settings() (contract.Settings, error) {
	return contract.Settings{
		Prefix:   o.Prefix,
		MaxSize:  o.MaxSize,
		Keep:     o.Keep,
		KeepFor:  o.KeepFor,
		FenceFor: o.FenceFor,
		Replicas: o.Replicas,
	}.Resolve()
}
