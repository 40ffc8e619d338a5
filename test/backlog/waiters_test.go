package backlog_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

// line is many waiters of one client that take turns on a name, while the same
// client takes and releases another.
type line struct {
	link
	waiters int
	window  time.Duration
}

type lineCounts struct {
	grants, otherGrants, failures, roundTrips int64
	beats                                     int64 // of the metronome; 0 on loopback
	slowestOther                              time.Duration
}

func (l line) run(tb testing.TB) (c lineCounts) {
	r := newRig(tb, l.link)
	client := r.leases(redislease.Options{})
	first, err := client.Acquire(tb.Context(), "hot")
	r.must(err)

	var grants, otherGrants, failures atomic.Int64
	turn := func(ctx context.Context, name string, granted *atomic.Int64) {
		lease, err := client.Acquire(ctx, name)
		if err == nil {
			granted.Add(1)
			err = lease.Release(ctx)
		}
		if err != nil && ctx.Err() == nil {
			failures.Add(1)
		}
	}
	r.background(l.waiters, func(ctx context.Context, _ int) {
		for ctx.Err() == nil {
			turn(ctx, "hot", &grants)
		}
	})
	servertest.Eventually(tb, "everyone is in line", func() bool {
		status, err := client.Inspect(tb.Context(), "hot")
		return err == nil && status.Waiters >= l.waiters
	})

	beats := func() int64 { return 0 }
	if l.latency > 0 {
		beats = since(r.metronome())
	}
	trips, end := since(&r.roundTrips), time.After(l.window)
	stopOther := r.background(1, func(ctx context.Context, _ int) {
		for pause.For(ctx, 10*time.Millisecond) {
			start := time.Now()
			turn(ctx, "other", &otherGrants)
			c.slowestOther = max(c.slowestOther, time.Since(start))
		}
	})
	r.must(first.Release(tb.Context()))
	<-end
	c.grants, c.otherGrants, c.failures = grants.Load(), otherGrants.Load(), failures.Load()
	c.beats, c.roundTrips = beats(), trips()
	stopOther()
	return c
}

func TestALongLineMovesAndHoldsNobodyElseUp(t *testing.T) {
	// At best there is a grant in every beat, and one of the other name in every second beat.
	c := line{link: link{latency: 100 * time.Millisecond}, waiters: 4000, window: 3 * time.Second}.run(t)
	if c.failures > 0 || c.grants <= c.beats/2 || c.otherGrants <= c.beats/6 {
		t.Errorf("%+v; want no failure, and a good part of the grants that the link allows", c)
	}
}

// outage is a TryAcquire while Redis is frozen and many Acquire calls are pending.
type outage struct {
	link
	pending int
}

type outageCounts struct {
	err      error
	timeouts int64 // of the metronome, until the answer
	took     time.Duration
}

func (o outage) run(tb testing.TB) (c outageCounts) {
	r := newRig(tb, o.link)
	client := r.leases(redislease.Options{})
	r.acquire(client, 1)
	beats := r.metronome()
	r.must(r.server.Freeze())
	defer func() { r.must(r.server.Thaw()) }()

	var started atomic.Int64
	r.background(o.pending, func(ctx context.Context, i int) {
		started.Add(1)
		_, _ = client.Acquire(ctx, nameOf(1+i)) // it waits until the end
	})
	frozen := since(beats)
	servertest.Eventually(tb, "every Acquire has begun, and a PING has timed out", func() bool {
		return started.Load() == int64(o.pending) && frozen() > 0
	})

	ctx, cancel := context.WithTimeout(tb.Context(), servertest.Patience)
	defer cancel()
	timeouts, start := since(beats), time.Now()
	_, c.err = client.TryAcquire(ctx, "other")
	c.timeouts, c.took = timeouts(), time.Since(start)
	if ctx.Err() != nil {
		c.err = errors.New("no answer")
	}
	return c
}

func TestTryAcquireAnswersInAnOutageWhateverIsPending(t *testing.T) {
	t.Parallel()
	c := outage{link: link{timeout: 500 * time.Millisecond}, pending: 5000}.run(t)
	if !errors.Is(c.err, redislease.ErrUnavailable) || c.timeouts > 6 {
		t.Errorf("%v after %d timeouts; want ErrUnavailable after a few", c.err, c.timeouts)
	}
}
