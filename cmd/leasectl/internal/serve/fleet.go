package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/metrics"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

// maxFleets bounds the fleets that are kept between calls, for those to share round trips.
const maxFleets = 1000

func (s *server) add(c *call, in *input) error {
	return s.withFleet(c, in.Fleet, func(ctx context.Context, f *fleet.Fleet) (err error) {
		c.parked, err = f.Offer(ctx, in.After.duration(), in.Names...)
		return err
	})
}

func (s *server) cancel(c *call, in *input) error {
	if len(in.Names) != 1 {
		return invalid("cancel takes one name, not %d", len(in.Names))
	}
	return s.withFleet(c, in.Fleet, func(ctx context.Context, f *fleet.Fleet) error {
		return f.Cancel(ctx, in.Names[0], in.Reason)
	})
}

// withFleet makes a call that goes on after the input has ended.
func (s *server) withFleet(c *call, name string, use func(context.Context, *fleet.Fleet) error) (err error) {
	s.mu.Lock()
	f := s.fleets[name]
	if f == nil {
		if len(s.fleets) == maxFleets {
			clear(s.fleets)
		}
		if f, err = fleet.New(s.Redis, s.Leases, name, s.Fleet); err == nil {
			s.fleets[name] = f
		}
	}
	s.mu.Unlock()
	if err != nil {
		return err
	}
	ctx, cancel := s.Bounded(context.WithoutCancel(c.ctx))
	defer cancel()
	if err = use(ctx, f); err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w: %w", redislease.ErrUnavailable, err)
	}
	return err
}

// work is a fleet's Run, with the parent as the handler.
func (s *server) work(c *call, in *input) error {
	f, err := s.newWorker(in)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(context.WithoutCancel(c.ctx))
	defer stop(nil)
	context.AfterFunc(c.ctx, func() {
		// A run that the parent finished first must not count as interrupted.
		awaitAll(s.callsThat(func(run *call) bool { return run.worker == c.id && run.finished }), time.Second)
		stop(errFinished)
	})
	return f.Run(ctx, func(ctx context.Context, lease *redislease.Lease) error { return s.run(ctx, c, in, lease) })
}

func (s *server) newWorker(in *input) (*fleet.Fleet, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts, known := s.counts[in.Fleet]
	if !known {
		counts = metrics.NewFleetCollector(in.Fleet)
	}
	o := s.Fleet
	o.Concurrency = cmp.Or(in.Concurrency, o.Concurrency)
	o.MaxAttempts = cmp.Or(in.MaxAttempts, o.MaxAttempts)
	o.Grace = cmp.Or(in.Grace.duration(), o.Grace)
	o.LeaseOptions, o.OnEvent = in.leaseOptions(), counts.OnEvent
	f, err := fleet.New(s.Redis, s.Leases, in.Fleet, o)
	if err != nil || known {
		return f, err
	}
	s.counts[in.Fleet] = counts
	return f, errors.Join(s.Metrics.Register(counts), s.Metrics.Register(metrics.NewFleetObserver(f)))
}

// run is the fleet's handler.
func (s *server) run(ctx context.Context, worker *call, terms *input, lease *redislease.Lease) error {
	if !utf8.ValidString(lease.Name()) {
		return fmt.Errorf("%w: it is not UTF-8, which JSON cannot carry", fleet.ErrNoRetry)
	}
	s.mu.Lock()
	s.lastRun--
	c := &call{id: s.lastRun, worker: worker.id}
	s.open(worker.ctx, c)
	s.mu.Unlock()
	// The fleet releases once it has recorded the run's end.
	defer func() { context.AfterFunc(lease.Context(), func() { s.conclude(c, nil) }) }()

	h := &holding{server: s, call: c, terms: terms, life: lease.Context(), leases: []*redislease.Lease{lease}}
	switch err := h.offer(ctx); {
	case errors.Is(err, errFinished), err != nil && ctx.Err() != nil && !errors.Is(err, fencedstore.ErrFenced):
		<-ctx.Done()
		return ctx.Err()
	case err != nil:
		return fmt.Errorf("%w: %w", fleet.ErrWorkerFault, err)
	}
	word := h.await(ctx)
	if word.Outcome == outcomeInterrupted && ctx.Err() != nil {
		return ctx.Err() // as it was told to, which is no fault of this worker's
	}
	return h.result(word)
}
