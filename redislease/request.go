package redislease

import (
	"time"

	"github.com/fencepost/fencepost/internal/joint"
	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/redislease/internal/calls"
)

// request is what one call asks for.
type request struct {
	calls.Kind
	calls.Wish
	name                       string
	ttl, waitLimit, stallLimit time.Duration
	job                        *joint.Job // or nil
	turnAsked                  bool       // by WithCohort
	manual, reentry            bool
	inGroup                    bool    // its caller gets the lease only with the rest
	resumes                    *export // or nil
}

// apply checks the request, with its options, and returns its terms. Only a call
// that releases for its caller may re-enter.
func (r *request) apply(c *Client, opts []Option, mayReenter bool) (*calls.Terms, error) {
	if err := checkName(r.name); err != nil {
		return nil, err
	}
	r.ttl, r.Turn, r.stallLimit = c.opts.TTL, c.opts.Cohort, c.opts.StallLimit
	if r.Waits {
		r.waitLimit = c.opts.WaitLimit
	}
	for _, opt := range opts {
		if opt == nil {
			return nil, invalid("an option is nil")
		}
		if err := opt(r); err != nil {
			return nil, err
		}
	}
	asked := r.turnAsked && r.Turn > 0
	if r.Limit() > 1 || r.MinHold != 0 || r.MinToken != 0 {
		r.Turn = 0
	}
	switch {
	case asked && r.Turn == 0:
		return nil, invalid("a cohort is for exclusive leases with no minimum hold or minimum token: drop one or the other")
	case r.job != nil && r.Limit() > 1:
		return nil, r.job.IfShared
	case r.Shared && r.Permits != 0:
		return nil, invalid("a lease is either shared or a permit: drop one of the two")
	case r.MinHold != 0 && r.Limit() > 1:
		return nil, invalid("a minimum hold is for exclusive leases: drop it, or do not share the name")
	case r.reentry && !mayReenter:
		return nil, invalid("WithReentry is for Do, TryDo and DoAll, whose callers release nothing: use one of them, or FromContext")
	case r.ttl == c.opts.TTL && r.Kind == (calls.Kind{}):
		return c.terms, nil
	}
	return c.opts.terms(c.terms.Sender, r.ttl, r.Kind), nil
}

// terms scales the client's times to a lease's TTL.
func (o Options) terms(sender calls.Sender, ttl time.Duration, kind calls.Kind) *calls.Terms {
	scale := float64(ttl) / float64(o.TTL)
	delay := max(o.TakeoverDelay, 0)
	if o.TakeoverDelay == 0 {
		delay = min(ttl/3, maxDefaultDelay)
	}
	return calls.NewTerms(calls.Terms{
		Sender: sender, Kind: kind, TTL: ttl, Delay: delay,
		RenewEvery: max(time.Duration(float64(o.RenewEvery)*scale), time.Millisecond),
		WarnBefore: time.Duration(float64(o.WarnBefore) * scale),
	})
}

func checkName(name string) error {
	if err := keys.CheckName(name); err != nil {
		return invalid("%v", err)
	}
	return nil
}
