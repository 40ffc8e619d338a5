package redislease

import (
	"context"
	"errors"
	"iter"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/scan"
	"github.com/fencepost/fencepost/redislease/internal/calls"
)

const (
	// A page costs Redis about a millisecond, and most keys may be other people's.
	scanCount = 3000
	// SCAN repeats keys when a table shrinks, and only those just behind its
	// cursor, so a bounded memory of them is enough.
	recentKeys = 8192
)

// List yields, in no order, the names that start with namePrefix and are held,
// cooling or waited for. It covers a whole Cluster and runs in flat memory.
// Behind a sharding proxy it cannot reach every server, and says so.
// Names that come, go or move between nodes meanwhile may be missed.
//
// An error with a Status.Name concerns that name, and the list goes on. Any
// other is the last item.
func (c *Client) List(ctx context.Context, namePrefix string) iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) {
		if err := c.list(ctx, namePrefix, yield); err != nil {
			if ctx.Err() != nil {
				err = contextError(ctx)
			}
			yield(Status{}, failed("list", namePrefix, err))
		}
	}
}

func (c *Client) list(ctx context.Context, namePrefix string, yield func(Status, error) bool) error {
	if c.life.Err() != nil {
		return ErrClosed
	}
	masters, err := scan.Masters(ctx, c.rdb, c.opts.Prefix)
	if err != nil {
		return calls.Classify(err)
	}
	var unreachable error // a master that is down costs only its own names
	var recent, older map[string]bool
	for _, node := range masters {
		for found, err := range node.Pages(ctx, c.keys.Pattern(namePrefix), scanCount) {
			if err != nil {
				unreachable = calls.Classify(err)
				break
			}
			if recent == nil || len(recent) >= recentKeys {
				recent, older = map[string]bool{}, recent
			}
			var names []string
			for _, key := range found {
				if name, ok := c.keys.Name(key); ok && !recent[key] && !older[key] {
					recent[key] = true
					names = append(names, name)
				}
			}
			if more, err := c.yieldEach(ctx, names, yield); !more {
				return err
			}
		}
	}
	return unreachable
}

// yieldEach inspects names together, and reports whether the list goes on.
func (c *Client) yieldEach(ctx context.Context, names []string, yield func(Status, error) bool) (bool, error) {
	type inspected struct {
		name string
		batch.Result
	}
	results := make(chan inspected, len(names))
	for _, name := range names {
		op := calls.Inspect(c.keys.Key(name))
		op.Rank, op.Done = batch.Background, func(r batch.Result) { results <- inspected{name, r} }
		c.batcher.Submit(op)
	}
	for range names {
		var r inspected
		select {
		case r = <-results:
		case <-ctx.Done():
			return false, ctx.Err()
		}
		status, err := c.readStatus(r.name, r.Reply)
		if err != nil { // Inspect tries again, and words the error
			status, err = c.Inspect(ctx, r.name)
		}
		if err != nil && (ctx.Err() != nil || c.life.Err() != nil || errors.Is(err, ErrUnavailable)) {
			return false, err
		}
		if (status.State != Free || status.Waiters > 0) && !yield(status, err) {
			return false, nil
		}
	}
	return true, nil
}
