package redislease

import (
	"maps"
	"slices"

	"github.com/fencepost/fencepost/internal/joint"
)

// expire is for leasetest. It ends the client's leases on a name as their deadline would.
func (c *Client) expire(name string) (expired []joint.Lease) {
	c.mu.Lock()
	leases := slices.Collect(maps.Keys(c.leases))
	c.mu.Unlock()
	for _, l := range leases {
		if l.name == name && l.Err() == nil {
			l.lose(ReasonExpired, nil)
			expired = append(expired, l)
		}
	}
	return expired
}
