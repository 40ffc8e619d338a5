package redislease

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/redislease/internal/calls"
)

const readyPrefix = "fencepost-ready/"

// Ready returns nil if the client could be granted a lease now, and otherwise
// the reason, such as maxmemory, a read-only replica, a missing right, too few
// Replicas or Shutdown. A PING shows none of these.
//
// It takes and releases a random name, on Cluster one on each master. That sends
// no event, and leaves a key that expires in about a minute. It returns as soon
// as ctx ends.
func (c *Client) Ready(ctx context.Context) error {
	_, err := pause.Within(ctx, func() (struct{}, error) { return struct{}{}, c.tryGrants(ctx) })
	if err != nil && ctx.Err() != nil {
		err = calls.Unavailable(contextError(ctx))
	}
	if err != nil {
		return fmt.Errorf("redislease: not ready: %w", err)
	}
	return nil
}

func (c *Client) tryGrants(ctx context.Context) error {
	if c.draining.Load() {
		return ErrClosed
	}
	keys, err := batch.KeyOnEachMaster(ctx, c.rdb, func() string { return c.keys.Key(readyPrefix + calls.NewID()) })
	if err != nil {
		return calls.Classify(err)
	}
	// A twin goes through c's own queues, but has no hooks, no subscription, and no TTL or token
	// mode that would keep a key. It needs no closing, since it ends with c.
	twin := newClient(c.life, c.rdb, Options{
		Prefix: c.opts.Prefix, Owner: c.opts.Owner, Replicas: c.opts.Replicas, Logger: slog.New(slog.DiscardHandler),
	}.withDefaults())
	twin.batcher, twin.keeper.Submit, twin.listeners = c.batcher, c.batcher.Submit, nil
	results := make(chan error, len(keys))
	for _, key := range keys {
		name, _ := c.keys.Name(key)
		go func() {
			lease, err := twin.TryAcquire(ctx, name)
			if err == nil {
				err = lease.Release(ctx)
			}
			results <- err
		}()
	}
	for range keys {
		if err := <-results; err != nil {
			return err
		}
	}
	return nil
}
