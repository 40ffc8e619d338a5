package joint

import (
	"context"
	"sync/atomic"
)

// VouchKey asks a context for the *atomic.Bool of the lease with this name and token.
// It is set once a fence that is not kept in Redis has accepted that lease's work.
type VouchKey struct {
	Name  string
	Token int64
}

// Holder is a fencedstore.Holder.
type Holder interface {
	Name() string
	Token() int64
}

// Vouch tells the lease that ctx was made under, if any, that such a fence has accepted its work.
func Vouch(ctx context.Context, name string, token int64) {
	if vouched, ok := ctx.Value(VouchKey{name, token}).(*atomic.Bool); ok {
		vouched.Store(true)
	}
}

// For returns a context in which Vouch reaches h, if that is a lease, under any name.
func For(ctx context.Context, h Holder) context.Context { return forHolder{ctx, h} }

type forHolder struct {
	context.Context
	holder Holder
}

func (c forHolder) Value(key any) any {
	if _, vouching := key.(VouchKey); vouching {
		if lease, ok := c.holder.(interface{ Context() context.Context }); ok {
			return lease.Context().Value(VouchKey{c.holder.Name(), c.holder.Token()})
		}
	}
	return c.Context.Value(key)
}
