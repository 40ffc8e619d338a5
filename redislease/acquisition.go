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
	c *Client
	attempt

	// These outlast a call, since an answer or an alarm that is meant for it can come later.
	alarm schedule.Entry
	mu    sync.Mutex
	inbox []input
	read  int           // how much of the inbox has been taken
	wake  chan struct{} // the inbox has something, the alarm is due, or the client is closing
}

// attempt is the part of an acquisition that belongs to one call.
type attempt struct {
	request
	member
	waiter waiter.Waiter
	grant  *upkeep.Grant // of the current id
	server *batch.Server // that was last heard from
	input  input         // the one in hand

	last                 *batch.Op // the latest request for that id
	lastIsGrant, sentJob bool
	waitedLong           bool

	opened   *batch.Result // the checkpoint, by a job's first request, for the token openedBy
	openedBy int64
}

// newAcquisition must be followed by recycle.
func (c *Client) newAcquisition(req *request) *acquisition {
	a, ok := c.spare.Get().(*acquisition)
	if !ok {
		a = &acquisition{c: c, wake: make(chan struct{}, 1)}
		a.alarm.Owner = a
	}
	a.request = *req
	return a
}

// recycle keeps an acquisition for another call. That ignores whatever still comes for this one, as for any earlier id.
func (a *acquisition) recycle() {
	a.attempt = attempt{}
	a.c.spare.Put(a)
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

func (a *acquisition) run(ctx context.Context, terms *calls.Terms) (*Lease, error) {
	if ctx.Err() != nil {
		return nil, contextError(ctx)
	}
	a.begin(terms)
	return a.wait(ctx)
}

// begin sends the first request. wait or end must follow.
func (a *acquisition) begin(terms *calls.Terms) {
	a.waiter = waiter.Waiter{
		Terms: terms, Waits: a.Waits, Resumes: a.resumes != nil, WaitLimit: a.waitLimit, Began: time.Now(),
		FullTTL: a.manual || a.c.opts.Replicas > 0 || a.MinHold > 0, // collecting starts the hold
	}
	a.joinCohort(false)
	a.perform(a.waiter.Start(), a.waiter.Began)
	a.setAlarm()
}

func (a *acquisition) wait(ctx context.Context) (lease *Lease, err error) {
	for lease == nil && err == nil {
		switch s, passed := a.nextStep(ctx); {
		case passed != nil:
			lease = a.acceptTurn(ctx, passed)
		case s.Refusal != nil:
			err = a.refusal(s.Refusal)
		case s.Err != nil:
			err = s.Err
		case s.Won.Token != 0:
			lease, err = a.accept(ctx, s.Won)
		default:
			a.perform(s, time.Now())
			a.setAlarm()
		}
	}
	a.end(lease)
	if errors.Is(err, errWaitLimit) {
		return nil, a.limitError(ctx)
	}
	return lease, err
}

// end gives back whatever the acquisition has got that its lease, if any, does not use.
func (a *acquisition) end(lease *Lease) {
	a.withdraw()
	if lease == nil || lease.grant != a.grant {
		a.grant.Retire()
	}
	if a.Turn > 0 {
		switch t := a.takePassed(true); {
		case t != nil && lease == nil:
			t.passOn()
		case t != nil: // Redis has granted the name twice, so it has lost the turn's grant
			t.grant.Release(0, time.Now())
		}
	}
	a.c.update(func() { delete(a.c.acquiring, a.grant.ID) })
	a.c.waits.Remove(&a.alarm)
}

// nextStep waits until the waiter has heard something, the wait must end, or a cohort's turn is passed to it.
func (a *acquisition) nextStep(ctx context.Context) (waiter.Step, *turn) {
	for !a.c.draining.Load() {
		if done := ctx.Done(); done == nil {
			<-a.wake
		} else {
			select {
			case <-a.wake:
			case <-done:
			}
		}
		if a.c.draining.Load() {
			break
		}
		if a.Turn > 0 {
			if t := a.takePassed(false); t != nil {
				a.Tick() // for whatever else there is, should it not accept
				return waiter.Step{}, t
			}
		}
		now := time.Now()
		askAt, giveUpAt := a.waiter.AskAt(), a.waiter.GiveUpAt()
		switch {
		case a.takeInput():
			return a.hear(&a.input, now), nil
		case !giveUpAt.IsZero() && !now.Before(giveUpAt):
			return waiter.Step{Err: errWaitLimit}, nil
		case ctx.Err() != nil:
			return waiter.Step{Err: withOutage(contextError(ctx), a.waiter.Outage(now))}, nil
		case !askAt.IsZero() && !now.Before(askAt):
			return a.hear(&input{Input: waiter.Input{Kind: waiter.TimeToAsk}}, now), nil
		}
		a.setAlarm()
	}
	return waiter.Step{Err: ErrClosed}, nil
}

func (a *acquisition) setAlarm() {
	if at := a.waiter.WakeAt(); !at.IsZero() {
		a.c.waits.Set(&a.alarm, at)
	}
}

// takeInput moves the oldest input about the current id to a.input, if there is one.
func (a *acquisition) takeInput() (found bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for ; a.read < len(a.inbox) && !found; a.read++ {
		if found = a.inbox[a.read].id == a.grant.ID; found {
			a.input = a.inbox[a.read]
		}
	}
	if a.read < len(a.inbox) {
		a.Tick()
	} else {
		clear(a.inbox)
		a.inbox, a.read = a.inbox[:0], 0
	}
	return found
}

// hear makes a transition, and logs what a person should know of it.
func (a *acquisition) hear(in *input, now time.Time) waiter.Step {
	w := &a.waiter
	_, wasWaitingOut := w.WaitingOut()
	failures := w.Failures()
	seen, _ := w.Seen()
	in.NewServer, in.Unverified = seen.Server.Replaced(), in.from == nil || in.from != seen.Server || in.from.Replaced()
	if a.server = cmp.Or(in.Answer.Server, a.server); in.Kind == waiter.HandedOff && !in.Unverified {
		a.server = in.from
	}
	s := w.Hear(&in.Input, now)
	if in.Answer.Kind == calls.AnswerWaiting || in.Answer.Kind == calls.AnswerAbsent {
		a.c.listen(a.server, a.grant.Key[0])
	}
	if in.Answer.Kind == calls.AnswerWaiting {
		a.joinCohort(true)
	}
	if in.Answer.Kind == calls.AnswerWaiting && !a.waitedLong && now.Sub(w.Began) > w.Terms.TTL {
		a.waitedLong = true
		a.c.logLongWait(a.name, now.Sub(w.Began))
	}
	if in.Answer.Opened != nil {
		a.opened, a.openedBy = in.Answer.Opened, in.Answer.Granted.Token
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

func (a *acquisition) perform(s waiter.Step, now time.Time) {
	if s.NewID {
		a.changeID()
	}
	if s.Send == waiter.SendCollect {
		a.withdraw()
	}
	// Once it has an id it is woken when the client closes, so look only afterwards.
	if s.Send != waiter.SendNothing && (a.last == nil || !a.last.Queued()) && !a.c.draining.Load() {
		a.send(s.Send, now)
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

func (a *acquisition) send(kind waiter.Request, now time.Time) {
	g := a.grant
	seen, _ := a.waiter.Seen()
	a.lastIsGrant = kind == waiter.SendGrant && a.resumes == nil
	switch {
	case a.resumes != nil:
		a.last = g.Resume(a.Wish, a.resumes.id, a.resumes.token, a.answerTo(g))
	case a.lastIsGrant:
		g.Asked()
		done := func(answer calls.Answer) {
			g.Answered(answer.MayHold)
			a.post(input{id: g.ID, Input: waiter.Input{Kind: waiter.Answered, Answer: answer, ToGrant: true}})
		}
		a.last = g.Grant(a.Wish, seen, done)
		if !a.Waits { // the grant still hears the real answer, and gives back what that brings
			a.last.Overdue = func(r batch.Result) { a.answerTo(g)(calls.ReadAnswer(r)) }
		}
		if a.store() != nil && !a.sentJob {
			a.last, a.sentJob = calls.Begin(a.last, a.c.opts.policy(), a.store(), a.name, a.c.keeper.Submit, done), true
		}
	default:
		rank := batch.Background
		if kind == waiter.SendCollect {
			rank = batch.Normal
		}
		a.last = g.Heartbeat(a.waiter.Beat(now), seen, rank, a.answerTo(g))
	}
	a.last.Made = now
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
