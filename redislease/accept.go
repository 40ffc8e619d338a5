package redislease

import (
	"context"
	"time"

	"github.com/fencepost/fencepost/redislease/internal/calls"
	"github.com/fencepost/fencepost/redislease/internal/upkeep"
	"github.com/fencepost/fencepost/redislease/internal/waiter"
)

// How an acquisition ends: with a lease, or with the error that says why not.

// accept turns a grant into a lease, unless the caller or the client has given up.
func (a *acquisition) accept(ctx context.Context, won waiter.Win) (*Lease, error) {
	if ctx.Err() != nil {
		return nil, contextError(ctx)
	}
	l := newLease(ctx, a.c, a.grant, a.name, won.Granted)
	l.turn = a.beginTurn(won.Token, won.Reserved)
	err := l.start(a, won.Takeover, func(s upkeep.Start) (time.Time, bool) {
		s.Sent, s.Provisional = won.Sent, won.Provisional
		return l.grant.Hold((*holder)(l), s), won.Provisional
	})
	if err != nil {
		return nil, err
	}
	if a.store() != nil {
		if a.openedBy != won.Token {
			a.opened = nil
		}
		l.startJob(a.job, a.opened)
	}
	return l, nil
}

// acceptTurn makes a lease of a cohort's grant, or passes that on and returns nil.
func (a *acquisition) acceptTurn(ctx context.Context, t *turn) *Lease {
	if _, waitingOut := a.waiter.WaitingOut(); waitingOut || ctx.Err() != nil {
		t.passOn()
		return nil
	}
	l := newLease(ctx, a.c, t.grant, a.name, calls.Granted{Token: t.token + 1})
	l.turn = t
	opened, openedIn := t.opened, t.openedIn
	err := l.start(a, false, func(s upkeep.Start) (time.Time, bool) {
		deadline, provisional, ok := t.grant.PassTo((*holder)(l), s)
		if ok {
			t.token, t.opened = l.token, nil
		}
		return deadline, provisional
	})
	if err != nil {
		t.grant.Release(0, time.Now())
		return nil
	}
	if a.store() != nil {
		if openedIn != a.store() {
			opened = nil
		}
		l.startJob(a.job, opened)
	}
	return l
}

// refusal is the error for Redis's "no".
func (a *acquisition) refusal(answer *calls.Answer) error {
	if answer.Kind == calls.AnswerLost {
		return lostError(a.name, a.resumes.token, answer.Loss)
	}
	return &HeldError{Status: statusOf(a.name, *answer.Status)}
}

// limitError says who has the name, or that Redis never said.
func (a *acquisition) limitError(ctx context.Context) error {
	outage := a.waiter.Outage(time.Now())
	seen, ever := a.waiter.Seen()
	switch {
	case !ever && outage != nil:
		return outage
	case !ever:
		return calls.ErrNoAnswer
	}
	held := &HeldError{Status: Status{Name: a.name, Token: seen.Token}}
	if outage == nil {
		ctx, cancel := context.WithTimeout(ctx, waiter.FirstAnswerGrace)
		defer cancel()
		if status, err := a.c.inspect(ctx, a.name); err == nil {
			held.Status = status
		}
	}
	return withOutage(held, outage)
}
