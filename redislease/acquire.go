package redislease

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
)

// Acquire waits in line for a name, which is any 1 to 1,024 bytes, and returns
// its lease. The caller must Release it. ctx bounds the wait, not the lease.
//
// Acquire rides out outages, but fails at once on an error that cannot heal.
// If ctx ends during an outage, the error matches ErrUnavailable as well as the
// context's. After any error the caller has nothing to clean up: its place or
// unseen grant is given back in the background, or expires.
func (c *Client) Acquire(ctx context.Context, name string, opts ...Option) (*Lease, error) {
	return c.acquire(ctx, request{name: name, patient: true}, opts)
}

// TryAcquire is Acquire without the wait. If the name is held, cooling or has
// a line, the error is a *HeldError; in an outage it is ErrUnavailable.
func (c *Client) TryAcquire(ctx context.Context, name string, opts ...Option) (*Lease, error) {
	return c.acquire(ctx, request{name: name}, opts)
}

// Do acquires a name, calls fn, and releases, even after a panic.
//
// fn's context ends when the lease is lost, when ctx ends, and at Shutdown. The
// lease is renewed until fn returns, so fn can still save its work under the
// lease's own context. If the lease was lost while fn ran, or the release shows
// that it was, the error matches ErrLost as well as fn's own. A release
// that merely fails is logged.
func (c *Client) Do(ctx context.Context, name string, fn func(context.Context, *Lease) error, opts ...Option) error {
	return c.do(ctx, request{name: name, patient: true, forDo: true}, fn, opts)
}

// TryDo is Do without the wait, as TryAcquire is to Acquire.
func (c *Client) TryDo(ctx context.Context, name string, fn func(context.Context, *Lease) error, opts ...Option) error {
	return c.do(ctx, request{name: name, forDo: true}, fn, opts)
}

func (c *Client) acquire(ctx context.Context, req request, opts []Option) (*Lease, error) {
	lease, _, err := c.obtain(ctx, req, opts)
	return lease, err
}

// obtain returns a new lease, or one that it borrowed from ctx.
func (c *Client) obtain(ctx context.Context, req request, opts []Option) (lease *Lease, borrowed bool, err error) {
	span := c.startSpan(ctx, "acquire", req.name)
	defer func() { endAcquire(span, lease, err) }()
	a := &acquisition{c: c, request: req}
	terms, err := a.apply(c, opts)
	if err == nil && req.resumes == nil {
		lease, err = c.borrow(ctx, &a.request)
	}
	borrowed = lease != nil
	if err == nil && !borrowed {
		lease, err = a.run(ctx, terms)
	}
	switch {
	case err == nil:
		return lease, borrowed, nil
	case req.resumes != nil:
		return nil, false, failed("resume", req.name, err)
	}
	return nil, false, failed("acquire", req.name, err)
}

func (c *Client) do(ctx context.Context, req request, fn func(context.Context, *Lease) error, opts []Option) (err error) {
	if fn == nil {
		return failed("acquire", req.name, invalid("the function is nil"))
	}
	c.update(func() { c.running++ })
	defer c.update(func() { c.running-- })

	work, cancel := context.WithCancelCause(ctx)
	defer cancel(ErrReleased)
	req.cancelWork = cancel
	lease, borrowed, err := c.obtain(ctx, req, opts)
	switch {
	case err != nil:
		return err
	case borrowed:
		f := &follower{cancel}
		lease.lead(f)
		defer func() {
			lease.dismiss(f)
			err = withLoss(err, onlyLoss(lease.Err()))
		}()
	default:
		defer func() { err = withLoss(err, lease.finish(ctx)) }()
	}
	if err := lease.Err(); err != nil { // lost already, in a pause
		if !borrowed {
			lease.markUnused()
		}
		return err
	}
	return fn(leaseContext{work, lease}, lease)
}

// finish releases a lease after its function, and returns its loss, if any.
func (l *Lease) finish(ctx context.Context) error {
	if l.Err() != nil {
		ctx = l.Context() // Redis may well be away: wait for it only briefly
	}
	err := l.Release(ctx)
	if err != nil && !errors.Is(err, ErrLost) {
		l.c.log.Print(slog.LevelWarn, "lease release failed", slog.String("name", l.name), slog.Int64("token", l.token), slog.Any("error", err))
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
		return loss
	}
	return fmt.Errorf("%w; %w", err, loss)
}
