package metrics_test

import (
	"context"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/metrics"
	"github.com/fencepost/fencepost/redislease"
)

// The incident, from its first sign to the last step of its runbook.
func TestAStuckHolderIsSeenAndRevoked(t *testing.T) {
	t.Parallel()
	const stuckAfter = 200 * time.Millisecond
	rdb := servertest.Client(t, servertest.Real(t))
	var log logBuffer
	o := observe(t, rdb, metrics.ObserverOptions{StuckAfter: stuckAfter, Logger: log.logger()})
	c := leaseClient(t, rdb, redislease.Options{Owner: "hung"})
	var work sync.WaitGroup
	defer work.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	work.Go(func() {
		_ = c.Do(ctx, "thread/1", func(ctx context.Context, _ *redislease.Lease) error { <-ctx.Done(); return nil })
	})
	awaitStatus(t, c, "thread/1", func(s redislease.Status) bool { return s.HeldFor > stuckAfter })
	expect(t, scrape(t, o), series{"observed_stuck_lines": 0, "observed_longest_wait_seconds": 0})

	served := make(chan error, 5)
	for range cap(served) {
		work.Go(func() { served <- c.Do(ctx, "thread/1", func(context.Context, *redislease.Lease) error { return nil }) })
	}
	var token int64
	awaitStatus(t, c, "thread/1", func(s redislease.Status) bool {
		token = s.Token
		return s.Waiters == cap(served) && s.WaitedFor > stuckAfter
	})
	expect(t, scrape(t, o), series{"observed_stuck_lines": 1, "observed_waiters": 5, seenOverdue: 0})
	log.await(t, `msg="line is not moving" name=thread/1 owner=hung token=`+strconv.FormatInt(token, 10))
	for _, name := range []string{"observed_longest_hold_seconds", "observed_longest_wait_seconds"} {
		if got := scrape(t, o)["fencepost_"+name]; got < stuckAfter.Seconds()/2 {
			t.Errorf("%s is %v", name, got)
		}
	}
	ofLeaders := observe(t, rdb, metrics.ObserverOptions{StuckAfter: stuckAfter, LongHeld: regexp.MustCompile("^thread/")})
	expect(t, scrape(t, ofLeaders), series{"observed_stuck_lines": 0, "observed_longest_hold_seconds": 0, "observed_waiters": 5})

	if err := c.Revoke(ctx, "thread/1", token); err != nil {
		t.Fatal(err)
	}
	for range cap(served) {
		if err := servertest.Receive(t, "a waiter's turn", served); err != nil {
			t.Error(err)
		}
	}
	expect(t, scrape(t, o), series{"observed_stuck_lines": 0, "observed_waiters": 0})
}

func TestAnIdleObserverCostsAFewCommands(t *testing.T) {
	t.Parallel()
	s := servertest.Real(t)
	admin, o := servertest.Client(t, s), observe(t, servertest.Client(t, s), metrics.ObserverOptions{})
	commands := func() int {
		n, err := strconv.Atoi(admin.InfoMap(t.Context(), "stats").Item("Stats", "total_commands_processed"))
		if err != nil {
			t.Fatal(err)
		}
		return n
	}
	scrape(t, o) // which probes for a sharding proxy
	before := commands()
	for range 10 {
		expect(t, scrape(t, o), series{"observer_up": 1})
	}
	if n := commands() - before; n > 30 {
		t.Errorf("ten scrapes took %d commands", n)
	}
}
