package redislease

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/fencepost/fencepost/internal/batch"
)

var errWaitLimit = errors.New("the wait limit has passed")

// acquisition runs a waiter against Redis and the clock, on the caller's goroutine.
// It never blocks on Redis: everything reaches it through its inbox.
type acquisition struct {
	request
	c      *Client
	waiter waiter
	ticket *ticket // the current id

	last        *batch.Op // the latest request for that id
	lastIsGrant bool
	alarm       entry // in the client's schedule

	mu    sync.Mutex
	inbox []letter
	first [1]letter     // room for the usual inbox
	knock chan struct{} // the inbox has something, the alarm is due, or the client is closing
}

// letter is news, and the id that it is about.
type letter struct {
	id string
	news
}

// post never blocks, and never drops anything.
func (a *acquisition) post(id string, n news) {
	a.mu.Lock()
	a.inbox = append(a.inbox, letter{id, n})
	a.mu.Unlock()
	a.tick()
}

// tick has the acquisition look at its inbox, the clock and the client again.
func (a *acquisition) tick() {
	select {
	case a.knock <- struct{}{}:
	default:
	}
}

func (a *acquisition) run(ctx context.Context, t *terms) (*Lease, error) {
	if ctx.Err() != nil {
		return nil, contextError(ctx)
	}
	a.knock, a.inbox, a.alarm.owner = make(chan struct{}, 1), a.first[:0], a
	a.waiter = waiter{
		terms: t, patient: a.patient, resuming: a.resumes != nil, waitLimit: a.waitLimit, began: time.Now(),
		fullTTL: a.manual || a.c.opts.Replicas > 0 || a.minHold > 0, // collecting starts the hold
	}
	s := a.waiter.start()
	for s.err == nil && s.won.token == 0 {
		a.perform(s)
		s = a.nextStep(ctx)
	}

	var lease *Lease
	a.withdraw()
	if s.err == nil {
		lease, s.err = a.accept(ctx, s.won)
	}
	if lease == nil {
		a.ticket.retire()
	}
	a.c.update(func() { delete(a.c.acquiring, a.ticket.id) })
	a.c.calls.remove(&a.alarm)
	if errors.Is(s.err, errWaitLimit) {
		return nil, a.limitError(ctx)
	}
	return lease, s.err
}

// nextStep waits until the waiter has heard something, or the wait must end.
func (a *acquisition) nextStep(ctx context.Context) step {
	for !a.c.draining.Load() {
		now := time.Now()
		if n, ok := a.takeNews(); ok {
			return a.hear(n, now)
		}
		askAt, giveUpAt := a.waiter.askAt, a.waiter.giveUpAt()
		switch {
		case !giveUpAt.IsZero() && !now.Before(giveUpAt):
			return step{err: errWaitLimit}
		case ctx.Err() != nil:
			return step{err: withOutage(contextError(ctx), a.waiter.outage(now))}
		case !askAt.IsZero() && !now.Before(askAt):
			return a.hear(news{kind: timeToAsk}, now)
		}
		if at := earlier(askAt, giveUpAt); !at.IsZero() {
			a.c.calls.set(&a.alarm, at)
		}
		select {
		case <-a.knock:
		case <-ctx.Done():
		}
	}
	return step{err: ErrClosed}
}

// takeNews returns the oldest news of the current id.
func (a *acquisition) takeNews() (news, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for len(a.inbox) > 0 {
		l := a.inbox[0]
		if a.inbox = a.inbox[1:]; len(a.inbox) == 0 {
			a.inbox = a.first[:0]
		}
		if l.id == a.ticket.id {
			return l.news, true
		}
	}
	return news{}, false
}

// hear makes a transition, and logs what a person should know of it.
func (a *acquisition) hear(n news, now time.Time) step {
	w := &a.waiter
	state, failures := w.state, w.failures
	s := w.hear(n, now)
	if w.state == waitingOut && state != waitingOut {
		a.c.log.Print(slog.LevelWarn, "lease record vanished; waiting out its last known holder",
			slog.String("name", a.name), slog.Int64("token", w.seen.token), slog.Duration("remaining", w.waitOutEnd.Sub(now)))
	}
	if w.patient && s.err == nil && w.failures > max(failures, 1) {
		a.c.log.Print(slog.LevelWarn, "waiting for Redis to grant a lease", slog.String("name", a.name), slog.Any("error", w.trouble))
	}
	return s
}

func (a *acquisition) perform(s step) {
	if s.newID {
		a.changeTicket()
	}
	if s.send == sendCollect {
		a.withdraw()
	}
	// Once it has an id it is woken when the client closes, so look only afterwards.
	if s.send != sendNothing && (a.last == nil || !a.last.Queued()) && !a.c.draining.Load() {
		a.send(s.send)
	}
	if s.listen {
		a.c.listen()
	}
}

func (a *acquisition) changeTicket() {
	old := a.ticket
	a.withdraw()
	if old != nil {
		old.retire()
	}
	a.ticket = newTicket(a.c, a.name, a.waiter.terms)
	a.c.update(func() {
		if old != nil {
			delete(a.c.acquiring, old.id)
		}
		a.c.acquiring[a.ticket.id] = a
	})
}

func (a *acquisition) send(kind requestKind) {
	t := a.ticket
	a.lastIsGrant = kind == sendGrant && a.resumes == nil
	switch {
	case a.resumes != nil: // never given back: only the holder of an exported lease can say that its work has stopped (L5)
		a.last = a.c.sender.resumeOp(t, &a.request, a.answerTo(t))
	case a.lastIsGrant:
		t.asked()
		a.last = a.c.sender.grantOp(t, &a.request, a.waiter.seen, func(ans answer) {
			t.answered(ans.mayHold)
			a.post(t.id, news{kind: answered, answer: ans, toGrant: true})
		})
		if !a.patient { // the ticket still hears the real answer, and gives back what that brings
			a.last.Overdue = func(r batch.Result) { a.answerTo(t)(readAnswer(a.name, r)) }
		}
	default:
		rank := batch.Background
		if kind == sendCollect {
			rank = batch.Normal
		}
		a.last = heartbeatOp(t, time.Since(a.waiter.placed), a.waiter.seen, rank, a.answerTo(t))
	}
	a.c.submit(a.last)
}

func (a *acquisition) answerTo(t *ticket) func(answer) {
	return func(ans answer) { a.post(t.id, news{kind: answered, answer: ans}) }
}

// withdraw takes back the latest request, if it has not left yet.
func (a *acquisition) withdraw() {
	if a.last != nil && a.last.Withdraw() && a.lastIsGrant {
		a.ticket.answered(false)
	}
	a.last = nil
}

// accept turns a grant into a lease, unless the caller or the client has given up.
func (a *acquisition) accept(ctx context.Context, h holding) (*Lease, error) {
	if ctx.Err() != nil {
		return nil, contextError(ctx)
	}
	lease := newLease(ctx, a.ticket, &a.request, h.grant)
	if !lease.start(h, a.waiter.began) {
		return nil, ErrClosed
	}
	a.ticket.quote(h.token)
	return lease, nil
}

// limitError says who has the name, or that Redis never said.
func (a *acquisition) limitError(ctx context.Context) error {
	outage := a.waiter.outage(time.Now())
	switch {
	case a.waiter.seenAt.IsZero() && outage != nil:
		return outage
	case a.waiter.seenAt.IsZero():
		return unavailable(errNoAnswer)
	}
	held := &HeldError{Status: Status{Name: a.name, Token: a.waiter.seen.token}}
	if outage == nil {
		ctx, cancel := context.WithTimeout(ctx, firstAnswerGrace)
		defer cancel()
		if status, err := a.c.inspect(ctx, a.name); err == nil {
			held.Status = status
		}
	}
	return withOutage(held, outage)
}
