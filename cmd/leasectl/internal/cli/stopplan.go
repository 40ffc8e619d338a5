package cli

import (
	"cmp"
	"errors"
	"time"

	"github.com/fencepost/fencepost/cmd/leasectl/internal/supervise"
	"github.com/fencepost/fencepost/redislease"
)

// takenGrace is all that a command gets when its name may already be another's.
const takenGrace = 100 * time.Millisecond

// A stopPlan works out when a command must be stopped so that it is dead before
// its name can be granted again: that is, by its deadline plus the takeover delay.
type stopPlan struct {
	slack time.Duration // what is left of a healthy lease when it is renewed
	delay time.Duration
	grace time.Duration
}

// schedule takes the lease's last deadline, and its error if it has ended.
func (p stopPlan) schedule(now, deadline time.Time, ended error) supervise.Schedule {
	// The margin is for signals to act, and for the clocks to drift during the delay.
	margin := min(p.slack/8, time.Second) + p.delay/100
	latest := deadline.Add(p.delay - margin)

	// With little or no delay, the time to stop in has to come out of the lease itself.
	term := earlier(deadline, latest.Add(-min(p.grace, p.slack/4)))
	grace := p.grace
	if ended != nil {
		term = earlier(term, now)
		// If the record vanished, or Redis's clock ran ahead of ours, the deadline means nothing.
		var lost *redislease.LostError
		if errors.As(ended, &lost) && (lost.Reason == redislease.ReasonTaken || lost.Reason == redislease.ReasonExpired && now.Before(deadline)) {
			grace = min(grace, takenGrace)
		}
	}
	return supervise.Schedule{Term: term, Kill: earlier(latest, term.Add(grace))}
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func slack(o redislease.Options) time.Duration { return o.TTL - cmp.Or(o.RenewEvery, o.TTL/3) }

// scaleToTTL does to the options what WithTTL does to one lease. Zero changes nothing.
func scaleToTTL(o *redislease.Options, ttl time.Duration) {
	if ttl == 0 {
		return
	}
	scale := float64(ttl) / float64(o.TTL)
	o.TTL = ttl
	o.RenewEvery = time.Duration(float64(o.RenewEvery) * scale)
	o.WarnBefore = time.Duration(float64(o.WarnBefore) * scale)
}
