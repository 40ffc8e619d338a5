package redislease

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/pause"
)

const (
	pingAfter  = 3 * time.Second // of silence
	idlePings  = 10              // with no waiter, after which the subscription ends
	deniedWait = time.Minute
)

// listen starts the client's one subscription, unless it is running. Its
// goroutine ends at Close, or when nobody has waited for half a minute.
// Messages are only hints, so its failures fail nothing.
func (c *Client) listen() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.subscribed || c.draining.Load() {
		return
	}
	c.subscribed = true
	go func() {
		for failures := 1; ; failures++ {
			wasUp, err := c.subscribe()
			if wasUp {
				failures = 1
				c.nudgeWaiters() // a heartbeat now tells Redis not to pass them over
			}
			wait := backoff(failures, time.Second)
			if redis.IsPermissionError(err) {
				c.log.Print(slog.LevelDebug, "no right to subscribe; hand-offs come with the heartbeat", slog.Any("error", err))
				wait = deniedWait
			}
			pause.For(c.life, wait)
			if c.stopListening() {
				return
			}
		}
	}()
}

func (c *Client) stopListening() (stop bool) {
	c.update(func() {
		stop = len(c.waiters) == 0 || c.life.Err() != nil
		c.subscribed = !stop
	})
	return stop
}

// subscribe receives on one connection until it fails or is not needed.
func (c *Client) subscribe() (wasUp bool, err error) {
	sub := c.rdb.Subscribe(c.life)
	defer sub.Close()
	defer context.AfterFunc(c.life, func() { _ = sub.Close() })() // a context does not interrupt a read
	if err := sub.Subscribe(c.life, c.channel); err != nil {
		return false, err
	}

	pinged, idle := false, 0
	for idle < idlePings {
		received, err := sub.ReceiveTimeout(c.life, pingAfter)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded) && !pinged:
			if err := sub.Ping(c.life); err != nil {
				return wasUp, err
			}
			pinged = true
			if idle++; c.hasWaiters() {
				idle = 0
			}
			continue
		case pinged && wasUp && redis.IsPermissionError(err): // a refused ping is an answer too
		case err != nil:
			return wasUp, err
		}
		pinged = false
		switch m := received.(type) {
		case *redis.Subscription:
			wasUp = true
			c.nudgeWaiters() // for what was published before now
		case *redis.Message:
			idle = 0
			c.deliver(m.Payload)
		}
	}
	return wasUp, nil
}

func (c *Client) hasWaiters() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.waiters) > 0
}

func (c *Client) nudgeWaiters() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range c.waiters {
		w.box.post(news{})
	}
}

// deliver passes a hand-off to its waiter. Without one there is nothing to do:
// the waiter has the lease already, or gave the id back when it left.
func (c *Client) deliver(message string) {
	o, ok := parseOffer(message)
	if !ok {
		return
	}
	c.mu.Lock()
	w := c.waiters[o.id]
	c.mu.Unlock()
	if w != nil {
		w.box.post(news{offer: o})
	}
}
