package redislease

import (
	"context"
	"log/slog"
	"time"

	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/internal/subscription"
	"github.com/fencepost/fencepost/redislease/internal/calls"
	"github.com/fencepost/fencepost/redislease/internal/waiter"
)

const (
	pingAfter = 3 * time.Second  // of silence
	idleAfter = 30 * time.Second // with nobody joining or in a line, the subscription ends
)

// listen starts the client's one subscription, unless it is running. Its
// goroutines end at Close, or when nobody has waited for half a minute.
// Messages are only hints, so its failures fail nothing.
func (c *Client) listen() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.joined = true
	if !c.subscribed && !c.draining.Load() {
		c.subscribe()
	}
}

// subscribe needs mu held.
func (c *Client) subscribe() {
	c.subscribed = true
	ctx, stop := context.WithCancel(c.life)
	go func() {
		defer stop()
		for needed := true; needed; {
			needed = pause.For(ctx, idleAfter) && c.stillListening()
		}
	}()
	go func() {
		up := false
		subscription.Listener{
			Channel: c.terms.Channel, PingAfter: pingAfter, Message: c.deliver,
			Up: func() {
				up = true
				c.nudgeWaiters() // for what was published before now
			},
			Down: func(err error, refused bool) {
				if up {
					c.nudgeWaiters() // a heartbeat now tells Redis not to pass them over
				}
				up = false
				if refused {
					c.log.Print(slog.LevelDebug, "cannot subscribe; hand-offs come with the heartbeat", slog.Any("error", err))
				}
			},
		}.Keep(ctx, c.rdb)
		c.update(func() {
			c.subscribed = false
			if c.joined && !c.draining.Load() { // someone came as it ended
				c.subscribe()
			}
		})
	}()
}

// stillListening reports whether anyone has needed the subscription since it last asked.
func (c *Client) stillListening() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.joined {
		c.joined = false
		return true
	}
	for _, a := range c.acquiring {
		if a.Waits {
			return true
		}
	}
	return false
}

// nudgeWaiters has every waiter ask Redis now.
func (c *Client) nudgeWaiters() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, a := range c.acquiring {
		if a.Waits {
			a.post(id, waiter.Input{Kind: waiter.TimeToAsk})
		}
	}
}

// deliver passes a hand-off to its waiter. Without one there is nothing to do:
// the waiter has the lease already, or gave the id back when it left.
func (c *Client) deliver(message string) {
	o, ok := calls.ReadHandOff(message)
	if !ok {
		return
	}
	c.mu.Lock()
	a := c.acquiring[o.ID]
	c.mu.Unlock()
	if a != nil {
		a.post(o.ID, waiter.Input{Kind: waiter.HandedOff, HandOff: o})
	}
}
