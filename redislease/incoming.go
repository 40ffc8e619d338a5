package redislease

import (
	"time"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/redislease/internal/calls"
	"github.com/fencepost/fencepost/redislease/internal/waiter"
)

// What a client does with news that it did not ask for: a message, or a change in its server.

// deliver passes a message to the waiter or the lease that it is about. Without one
// there is nothing to do: the id has its lease already, or was given back.
func (c *Client) deliver(message string, from *batch.Server) {
	if h, ok := calls.ReadHandOff(message); ok {
		c.mu.Lock()
		a := c.acquiring[h.ID]
		c.mu.Unlock()
		if a != nil {
			a.post(input{id: h.ID, Input: waiter.Input{Kind: waiter.HandedOff, HandOff: h}, from: from})
		}
	} else if id, ok := calls.ReadRevokedID(message); ok {
		for _, l := range c.liveLeases() { // revocations are too rare to keep an index for
			if l.grant.ID == id {
				l.grant.Renew() // only Redis's own answer ends a lease
			}
		}
	}
}

// nudgeWaiters has every waiter ask Redis now.
func (c *Client) nudgeWaiters() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, a := range c.acquiring {
		if a.Waits {
			a.post(input{id: id, Input: waiter.Input{Kind: waiter.TimeToAsk}})
		}
	}
}

// serverChanged renews every lease that a change has put at risk, at once.
func (c *Client) serverChanged(change batch.Change) {
	c.events.Push(Event{Kind: ServerChanged, Change: string(change.Kind), Time: time.Now()}, false)
	go func() {
		for _, l := range c.liveLeases() {
			l.grant.Confirm()
		}
	}()
}
