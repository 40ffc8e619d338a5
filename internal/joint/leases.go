package joint

import "context"

// Leases is the inside of a lease client.
type Leases struct {
	// Expire ends the client's leases on a name as their deadline would, and returns them.
	Expire func(name string) []Lease

	// Some of its options, which a fleet shares.
	Replicas      int
	AllowEviction bool
}

// Lease is a *redislease.Lease.
type Lease interface {
	Release(ctx context.Context) error
}
