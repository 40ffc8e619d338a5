package joint

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// Leases is the inside of a lease client, whose calls take an Option.
type Leases[Option any] struct {
	Client redis.UniversalClient
	// Carry is the option that makes a Do a job's.
	Carry func(*Job) Option
	// Expire ends the client's leases on a name as their deadline would, and returns them.
	Expire func(name string) []Lease
	// ProveOneServer is that of its batcher.
	ProveOneServer func(maxAge time.Duration) error

	// Some of its options, which a fleet shares.
	Replicas      int
	AllowEviction bool
}

// Lease is a *redislease.Lease.
type Lease interface {
	Release(ctx context.Context) error
}
