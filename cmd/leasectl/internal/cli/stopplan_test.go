package cli

import (
	"math/rand/v2"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/fencepost/fencepost/redislease"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAnyPlanKillsBeforeTheNameIsFreeAndSparesAHealthyLease(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	upTo := func(most time.Duration) time.Duration {
		return time.Duration(random.Int64N(int64(most))>>random.IntN(20)) * time.Duration(min(random.IntN(4), 1))
	}
	now := time.Now()
	for range 20000 {
		plan := stopPlan{slack: time.Millisecond + upTo(time.Hour), delay: upTo(time.Hour), grace: upTo(time.Hour)}
		deadline := now.Add(plan.slack) // a renewal is just due
		for _, ended := range []error{nil, &redislease.LostError{Reason: redislease.ReasonRevoked}, &redislease.LostError{Reason: redislease.ReasonTaken}} {
			s := plan.schedule(now, deadline, ended)
			switch {
			case !s.Kill.Before(deadline.Add(plan.delay)):
				t.Fatalf("%+v, %v: killed after the name is free", plan, ended)
			case s.Term.After(deadline), s.Term.After(s.Kill), s.Kill.Sub(s.Term) > plan.grace, plan.grace > 0 && !s.Term.Before(s.Kill):
				t.Fatalf("%+v, %v: SIGTERM at %v, SIGKILL at %v", plan, ended, s.Term.Sub(now), s.Kill.Sub(now))
			case ended == nil && s.Term.Sub(now) < plan.slack/2:
				t.Fatalf("%+v: a renewal has only %v", plan, s.Term.Sub(now))
			case ended != nil && s.Term.After(now):
				t.Fatalf("%+v, %v: not told at once", plan, ended)
			}
		}
	}
}

func TestPlansForTheDefaultTTL(t *testing.T) {
	const s = time.Second
	now := time.Now()
	lost := func(reason redislease.LossReason) error { return &redislease.LostError{Reason: reason} }
	for name, c := range map[string]struct {
		delay, left time.Duration
		ended       error
		term, kill  time.Duration
	}{
		"held":             {10 * s, 30 * s, nil, 30 * s, 38900 * time.Millisecond},
		"held, no delay":   {0, 30 * s, nil, 24 * s, 29 * s},
		"expired":          {10 * s, 0, lost(redislease.ReasonExpired), 0, 8900 * time.Millisecond},
		"revoked":          {10 * s, 20 * s, lost(redislease.ReasonRevoked), 0, 10 * s},
		"record vanished":  {10 * s, 20 * s, lost(redislease.ReasonTaken), 0, takenGrace},
		"expired in Redis": {10 * s, 20 * s, lost(redislease.ReasonExpired), 0, takenGrace},
	} {
		got := stopPlan{slack: 20 * s, delay: c.delay, grace: 10 * s}.schedule(now, now.Add(c.left), c.ended)
		if term, kill := got.Term.Sub(now), got.Kill.Sub(now); term != c.term || kill != c.kill {
			t.Errorf("%s: SIGTERM at %v and SIGKILL at %v; want %v and %v", name, term, kill, c.term, c.kill)
		}
	}
}
