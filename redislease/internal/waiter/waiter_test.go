package waiter

import (
	"io"
	"testing"
	"time"

	"github.com/fencepost/fencepost/redislease/internal/calls"
)

// The waiter's transitions, with no Redis and no clock.

// walk is a waiter with the default terms, and the time that the test gives it.
type walk struct {
	*testing.T
	w   *Waiter
	now time.Time
}

func newWalk(t *testing.T, waits bool) *walk {
	k := &walk{T: t, now: time.Unix(1e9, 0)}
	k.w = &Waiter{Terms: calls.NewTerms(calls.Terms{TTL: 30 * time.Second}), Waits: waits, Began: k.now}
	if s := k.w.Start(); s != rejoined {
		t.Fatalf("it starts with %+v", s)
	}
	return k
}

// inLine is a waiter behind a holder that has just been renewed.
func inLine(t *testing.T) *walk {
	k := newWalk(t, true)
	k.expect(k.sights(calls.AnswerWaiting, holder), waiting, Step{})
	return k
}

var (
	holder   = calls.Sighting{Token: 7, FreeIn: 40 * time.Second, AskIn: 40 * time.Second, Renewable: 40 * time.Second, Birth: 1, ID: "holder"}
	nothing  = calls.Sighting{Released: true} // of a record that is gone
	rejoined = Step{NewID: true, Send: SendGrant}
	timeUp   = Input{Kind: TimeToAsk}
	outage   = Input{Kind: Answered, Answer: calls.Answer{Err: calls.Unavailable(io.EOF)}}
)

func (k *walk) pass(d time.Duration) { k.now = k.now.Add(d) }

func (k *walk) says(kind calls.AnswerKind) Input {
	return Input{Kind: Answered, Answer: calls.Answer{Kind: kind, Sent: k.now, Granted: calls.Granted{Token: 8}}}
}

func (k *walk) sights(kind calls.AnswerKind, s calls.Sighting) Input {
	n := k.says(kind)
	n.Answer.Sighting = s
	return n
}

func offers(beat time.Duration) Input {
	return Input{Kind: HandedOff, HandOff: calls.HandOff{Granted: calls.Granted{Token: 8}, Beat: beat}}
}

func (k *walk) expect(n Input, state state, want Step) {
	k.Helper()
	if got := k.w.Hear(&n, k.now); got != want || k.w.state != state {
		k.Fatalf("got %+v in state %d, want %+v in state %d", got, k.w.state, want, state)
	}
}

func (k *walk) asksIn(d time.Duration) {
	k.Helper()
	if got := k.w.askAt.Sub(k.now); got != d {
		k.Fatalf("it asks again in %v, want %v", got, d)
	}
}

// waitsOutFor follows a waiter's own timing until it joins again.
func (k *walk) waitsOutFor(want time.Duration) {
	k.Helper()
	began := k.now
	for k.w.state == waitingOut {
		k.now = k.w.askAt
		if s := k.w.Hear(&timeUp, k.now); s == (Step{Send: SendHeartbeat}) {
			k.expect(k.sights(calls.AnswerAbsent, nothing), waitingOut, Step{})
		} else if s != rejoined {
			k.Fatalf("got %+v", s)
		}
	}
	if got := k.now.Sub(began); got != want || k.w.seen.Birth != 0 {
		k.Fatalf("it waited for %v, want %v; then it asked for the record born at %d", got, want, k.w.seen.Birth)
	}
}

func TestJoiningTakesOnlyAGrantWithTimeLeft(t *testing.T) {
	k := newWalk(t, true)
	late := k.says(calls.AnswerGranted)
	k.pass(30*time.Second - 302*time.Millisecond)
	k.expect(late, joining, Step{})
	k.expect(timeUp, joining, Step{Send: SendGrant})
	k.expect(k.says(calls.AnswerLapsed), joining, rejoined)
	k.expect(k.says(calls.AnswerGranted), joining, Step{Won: Win{Granted: calls.Granted{Token: 8}, Sent: k.now}})
}

func TestTryGoesOnUntilItHasTheAnswer(t *testing.T) {
	k := newWalk(t, false)
	for range 100 {
		k.pass(time.Second)
		k.expect(k.says(calls.AnswerUnfinished), joining, Step{Send: SendGrant})
	}
	held := k.says(calls.AnswerHeld)
	held.Answer.Status = &calls.Status{Token: 7}
	if s := k.w.Hear(&held, k.now); s.Refusal == nil || s.Refusal.Status.Token != 7 || !k.w.askAt.IsZero() {
		t.Fatalf("step %+v, and it asks again at %v", s, k.w.askAt)
	}
}

func TestOnlyAWaiterInLineRidesOutAnOutage(t *testing.T) {
	k := inLine(t)
	for range 100 {
		k.expect(outage, waiting, Step{})
		if wait := k.w.askAt.Sub(k.now); wait <= 0 || wait > time.Second {
			t.Fatalf("it asks again in %v", wait)
		}
	}
	lasting := Input{Kind: Answered, Answer: calls.Answer{Err: io.ErrClosedPipe}}
	k.expect(lasting, waiting, Step{Err: io.ErrClosedPipe})

	k = newWalk(t, false)
	k.expect(outage, joining, Step{})
	k.expect(outage, joining, Step{})
	k.expect(outage, joining, Step{Err: outage.Answer.Err})
}

func TestWaitingBeatsAndIsThereWhenTheNameFrees(t *testing.T) {
	k := inLine(t)
	k.asksIn(time.Second)
	k.expect(timeUp, waiting, Step{Send: SendHeartbeat})
	for _, askIn := range []time.Duration{300 * time.Millisecond, 0} {
		k.expect(k.sights(calls.AnswerWaiting, calls.Sighting{Token: 7, Birth: 1, AskIn: askIn}), waiting, Step{})
		k.asksIn(askIn)
	}
}

func TestL3HandOffCountsFromItsHeartbeat(t *testing.T) {
	k := inLine(t)
	k.pass(10 * time.Second)
	for _, useless := range []time.Duration{0, 8 * time.Second, 11 * time.Second} { // old, nearly over, and from the future
		k.expect(offers(useless), waiting, Step{Send: SendCollect})
	}
	k.expect(offers(9*time.Second), waiting, Step{Won: Win{Granted: calls.Granted{Token: 8}, Sent: k.now.Add(-time.Second), Provisional: true}})
	k.w.FullTTL = true
	k.expect(offers(9*time.Second), waiting, Step{Send: SendCollect})

	k = newWalk(t, true) // before the answer to its request
	k.expect(offers(0), waiting, Step{Won: Win{Granted: calls.Granted{Token: 8}, Sent: k.now, Provisional: true}})
}

func TestExpiredPlaceRejoinsTheSameRecordOnly(t *testing.T) {
	k := inLine(t)
	k.pass(3 * time.Second)
	k.expect(k.sights(calls.AnswerAbsent, holder), joining, rejoined)
	if k.w.seen.Birth != holder.Birth {
		t.Fatal("its request would take a record that was made anew")
	}
	k.expect(k.sights(calls.AnswerAbsent, nothing), waitingOut, Step{})
	k.waitsOutFor(40 * time.Second)
}

func TestL5WaiterAllowsTheLastHolderAllThatItCouldHave(t *testing.T) {
	for name, c := range map[string]struct {
		freeIn, renewable, want time.Duration
	}{
		"renewed just before the loss": {25 * time.Second, 40 * time.Second, 40 * time.Second},
		"handed over, then extended":   {2700 * time.Millisecond, 30 * time.Second, 30 * time.Second},
		"cooling":                      {9 * time.Second, 0, 8 * time.Second},
	} {
		for how, found := range map[string]calls.Sighting{
			"gone": nothing, "made anew": {Token: 9, Birth: 2, ID: "newcomer"}, "rolled back": {Token: 6, Birth: 1, ID: "earlier"},
		} {
			t.Run(name+", "+how, func(t *testing.T) {
				k := inLine(t)
				k.expect(k.sights(calls.AnswerWaiting, calls.Sighting{Token: 7, Birth: 1, FreeIn: c.freeIn, Renewable: c.renewable, ID: "holder"}), waiting, Step{})
				k.pass(time.Second)
				k.expect(k.sights(calls.AnswerAbsent, found), waitingOut, Step{})
				k.waitsOutFor(c.want)
			})
		}
	}
}

func TestL5OnlyItsHoldersReleaseEndsTheWaitingOut(t *testing.T) {
	k := inLine(t)
	k.expect(k.sights(calls.AnswerWaiting, calls.Sighting{Birth: 2}), waitingOut, Step{NewID: true})
	k.expect(k.sights(calls.AnswerAbsent, calls.Sighting{Released: true, ID: "another"}), waitingOut, Step{})
	k.expect(k.sights(calls.AnswerAbsent, calls.Sighting{ID: "holder"}), waitingOut, Step{})
	k.expect(outage, waitingOut, Step{})
	k.expect(k.says(calls.AnswerGranted), waitingOut, Step{NewID: true})
	k.expect(offers(0), waitingOut, Step{NewID: true})
	k.expect(k.sights(calls.AnswerAbsent, calls.Sighting{Released: true, ID: "holder"}), joining, rejoined)
}

func TestL5SlowCopyOfTheRequestWinsNothingByItself(t *testing.T) {
	k := newWalk(t, true)
	k.expect(timeUp, joining, Step{Send: SendGrant})
	k.expect(k.sights(calls.AnswerWaiting, holder), waiting, Step{})
	slow := k.says(calls.AnswerGranted)
	slow.ToGrant = true
	k.expect(slow, waiting, Step{Send: SendCollect})
	k.expect(offers(0), waiting, Step{Send: SendCollect})
	k.expect(k.says(calls.AnswerGranted), waiting, Step{Won: Win{Granted: calls.Granted{Token: 8}, Sent: k.now}})
}

// onNewServer is a sighting of a server that has replaced the holder's, and settles until then.
func (k *walk) onNewServer(s calls.Sighting, settledAt time.Time) Input {
	n := k.sights(calls.AnswerAbsent, s)
	n.NewServer, n.Answer.SettledAt = true, settledAt
	return n
}

func TestL5WhatEndsTheWaitingOut(t *testing.T) {
	for name, c := range map[string]struct {
		found       calls.Sighting
		after       time.Duration
		same, onNew bool
	}{
		"its release, whoever came since":       {calls.Sighting{Token: 9, ID: "next", EndedID: "holder"}, time.Second, true, true},
		"a copy of it":                          {calls.Sighting{Token: 7, ID: "holder"}, time.Second, false, false},
		"its confirmation on an earlier server": {calls.Sighting{EndedID: "holder", EndedToken: 7, EndedAgo: time.Minute}, time.Second, false, false},
		"a later holder's end":                  {calls.Sighting{EndedID: "later", EndedToken: 8}, time.Second, false, true},
		"an earlier holder's end":               {calls.Sighting{EndedID: "earlier", EndedToken: 6}, 4 * time.Second, false, false},
		"a give-back":                           {calls.Sighting{ID: "waiter", Released: true}, 4 * time.Second, false, false},
		"a grant while it settles":              {calls.Sighting{Token: 9, ID: "passer", Released: true}, time.Second, false, false},
		"a grant afterwards":                    {calls.Sighting{Token: 1, ID: "passer"}, 4 * time.Second, false, true},
	} {
		for newServer, want := range map[bool]bool{false: c.same, true: c.onNew} {
			k := inLine(t)
			settledAt := k.now.Add(3 * time.Second)
			hear := func(s calls.Sighting) {
				n := k.onNewServer(s, settledAt)
				n.NewServer = newServer
				k.w.Hear(&n, k.now)
			}
			hear(nothing)
			k.pass(c.after)
			hear(c.found)
			if k.pass(4 * time.Second); k.w.state == waitingOut {
				hear(c.found)
			}
			if ended := k.w.state != waitingOut; ended != want {
				t.Errorf("%s, on a new server %v: it ended the wait: %v", name, newServer, ended)
			}
		}
	}
}

func TestL5PlaceThatGoesEarlyShowsARollback(t *testing.T) {
	k := inLine(t)
	k.pass(time.Second)
	k.expect(k.sights(calls.AnswerAbsent, calls.Sighting{Token: 9, Birth: 1, ID: "passer", Released: true}), waitingOut, Step{})
}

func TestL13NothingIsAcceptedWhileTheServerSettles(t *testing.T) {
	k := newWalk(t, false)
	settledAt := k.now.Add(2500 * time.Millisecond)
	settling := func(kind calls.AnswerKind) Input {
		n := k.says(kind)
		n.Answer.SettledAt = settledAt
		return n
	}
	k.expect(settling(calls.AnswerUnfinished), joining, Step{})
	k.asksIn(2500 * time.Millisecond)
	k.expect(settling(calls.AnswerGranted), joining, Step{})
	k.now = settledAt
	k.expect(settling(calls.AnswerGranted), joining, Step{Won: Win{Granted: calls.Granted{Token: 8}, Sent: k.now}})

	k = inLine(t)
	unverified := offers(0)
	unverified.Unverified = true
	k.expect(unverified, waiting, Step{Send: SendCollect})
}

func TestOvertakenAnswerIsNoSignOfALoss(t *testing.T) {
	k := inLine(t)
	slow := k.sights(calls.AnswerWaiting, holder)
	k.pass(time.Second)
	k.expect(k.sights(calls.AnswerWaiting, calls.Sighting{Token: 8, Birth: 1, ID: "next"}), waiting, Step{})
	if k.expect(slow, waiting, Step{}); k.w.seen.ID != "next" {
		t.Fatalf("it went back to %+v", k.w.seen)
	}
}

func TestWaitLimitAllowsForTheFirstAnswer(t *testing.T) {
	k := newWalk(t, true)
	k.w.WaitLimit = time.Millisecond
	before := k.w.GiveUpAt().Sub(k.now)
	k.expect(k.sights(calls.AnswerWaiting, holder), waiting, Step{})
	if after := k.w.GiveUpAt().Sub(k.now); before != FirstAnswerGrace || after != time.Millisecond {
		t.Fatalf("the limit is %v, and then %v", before, after)
	}
}

func TestL5OverlappingAnswersNeverHideAHolder(t *testing.T) {
	newer := holder
	newer.Token++
	for _, newerFirst := range []bool{true, false} {
		k := inLine(t)
		k.pass(time.Second)
		answers := []Input{k.sights(calls.AnswerWaiting, newer)}
		k.pass(time.Second)
		answers = append(answers, k.sights(calls.AnswerWaiting, holder)) // from a replica that was promoted
		k.pass(time.Second)
		if !newerFirst {
			answers[0], answers[1] = answers[1], answers[0]
		}
		k.expect(answers[0], waiting, Step{})
		k.expect(answers[1], waiting, Step{})
		if k.w.seen.Token != newer.Token {
			t.Errorf("it remembers token %d", k.w.seen.Token)
		}
	}
}
