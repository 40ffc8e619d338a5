package redislease

import (
	"context"
	"slices"
)

// scope is a context that ends with any lease that it is bound to. The function of a
// Do or DoAll runs in one, which Shutdown ends too. Nothing else ends a Do.
type scope struct {
	ctx context.Context
	end context.CancelCauseFunc
}

func newScope(parent context.Context) *scope {
	ctx, end := context.WithCancelCause(parent)
	return &scope{ctx, end}
}

// openScope returns a scope that Shutdown ends, and waits for until closeScope. One that is
// opened during a Shutdown stays live: it can only re-enter a lease, as for a last save.
func (c *Client) openScope(parent context.Context) *scope {
	s := newScope(parent)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.scopes[s] = struct{}{}
	return s
}

func (c *Client) closeScope(s *scope) {
	s.end(ErrReleased)
	c.update(func() { delete(c.scopes, s) })
}

// bind ends s when the lease ends, or now if it has. Unlike context.AfterFunc,
// it does so before anyone can see that the lease has ended.
func (l *Lease) bind(s *scope) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.attach(s)
}

// attach needs mu held.
func (l *Lease) attach(s *scope) {
	if l.err != nil {
		s.end(l.err)
	} else {
		l.scopes = append(l.scopes, s)
	}
}

func (l *Lease) unbind(s *scope) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(l.scopes, s); i >= 0 {
		l.scopes = slices.Delete(l.scopes, i, i+1)
	}
}
