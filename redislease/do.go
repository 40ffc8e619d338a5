package redislease

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/fencepost/fencepost/redislease/internal/calls"
)

// Do acquires a name, calls fn, and releases, even after a panic.
//
// fn's context ends when the lease is lost, when ctx ends, and at Shutdown. The
// lease is renewed until fn returns, so fn can still save its work under the
// lease's own context. If the lease was lost while fn ran, or the release shows
// that it was, the error matches ErrLost, and either fn's own or ErrOverrun. A
// release that merely fails is logged.
//
// But if fn returns nil while the lease is live, and has saved to a SQL store or
// guarded a transaction with it, that fence has vouched for the work. Do then
// returns nil whatever the release finds, unless the lease was revoked.
func (c *Client) Do(ctx context.Context, name string, fn func(context.Context, *Lease) error, opts ...Option) error {
	return c.do(ctx, request{name: name, Wish: calls.Wish{Waits: true}}, fn, opts)
}

// TryDo is Do without the wait, as TryAcquire is to Acquire.
func (c *Client) TryDo(ctx context.Context, name string, fn func(context.Context, *Lease) error, opts ...Option) error {
	return c.do(ctx, request{name: name}, fn, opts)
}

func (c *Client) do(ctx context.Context, req request, fn func(context.Context, *Lease) error, opts []Option) (err error) {
	if fn == nil {
		return failed("acquire", req.name, invalid("the function is nil"))
	}
	work := c.openScope(ctx)
	defer c.closeScope(work)
	lease, borrowed, err := c.obtain(work.ctx, req, opts, true)
	if err != nil {
		return err
	}
	lease.bind(work)
	defer func() {
		if borrowed {
			lease.unbind(work)
			err = withLoss(err, onlyLoss(lease.Err()))
		} else {
			err = withLoss(err, lease.finish(ctx, err))
		}
	}()
	if err := lease.Err(); err != nil { // lost already, in a pause
		if !borrowed {
			lease.decline()
		}
		return err
	}
	return fn(leaseContext{work.ctx, lease}, lease)
}

// finish releases a lease after its function has returned fnErr, and returns any loss to report.
func (l *Lease) finish(ctx context.Context, fnErr error) error {
	ended := l.Err()
	if ended != nil {
		ctx = l.Context() // Redis may well be away: wait for it only briefly
	}
	return l.judge(fnErr, ended, l.Release(ctx))
}

// judge takes the function's error, the lease's Err when that returned, and the error of
// its Release. It returns the loss to report, if any.
func (l *Lease) judge(fnErr, ended, err error) error {
	if err != nil && !errors.Is(err, ErrLost) {
		l.c.log.Print(slog.LevelWarn, "lease release failed", slog.String("name", l.name), slog.Int64("token", l.token), slog.Any("error", err))
	}
	if fnErr == nil && onlyLoss(ended) == nil && l.vouched.Load() && lossReason(err) != ReasonRevoked {
		return nil
	}
	return onlyLoss(err)
}

func onlyLoss(err error) error {
	if errors.Is(err, ErrLost) {
		return err
	}
	return nil
}

// withLoss adds a loss, if there is one, to a function's error.
func withLoss(err, loss error) error {
	switch {
	case loss == nil, errors.Is(err, loss):
		return err
	case err == nil:
		return fmt.Errorf("%w; %w", loss, ErrOverrun)
	}
	return fmt.Errorf("%w; %w", err, loss)
}
