package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fencepost/fencepost/cmd/leasectl/internal/database"
	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/joint"
	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

// answerWithin is how long a grant waits for the parent, before it goes to the next in line.
const answerWithin = 2 * time.Second

var (
	errSilent    = errors.New("the parent does not answer")
	renewalRetry = pause.Backoff{First: 10 * time.Millisecond, Max: time.Second}
)

// hold is Do or DoAll, with the parent as the function.
func (s *server) hold(c *call, in *input) error {
	asked := time.Now()
	for {
		options := in.leaseOptions()
		if in.Wait != nil {
			limit := in.Wait.duration()
			options = append(options, redislease.WithWaitLimit(max(limit-time.Since(asked), min(limit, 0))))
		}
		err := s.do(c, in, options)
		if !errors.Is(err, errSilent) {
			return err
		}
		if !s.parent.answers(c.ctx) {
			return errFinished
		}
	}
}

func (s *server) do(c *call, in *input, options []redislease.Option) error {
	var said error // which the parent need not hear back
	use := func(ctx, life context.Context, leases ...*redislease.Lease) error {
		h := &holding{server: s, call: c, terms: in, life: life, leases: leases}
		if err := h.offer(ctx); err != nil {
			h.decline()
			return err
		}
		word := h.await(context.WithoutCancel(ctx))
		if word.Outcome == outcomeUnused {
			h.decline()
		}
		said = h.result(word)
		return said
	}
	var err error
	if len(in.Names) == 1 {
		err = s.Leases.Do(c.ctx, in.Names[0], func(ctx context.Context, lease *redislease.Lease) error {
			return use(ctx, lease.Context(), lease)
		}, options...)
	} else {
		err = s.Leases.DoAll(c.ctx, in.Names, func(ctx context.Context, group *redislease.Group) error {
			var leases []*redislease.Lease
			for _, name := range slices.Compact(slices.Sorted(slices.Values(in.Names))) {
				leases = append(leases, group.Lease(name))
			}
			return use(ctx, group.Context(), leases...)
		}, options...)
	}
	if said != nil && !errors.Is(err, redislease.ErrLost) {
		return nil
	}
	return err
}

// A holding is the leases of one call, from their grant to the parent's word.
type holding struct {
	*server
	call   *call
	terms  *input
	life   context.Context // ends when any of the leases does
	leases []*redislease.Lease

	renewal  *time.Timer // guarded by mu
	failures int         // of renewals, in a row
}

// offer starts the renewals, raises the fences, and tells the parent. After an
// error, the parent has not heard of the grant.
func (h *holding) offer(ctx context.Context) error {
	h.renewIn(h.renewEvery())
	context.AfterFunc(h.life, h.stopRenewing)
	err := h.raiseFences(ctx)
	if err == nil {
		answering, cancel := context.WithTimeout(ctx, answerWithin)
		defer cancel()
		if !h.parent.answers(answering) {
			err = errSilent
		}
	}

	out := output{Event: "granted", ID: h.call.id, Worker: h.call.worker}
	for _, l := range h.leases {
		out.Leases = append(out.Leases, grant{Name: l.Name(), Token: l.Token(), Slot: l.Slot(), Limit: l.Limit(), Fenced: h.Database.Fences(l)})
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if err = cmp.Or(context.Cause(h.call.ctx), err, h.lost()); err != nil {
		return err
	}
	h.call.progress = func(resetAttempts bool) {
		if h.showProgress(); resetAttempts {
			fleet.Progressed(ctx)
		}
	}
	out.Until = h.parent.onItsClock(h.deadline())
	h.parent.send(out)
	return nil
}

func (h *holding) raiseFences(ctx context.Context) error {
	if !h.Database.Fences(h.leases[0]) {
		return nil
	}
	limit := h.Lease.StallLimit
	if h.terms.StallLimit != nil {
		limit = h.terms.StallLimit.duration()
	}
	if limit > 0 {
		// Waiting for the last holder's transaction is no stall of the parent's.
		waiting, raised := context.WithCancel(ctx)
		defer raised()
		go func() {
			for pause.For(waiting, max(limit/4, time.Millisecond)) {
				h.showProgress()
			}
		}()
		defer h.showProgress()
	}
	select {
	case h.raising <- struct{}{}:
		defer func() { <-h.raising }()
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(database.RaiseWithin):
		return fmt.Errorf("%w: other fences are still being raised in %s", fencedstore.ErrUnavailable, h.Database.Address)
	}
	return h.each(func(l *redislease.Lease) error { return h.Database.RaiseFence(ctx, l) })
}

// await returns the parent's word, however long that takes. Meanwhile it tells
// of a loss, and of the end of stop.
func (h *holding) await(stop context.Context) *input {
	for lost, stopped := h.life.Done(), stop.Done(); ; {
		select {
		case word := <-h.call.word:
			return word
		case <-lost:
			lost = nil
			h.parent.send(output{Event: "lost", ID: h.call.id, Error: faultOf(h.lost())})
		case <-stopped:
			if stopped = nil; h.lost() == nil {
				h.parent.send(output{Event: "stop", ID: h.call.id, Error: faultOf(context.Cause(stop))})
			}
		}
	}
}

// result is what a Go function would have returned in the parent's place.
func (h *holding) result(word *input) error {
	reason := errors.New(cmp.Or(word.Reason, string(word.Outcome)))
	switch word.Outcome {
	case outcomeOK:
		if word.Committed && h.Database.Fences(h.leases[0]) {
			for _, l := range h.leases {
				joint.Vouch(l.Context(), l.Name(), l.Token())
			}
		}
		return nil
	case outcomeRefused:
		for _, l := range h.leases {
			l.Lose(reason)
		}
	case outcomeInterrupted, outcomeUnused:
		return fmt.Errorf("%w: %w", fleet.ErrWorkerFault, reason)
	case outcomeSleep:
		return fleet.After(word.After.duration())
	case outcomePark:
		return fmt.Errorf("%w: %w", fleet.ErrNoRetry, reason)
	case outcomeFailed:
	}
	return reason
}

// renewIn sets the timer, so that a lease that is just held costs one goroutine.
func (h *holding) renewIn(wait time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.life.Err() == nil {
		h.renewal = time.AfterFunc(min(wait, time.Until(h.deadline())/2), h.renew)
	}
}

func (h *holding) stopRenewing() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.renewal != nil {
		h.renewal.Stop()
	}
}

func (h *holding) renewEvery() time.Duration {
	every := cmp.Or(h.Lease.RenewEvery, h.Lease.TTL/3)
	if h.terms.TTL == nil {
		return every
	}
	return time.Duration(float64(every) * float64(h.terms.TTL.duration()) / float64(h.Lease.TTL))
}

// renew waits for the parent to answer first.
func (h *holding) renew() {
	if !h.parent.answers(h.life) {
		return
	}
	began := time.Now()
	if h.each(func(l *redislease.Lease) error { return l.Renew(h.life) }) != nil {
		h.failures++
		h.renewIn(renewalRetry.After(h.failures))
		return
	}
	h.failures = 0
	h.mu.Lock()
	if h.call.inUse() {
		h.parent.send(output{Event: "renewed", ID: h.call.id, Until: h.parent.onItsClock(h.deadline())})
	}
	h.mu.Unlock()
	h.renewIn(h.renewEvery() - time.Since(began))
}

// decline gives back leases under which nothing was done, with their minimum hold.
func (h *holding) decline() {
	_ = h.each(func(l *redislease.Lease) error { return l.Decline(h.life) }) // what fails goes on in the background
}

func (h *holding) showProgress() {
	for _, l := range h.leases {
		l.Progress()
	}
}

func (h *holding) lost() error {
	_ = h.life.Err() // reads the clock
	return context.Cause(h.life)
}

func (h *holding) deadline() time.Time {
	return slices.MinFunc(h.leases, func(a, b *redislease.Lease) int { return a.Deadline().Compare(b.Deadline()) }).Deadline()
}

// each calls do for all the leases at once, so that they share round trips, and returns the first error.
// Even one gets a goroutine, or the stack that a SQL driver needs would last as long as the lease.
func (h *holding) each(do func(*redislease.Lease) error) error {
	errs := make([]error, len(h.leases))
	pause.Together(len(h.leases), func(i int) { errs[i] = do(h.leases[i]) })
	return cmp.Or(errs...)
}
