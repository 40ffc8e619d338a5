package redislease

import (
	"context"
	"log/slog"

	"github.com/fencepost/fencepost/internal/joint"
)

// leaseKey asks a context for its lease on a name, under any prefix if that is empty.
type leaseKey struct{ name, prefix string }

func (k leaseKey) matches(l *Lease) bool {
	return l != nil && l.name == k.name && (k.prefix == "" || k.prefix == l.c.opts.Prefix)
}

// anyLeaseKey asks a context whether it has any lease, which takes no allocation.
type anyLeaseKey struct{}

// lastNameKey asks a context for the last name of its groups that have this one.
type lastNameKey leaseKey

// leaseContext carries a lease. It reads the clock in Err, because after a
// pause the holder can run before the lease's timer does.
type leaseContext struct {
	context.Context
	lease *Lease
}

func (c leaseContext) Err() error {
	_ = c.lease.Err()
	return c.Context.Err()
}

func (c leaseContext) Value(key any) any {
	if key == (anyLeaseKey{}) {
		return c.lease
	}
	if k, ok := key.(leaseKey); ok && k.matches(c.lease) {
		return c.lease
	}
	if k, ok := key.(joint.VouchKey); ok && k == (joint.VouchKey{Name: c.lease.name, Token: c.lease.token}) {
		return &c.lease.vouched
	}
	return c.Context.Value(key)
}

// groupContext is leaseContext for several.
type groupContext struct {
	context.Context
	group *Group
}

func (c groupContext) Err() error {
	for _, l := range c.group.leases {
		if l.Err() != nil {
			break
		}
	}
	return c.Context.Err()
}

func (c groupContext) Value(key any) any {
	if key == (anyLeaseKey{}) {
		return c.group
	}
	if k, ok := key.(leaseKey); ok && k.matches(c.group.Lease(k.name)) {
		return c.group.Lease(k.name)
	}
	if k, ok := key.(joint.VouchKey); ok && c.group.Lease(k.Name) != nil {
		return c.group.Lease(k.Name).Context().Value(key)
	}
	if k, ok := key.(lastNameKey); ok && leaseKey(k).matches(c.group.Lease(k.name)) {
		outer, _ := c.Context.Value(key).(string)
		return max(outer, c.group.leases[len(c.group.leases)-1].name)
	}
	return c.Context.Value(key)
}

// FromContext returns the lease on a name that ctx was made under: by Do, DoAll,
// a fleet's handler, or the Context of a Lease or Group. The lease may have
// ended since.
func FromContext(ctx context.Context, name string) (*Lease, bool) {
	l, ok := ctx.Value(leaseKey{name: name}).(*Lease)
	return l, ok
}

// WithReentry makes Do, TryDo and DoAll use the lease that their context has for
// a name, if it has one, and leave its release to its owner. That follows the
// context, never the goroutine or the Client: any Client with the same prefix
// counts as being on the same Redis.
//
// The lease stays as it is. If it has a higher limit or a shorter minimum hold
// than the call asks for, the error is ErrInvalid: a shared lease cannot become
// an exclusive one.
func WithReentry() Option {
	return func(r *request) error {
		r.reentry = true
		return nil
	}
}

// inherited returns the lease that ctx has for a name, unless its owner has let it go.
func (c *Client) inherited(ctx context.Context, name string) *Lease {
	if ctx.Value(anyLeaseKey{}) == nil {
		return nil
	}
	l, ok := ctx.Value(leaseKey{name, c.opts.Prefix}).(*Lease)
	if !ok || l.Err() == ErrReleased { //nolint:errorlint // a loss may wrap it, and is not a release
		return nil
	}
	return l
}

// borrow returns the lease that a request re-enters, or nil if it needs one of its own.
func (c *Client) borrow(ctx context.Context, req *request) (*Lease, error) {
	l := c.inherited(ctx, req.name)
	switch {
	case l == nil:
		return nil, nil
	case !req.reentry:
		if l.Err() == nil {
			c.log.Print(slog.LevelWarn, "the context already holds this name, so the call may wait for itself; WithReentry would use that lease",
				slog.String("name", l.name), slog.Int64("token", l.token))
		}
		return nil, nil
	case l.Limit() > req.Limit():
		return nil, invalid("the context's lease allows %d holders, and re-entry cannot lower that to %d: ask for the stricter lease in the outer call",
			l.Limit(), req.Limit())
	case l.grant.Terms.MinHold < req.MinHold:
		return nil, invalid("re-entry cannot give the context's lease a minimum hold of %v: ask for it in the outer call", req.MinHold)
	case ctx.Err() != nil && l.Err() == nil:
		return nil, contextError(ctx)
	}
	return l, l.Err()
}
