package redislease

import (
	"context"

	"github.com/fencepost/fencepost/redislease/internal/calls"
)

// Acquire waits in line for a name, which is any 1 to 1,024 bytes, and returns
// its lease. The caller must Release it. ctx bounds the wait, not the lease.
//
// Acquire rides out outages, but fails at once on an error that cannot heal.
// If ctx ends during an outage, the error matches ErrUnavailable as well as the
// context's. After any error the caller has nothing to clean up: its place or
// unseen grant is given back in the background, or expires.
func (c *Client) Acquire(ctx context.Context, name string, opts ...Option) (*Lease, error) {
	return c.acquire(ctx, request{name: name, Wish: calls.Wish{Waits: true}}, opts)
}

// TryAcquire is Acquire without the wait. If the name is held, cooling or has
// a line, the error is a *HeldError; in an outage it is ErrUnavailable.
func (c *Client) TryAcquire(ctx context.Context, name string, opts ...Option) (*Lease, error) {
	return c.acquire(ctx, request{name: name}, opts)
}

func (c *Client) acquire(ctx context.Context, req request, opts []Option) (*Lease, error) {
	lease, _, err := c.obtain(ctx, req, opts, false)
	return lease, err
}

// obtain returns a new lease, or one that it borrowed from ctx.
func (c *Client) obtain(ctx context.Context, req request, opts []Option, mayReenter bool) (lease *Lease, borrowed bool, err error) {
	span := c.startSpan(ctx, "acquire", req.name)
	defer func() { endAcquire(span, lease, err) }()
	a := c.newAcquisition(&req)
	defer a.recycle()
	terms, err := a.apply(c, opts, mayReenter)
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
