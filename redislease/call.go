package redislease

import (
	"context"
	"time"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/redislease/internal/calls"
)

// call runs an operation that is safe to repeat, and returns its reply.
func (c *Client) call(ctx context.Context, op *batch.Op) (any, error) {
	if c.life.Err() != nil {
		return nil, ErrClosed
	}
	began := time.Now()
	for failures := 1; ; failures++ {
		r := c.batcher.Do(ctx, op)
		switch {
		case r.Unconfirmed != nil:
			return nil, calls.Classify(r.Unconfirmed)
		case r.Err == nil:
			return r.Reply, nil
		case ctx.Err() != nil:
			return nil, contextError(ctx)
		}
		if err := calls.Classify(r.Err); !calls.WorthResending(err, failures, time.Since(began)) {
			return nil, err
		}
		pause.For(ctx, calls.RetryIn(failures, time.Second))
	}
}
