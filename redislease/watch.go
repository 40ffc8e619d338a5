package redislease

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/fencepost/fencepost/internal/pause"
)

const watchEvery = 200 * time.Millisecond

// Watch yields a name's status now, and again whenever its holders, state or
// revocation have changed. Of several holders it sees the count, and the state
// of the one that Inspect shows. It polls five times a second, so it can miss a
// briefer holder. A client's watchers of one name share their polls.
//
// An outage yields one ErrUnavailable, with State Unknown, and if the loop goes
// on so does the watch. Any other error is the last item. When ctx ends, the
// sequence simply stops.
func (c *Client) Watch(ctx context.Context, name string) iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) {
		var last Status
		status, err := c.inspectWhileOpen(ctx, name)
		for first := true; ctx.Err() == nil; first = false {
			if err != nil && !errors.Is(err, ErrUnavailable) {
				yield(status, err)
				return
			}
			if (first || changed(last, status)) && !yield(status, err) {
				return
			}
			last = status
			select {
			case l := <-c.nextPoll(name, status):
				status, err = l.status, l.err
			case <-ctx.Done():
			}
		}
	}
}

// inspectWhileOpen is Inspect, but returns as soon as the client closes.
func (c *Client) inspectWhileOpen(ctx context.Context, name string) (Status, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.life, func() { cancel(ErrClosed) })()
	return c.Inspect(ctx, name)
}

func changed(old, now Status) bool {
	return old.State != now.State || old.Revoked != now.Revoked || old.Holders != now.Holders ||
		now.State != Free && (old.Token != now.Token || old.LastToken != now.LastToken)
}

type poll struct {
	status Status
	err    error
}

// nextPoll returns where the next poll of a name will come, which has not begun
// yet. The first watcher to ask sets its time, and its goroutine.
func (c *Client) nextPoll(name string, last Status) <-chan poll {
	result := make(chan poll, 1)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watchers[name] = append(c.watchers[name], result)
	if len(c.watchers[name]) > 1 {
		return result
	}

	wait := watchEvery
	if last.Remaining > 0 {
		wait = min(wait, last.Remaining)
	}
	go func() {
		pause.For(c.life, wait)
		c.mu.Lock()
		watchers := c.watchers[name]
		delete(c.watchers, name)
		c.mu.Unlock()
		status, err := c.inspectWhileOpen(context.Background(), name)
		for _, watcher := range watchers {
			watcher <- poll{status, err}
		}
	}()
	return result
}
