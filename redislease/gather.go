package redislease

import (
	"context"
	"time"

	"github.com/fencepost/fencepost/internal/notify"
	"github.com/fencepost/fencepost/redislease/internal/calls"
	"github.com/fencepost/fencepost/redislease/internal/waiter"
)

const (
	// tryAllFor is how long a group waits for the answers of one flight, before it asks name by name.
	tryAllFor = time.Second
	// After a wait a group tries twice as many names as its last try got, and at least this
	// many. So what it gives back stays in proportion to what it keeps.
	leastTry = 8
)

// take adds names to the group, in order.
func (g *Group) take(ctx context.Context, names []string, req request, terms *calls.Terms) (err error) {
	spans := make([]notify.Span, len(names))
	for i, name := range names {
		spans[i] = g.c.startSpan(ctx, "acquire", name)
	}
	keep := func(l *Lease) {
		endAcquire(spans[len(g.own)], l, nil)
		g.own = append(g.own, l)
		g.add(l)
	}

	limit, began := req.waitLimit, time.Now()
	for try := len(names); len(g.own) < len(names) && err == nil; {
		patience, had := tryAllFor, len(g.own)
		if limit > 0 {
			patience = min(patience, max(limit-time.Since(began), waiter.FirstAnswerGrace))
		}
		if try = min(try, len(names)-had); try > 1 {
			g.tryAll(ctx, patience, names[had:had+try], req, terms, keep)
		}
		got := len(g.own) - had
		if refused := got < try; refused {
			req.name = names[len(g.own)]
			if limit > 0 {
				req.waitLimit = max(limit-time.Since(began), 0)
				req.Waits = req.Waits && req.waitLimit > 0
			}
			var l *Lease
			a := g.c.newAcquisition(&req)
			if l, err = a.run(ctx, terms); err == nil {
				keep(l)
			}
			a.recycle()
		}
		try = max(2*got, leastTry)
	}

	for _, span := range spans[len(g.own):] {
		endAcquire(span, nil, err)
	}
	switch {
	case g.ctx.Err() != nil: // the loss of an earlier name, which also ends a wait
		return groupError(context.Cause(g.ctx))
	case err != nil:
		return failed("acquire", req.name, err)
	}
	return nil
}

// tryAll asks for names in one flight, joining no line. It keeps them up to the first that it
// does not get, and gives back those after that one as unused, so they start no minimum hold.
func (g *Group) tryAll(ctx context.Context, patience time.Duration, names []string, req request, terms *calls.Terms, keep func(*Lease)) {
	if ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	tries := make([]*acquisition, len(names))
	defer func() {
		for _, a := range tries {
			a.recycle()
		}
	}()
	req.Waits = false
	g.c.batcher.Together(func() {
		for i := range tries {
			req.name = names[i]
			tries[i] = g.c.newAcquisition(&req)
			tries[i].begin(terms)
		}
	})
	for i := range tries {
		l, err := tries[i].wait(ctx)
		if err != nil {
			g.c.batcher.Together(func() {
				for _, a := range tries[i+1:] {
					a.end(nil)
				}
			})
			return
		}
		keep(l)
	}
}
