package redislease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fencepost/fencepost/internal/notify"
	"github.com/fencepost/fencepost/redislease/internal/calls"
	"github.com/fencepost/fencepost/redislease/internal/upkeep"
)

const maxGroup = 1000

// Group is the leases on several names, which were granted all or none. It is
// safe for concurrent use.
type Group struct {
	c      *Client
	leases []*Lease // in the order of their names
	own    []*Lease // those that it took, and did not re-enter
	ctx    groupContext
	life   *scope // ctx's
	work   *scope // the wait, and then DoAll's function
}

// AcquireAll waits for up to 1,000 names, and returns them all or none. The
// caller must Release the group. A name that is given twice counts once. The
// options apply to each lease, except that a wait limit is for the whole call.
//
// It asks for all the names in one round trip. If one is taken, it gives back those
// after it in byte order, and waits in that name's line. So groups cannot deadlock
// with each other, and need no common Cluster slot. It holds the earlier names while
// it waits. If it loses one of them meanwhile, it gives back the rest and the error
// matches ErrLost.
func (c *Client) AcquireAll(ctx context.Context, names []string, opts ...Option) (*Group, error) {
	wait := newScope(ctx)
	defer wait.end(nil)
	return c.gather(wait, names, opts, false)
}

// DoAll is Do for several names, which it takes as AcquireAll does. fn's context
// ends when any of the leases is lost.
func (c *Client) DoAll(ctx context.Context, names []string, fn func(context.Context, *Group) error, opts ...Option) (err error) {
	if fn == nil {
		return groupError(invalid("the function is nil"))
	}
	work := c.openScope(ctx)
	defer c.closeScope(work)
	g, err := c.gather(work, names, opts, true)
	if err != nil {
		return err
	}
	defer func() {
		for _, outcome := range g.letGo(ctx, func(l *Lease, ended, released error) error { return l.judge(err, ended, released) }) {
			err = withLoss(err, outcome)
		}
	}()
	return fn(groupContext{work.ctx, g}, g)
}

func groupError(err error) error { return fmt.Errorf("redislease: acquire a group: %w", err) }

// gather takes a group's names. The loss of any of them ends work.
func (c *Client) gather(work *scope, names []string, opts []Option, mayReenter bool) (*Group, error) {
	names, err := inOrder(names)
	if err != nil {
		return nil, groupError(err)
	}
	ctx, req := work.ctx, request{name: names[0], Wish: calls.Wish{Waits: true}, inGroup: true}
	terms, err := req.apply(c, opts, mayReenter)
	if err != nil {
		return nil, groupError(err)
	}

	g := &Group{c: c, life: newScope(context.WithoutCancel(ctx)), work: work}
	g.ctx = groupContext{g.life.ctx, g}
	err = g.borrow(ctx, c, names, req)
	if err == nil {
		err = g.take(ctx, names[len(g.leases):], req, terms)
	}
	if err != nil {
		for _, l := range g.own {
			l.decline()
		}
		_ = g.Release(ctx) // what fails goes on in the background
		return nil, err
	}
	for _, l := range g.own {
		l.giveToCaller(&req)
	}
	return g, nil
}

// inOrder checks a group's names, and returns them sorted and without repeats.
func inOrder(names []string) ([]string, error) {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) == 0 || len(names) > maxGroup {
		return nil, invalid("there are %d names, and a group has from 1 to %d", len(names), maxGroup)
	}
	for _, name := range names {
		if err := checkName(name); err != nil {
			return nil, err
		}
	}
	return names, nil
}

// borrow adds the leases that the group re-enters. Its other names must sort after
// those, and after the rest of their groups, since waiting for an earlier name
// while holding a later one is how groups deadlock.
func (g *Group) borrow(ctx context.Context, c *Client, names []string, req request) error {
	var firstWanted, lastHeld string
	for _, name := range names {
		req.name = name
		l, err := c.borrow(ctx, &req)
		if err != nil {
			return failed("acquire", name, err)
		}
		if l == nil {
			firstWanted = cmp.Or(firstWanted, name)
			continue
		}
		lastOfGroup, _ := ctx.Value(lastNameKey{name, c.opts.Prefix}).(string)
		lastHeld = max(lastHeld, name, lastOfGroup)
		g.add(l)
	}
	if firstWanted != "" && firstWanted < lastHeld {
		return failed("acquire", firstWanted,
			invalid("it sorts before %.80q, which the context holds, so waiting for it could deadlock: take both in the outer call", lastHeld))
	}
	return nil
}

func (g *Group) add(l *Lease) {
	g.leases = append(g.leases, l)
	l.bind(g.life)
	l.bind(g.work)
}

// giveToCaller ends the time in which a group looks after a lease for its caller, who
// could neither renew it nor report progress.
func (l *Lease) giveToCaller(req *request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := time.Now(); l.live(now) {
		l.stallLimit, l.progressed = req.stallLimit, now
		l.arm()
		if req.manual {
			l.grant.LeaveRenewalToHolder()
		}
	}
}

// Lease returns the lease on one of the group's names, or nil for any other name.
func (g *Group) Lease(name string) *Lease {
	i, found := slices.BinarySearchFunc(g.leases, name, func(l *Lease, name string) int { return strings.Compare(l.name, name) })
	if !found {
		return nil
	}
	return g.leases[i]
}

// Context ends when any of the leases does, with that lease's Err as its cause.
// The others stay held until Release.
func (g *Group) Context() context.Context { return &g.ctx }

// Release releases all the leases at once, and joins their errors. See Lease.Release.
func (g *Group) Release(ctx context.Context) error {
	return errors.Join(g.letGo(ctx, func(_ *Lease, _, released error) error { return released })...)
}

// letGo ends the group, and releases its own leases in one round trip. It returns the losses of
// those that it re-entered, and then what judge makes of each other's Err and Release.
func (g *Group) letGo(ctx context.Context, judge func(l *Lease, ended, released error) error) (outcomes []error) {
	_ = g.ctx.Err() // a loss that is due comes first
	g.life.end(ErrReleased)
	g.work.end(ErrReleased)
	for i, l := range g.leases {
		l.unbind(g.life)
		l.unbind(g.work)
		if i < len(g.leases)-len(g.own) {
			outcomes = append(outcomes, onlyLoss(l.Err()))
		}
	}

	type release struct {
		span  notify.Span
		ended error
		sent  *upkeep.Release
	}
	releases := make([]release, len(g.own))
	for i, l := range g.own {
		releases[i] = release{span: g.c.startSpan(ctx, "release", l.name), ended: l.Err()}
	}
	if i := slices.IndexFunc(releases, func(r release) bool { return onlyLoss(r.ended) != nil }); i >= 0 {
		ctx = g.own[i].Context() // Redis may well be away: wait for it only briefly
	}
	g.c.batcher.Together(func() {
		for i, l := range g.own {
			releases[i].sent = l.beginRelease()
		}
	})
	patience := &patience{ctx: ctx}
	for i, l := range g.own {
		err := l.awaitRelease(patience, releases[i].sent)
		releases[i].span.End(l.token, err)
		outcomes = append(outcomes, judge(l, releases[i].ended, err))
	}
	return outcomes
}
