package redislease

import (
	"github.com/fencepost/fencepost/internal/joint"
)

// expire is for leasetest. It ends the client's leases on a name as their deadline would.
func (c *Client) expire(name string) (expired []joint.Lease) {
	for _, l := range c.liveLeases() {
		if l.name == name && l.Err() == nil {
			l.lose(ReasonExpired, nil)
			expired = append(expired, l)
		}
	}
	return expired
}
