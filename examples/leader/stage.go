package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/redislease"
)

// stage runs the candidates, and records what each of them does and sees.
type stage struct {
	out   io.Writer
	name  string
	start time.Time
	wg    sync.WaitGroup

	mu      sync.Mutex
	terms   []term
	leading []*candidate          // those inside lead: never more than one
	sees    map[*candidate]string // the leader that each running candidate knows
	faults  []error
	changed chan struct{} // holds a signal after any change of the above
}

type term struct {
	address string
	token   int64
}

type candidate struct {
	address string
	rdb     redis.UniversalClient
	stop    context.CancelFunc
}

// enter starts a candidate, which runs until ctx ends or it is stopped.
func (s *stage) enter(ctx context.Context, address string, rdb redis.UniversalClient, opts redislease.Options) error {
	opts.Owner, opts.Logger = address, slog.New(slog.DiscardHandler)
	leases, err := redislease.New(rdb, opts)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	c := &candidate{address: address, rdb: rdb, stop: stop}
	s.update(func() { s.sees[c] = "" })

	left := func(err error) {
		s.update(func() {
			// A candidate that was dismissed is expected to fail.
			if _, running := s.sees[c]; running && ctx.Err() == nil {
				s.faults = append(s.faults, fmt.Errorf("%s left the election: %w", address, err))
			}
		})
	}
	s.wg.Go(func() {
		defer leases.Close()
		var follower sync.WaitGroup
		follower.Go(func() { left(follow(ctx, leases, s.name, func(leader string) { s.see(c, leader) })) })
		left(campaign(ctx, leases, s.name, address, func(ctx context.Context, lease *redislease.Lease) error {
			s.lead(ctx, c, lease)
			return nil
		}))
		stop()
		follower.Wait()
	})
	return nil
}

// lead is where a real leader would do its work.
func (s *stage) lead(ctx context.Context, c *candidate, lease *redislease.Lease) {
	s.update(func() {
		s.print("%s leads, with token %d", c.address, lease.Token())
		if len(s.leading) > 0 {
			s.faults = append(s.faults, fmt.Errorf("%s leads while %s still does", c.address, s.leading[0].address))
		}
		if n := len(s.terms); n > 0 && lease.Token() <= s.terms[n-1].token {
			s.faults = append(s.faults, fmt.Errorf("token %d follows token %d", lease.Token(), s.terms[n-1].token))
		}
		s.terms, s.leading = append(s.terms, term{c.address, lease.Token()}), append(s.leading, c)
	})
	<-ctx.Done()
	s.update(func() {
		s.leading = slices.DeleteFunc(s.leading, func(l *candidate) bool { return l == c })
		if lost, ok := errors.AsType[*redislease.LostError](lease.Err()); ok {
			s.print("%s stops leading: its lease is lost (%v)", c.address, lost.Reason)
		} else {
			s.print("%s stops leading, and releases", c.address)
		}
	})
}

func (s *stage) see(c *candidate, leader string) {
	s.update(func() {
		if known, running := s.sees[c]; running && known != leader {
			s.sees[c] = leader
			if leader != "" && leader != c.address {
				s.print("%s follows %s", c.address, leader)
			}
		}
	})
}

// agreed waits until there is a leader whom every running candidate knows.
func (s *stage) agreed(ctx context.Context) (*candidate, error) {
	for {
		if leader, err := s.consensus(); leader != nil || err != nil {
			return leader, err
		}
		select {
		case <-s.changed:
		case <-ctx.Done():
			return nil, fmt.Errorf("the candidates did not agree on a leader: %w", ctx.Err())
		}
	}
}

func (s *stage) consensus() (*candidate, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.faults) > 0 || len(s.leading) == 0 {
		return nil, errors.Join(s.faults...)
	}
	leader := s.leading[0]
	if _, running := s.sees[leader]; !running {
		return nil, nil
	}
	for _, known := range s.sees {
		if known != leader.address {
			return nil, nil
		}
	}
	return leader, nil
}

// dismiss announces what is about to happen to c, and stops asking its opinion.
func (s *stage) dismiss(c *candidate, fate string) {
	s.update(func() {
		delete(s.sees, c)
		s.print("-- %s %s", c.address, fate)
	})
}

func (s *stage) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

func (s *stage) print(format string, args ...any) {
	fmt.Fprintf(s.out, "%5.2fs  %s\n", time.Since(s.start).Seconds(), fmt.Sprintf(format, args...))
}
