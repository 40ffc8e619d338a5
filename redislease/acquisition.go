package redislease

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/redislease/internal/calls"
	"github.com/fencepost/fencepost/redislease/internal/schedule"
	"github.com/fencepost/fencepost/redislease/internal/upkeep"
	"github.com/fencepost/fencepost/redislease/internal/waiter"
)

var errWaitLimit = errors.New("the wait limit has passed")

// acquisition runs a waiter against Redis and the clock, on the caller's goroutine.
// It never blocks on Redis: everything reaches it through its inbox.
type acquisition struct {
	request
	c      *Client
	waiter waiter.Waiter
	grant  *upkeep.Grant // of the current id
	server *batch.Server // that was last heard from

	last        *batch.Op // the latest request for that id
	lastIsGrant bool
	alarm       schedule.Entry

	mu    sync.Mutex
	inbox []input
	first [1]input      // room for the usual inbox
	wake  chan struct{} // the inbox has something, the alarm is due, or the client is closing
}

// input is a waiter's, with the id that it is about.
type input struct {
	id string
	waiter.Input
	from *batch.Server // of a hand-off, if that is known
}

// post never blocks, and never drops anything.
func (a *acquisition) post(in input) {
	a.mu.Lock()
	a.inbox = append(a.inbox, in)
	a.mu.Unlock()
	a.Tick()
}

// Tick has the acquisition look at its inbox, the clock and the client again.
func (a *acquisition) Tick() {
	select {
	case a.wake <- struct{}{}:
	default:
	}
}

func (a *acquisition) run(ctx context.Context, terms *calls.Terms) (lease *Lease, err error) {
	if ctx.Err() != nil {
		return nil, contextError(ctx)
	}
	a.wake, a.inbox, a.alarm.Owner = make(chan struct{}, 1), a.first[:0], a
	a.waiter = waiter.Waiter{
		Terms: terms, Waits: a.Waits, Resumes: a.resumes != nil, WaitLimit: a.waitLimit, Began: time.Now(),
		FullTTL: a.manual || a.c.opts.Replicas > 0 || a.MinHold > 0, // collecting starts the hold
	}
	s := a.waiter.Start()
	for !s.Ends() {
		a.perform(s)
		s = a.nextStep(ctx)
	}

	a.withdraw()
	switch {
	case s.Refusal != nil:
		err = a.refusal(s.Refusal)
	case s.Err != nil:
		err = s.Err
	default:
		lease, err = a.accept(ctx, s.Won)
	}
	if lease == nil {
		a.grant.Retire()
	}
	a.c.update(func() { delete(a.c.acquiring, a.grant.ID) })
	a.c.waits.Remove(&a.alarm)
	if errors.Is(err, errWaitLimit) {
		return nil, a.limitError(ctx)
	}
	return lease, err
}

// nextStep waits until the waiter has heard something, or the wait must end.
func (a *acquisition) nextStep(ctx context.Context) waiter.Step {
	for !a.c.draining.Load() {
		now := time.Now()
		if in, ok := a.takeInput(); ok {
			return a.hear(in, now)
		}
		askAt, giveUpAt := a.waiter.AskAt(), a.waiter.GiveUpAt()
		switch {
		case !giveUpAt.IsZero() && !now.Before(giveUpAt):
			return waiter.Step{Err: errWaitLimit}
		case ctx.Err() != nil:
			return waiter.Step{Err: withOutage(contextError(ctx), a.waiter.Outage(now))}
		case !askAt.IsZero() && !now.Before(askAt):
			return a.hear(input{Input: waiter.Input{Kind: waiter.TimeToAsk}}, now)
		}
		if at := a.waiter.WakeAt(); !at.IsZero() {
			a.c.waits.Set(&a.alarm, at)
		}
		select {
		case <-a.wake:
		case <-ctx.Done():
		}
	}
	return waiter.Step{Err: ErrClosed}
}

// takeInput returns the oldest input about the current id.
func (a *acquisition) takeInput() (input, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for len(a.inbox) > 0 {
		in := a.inbox[0]
		if a.inbox = a.inbox[1:]; len(a.inbox) == 0 {
			a.inbox = a.first[:0]
		}
		if in.id == a.grant.ID {
			return in, true
		}
	}
	return input{}, false
}

// hear makes a transition, and logs what a person should know of it.
func (a *acquisition) hear(in input, now time.Time) waiter.Step {
	w := &a.waiter
	_, wasWaitingOut := w.WaitingOut()
	failures := w.Failures()
	seen, _ := w.Seen()
	in.NewServer, in.Unverified = seen.Server.Replaced(), in.from == nil || in.from != seen.Server || in.from.Replaced()
	if a.server = cmp.Or(in.Answer.Server, a.server); in.Kind == waiter.HandedOff && !in.Unverified {
		a.server = in.from
	}
	s := w.Hear(in.Input, now)
	if in.Answer.Kind == calls.AnswerWaiting || in.Answer.Kind == calls.AnswerAbsent {
		a.c.listen(a.server, a.grant.Key[0])
	}
	if until, waitingOut := w.WaitingOut(); waitingOut && !wasWaitingOut {
		a.c.log.Print(slog.LevelWarn, "lease record vanished; waiting out its last known holder",
			slog.String("name", a.name), slog.Int64("token", seen.Token), slog.Duration("remaining", until.Sub(now)))
	}
	if a.Waits && s.Err == nil && w.Failures() > max(failures, 1) {
		a.c.log.Print(slog.LevelWarn, "waiting for Redis to grant a lease", slog.String("name", a.name), slog.Any("error", w.Outage(now)))
	}
	return s
}

func (a *acquisition) perform(s waiter.Step) {
	if s.NewID {
		a.changeID()
	}
	if s.Send == waiter.SendCollect {
		a.withdraw()
	}
	// Once it has an id it is woken when the client closes, so look only afterwards.
	if s.Send != waiter.SendNothing && (a.last == nil || !a.last.Queued()) && !a.c.draining.Load() {
		a.send(s.Send)
	}
}

func (a *acquisition) changeID() {
	old := a.grant
	a.withdraw()
	if old != nil {
		old.Retire()
	}
	a.grant = a.c.keeper.NewGrant(a.c.keys.Key(a.name), a.waiter.Terms)
	a.c.update(func() {
		if old != nil {
			delete(a.c.acquiring, old.ID)
		}
		a.c.acquiring[a.grant.ID] = a
	})
}

func (a *acquisition) send(kind waiter.Request) {
	g := a.grant
	seen, _ := a.waiter.Seen()
	a.lastIsGrant = kind == waiter.SendGrant && a.resumes == nil
	switch {
	case a.resumes != nil:
		a.last = g.Resume(a.Wish, a.resumes.id, a.resumes.token, a.answerTo(g))
	case a.lastIsGrant:
		g.Asked()
		a.last = g.Grant(a.Wish, seen, func(answer calls.Answer) {
			g.Answered(answer.MayHold)
			a.post(input{id: g.ID, Input: waiter.Input{Kind: waiter.Answered, Answer: answer, ToGrant: true}})
		})
		if !a.Waits { // the grant still hears the real answer, and gives back what that brings
			a.last.Overdue = func(r batch.Result) { a.answerTo(g)(calls.ReadAnswer(r)) }
		}
	default:
		rank := batch.Background
		if kind == waiter.SendCollect {
			rank = batch.Normal
		}
		a.last = g.Heartbeat(a.waiter.Beat(time.Now()), seen, rank, a.answerTo(g))
	}
	a.c.keeper.Submit(a.last)
}

func (a *acquisition) answerTo(g *upkeep.Grant) func(calls.Answer) {
	return func(answer calls.Answer) {
		a.post(input{id: g.ID, Input: waiter.Input{Kind: waiter.Answered, Answer: answer}})
	}
}

// withdraw takes back the latest request, if it has not left yet.
func (a *acquisition) withdraw() {
	if a.last != nil && a.last.Withdraw() && a.lastIsGrant {
		a.grant.Answered(false)
	}
	a.last = nil
}

// accept turns a grant into a lease, unless the caller or the client has given up.
func (a *acquisition) accept(ctx context.Context, won waiter.Win) (*Lease, error) {
	if ctx.Err() != nil {
		return nil, contextError(ctx)
	}
	lease := newLease(ctx, a.c, a.grant, a.name, won.Granted)
	if !lease.start(&a.request, won, a.server, a.waiter.Began) {
		return nil, ErrClosed
	}
	return lease, nil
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
