package worker

import (
	"context"

	"github.com/fencepost/fencepost/redislease"
)

// wait joins one line, and releases the name as soon as it is granted.
func (p *process) wait(ctx context.Context) error {
	lease := p.acquire(0, 1, p.Names[0], func() (*redislease.Lease, error) { return p.leases.Acquire(ctx, p.Names[0]) })
	if lease != nil {
		lease.release(ctx)
	}
	<-ctx.Done()
	return nil
}
