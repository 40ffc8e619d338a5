package metrics_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/metrics"
	"github.com/fencepost/fencepost/redislease"
)

func TestEachMemberOfACohortCountsAsALease(t *testing.T) {
	const members = 4
	rdb, m := servertest.Client(t, servertest.Mini(t)), metrics.NewCollector()
	other := leaseClient(t, rdb, redislease.Options{})
	cohort := leaseClient(t, rdb, redislease.Options{Cohort: time.Second, OnEvent: m.OnLeaseEvent})
	holder := acquire(t, other, "n")
	granted := make(chan *redislease.Lease, members)
	var waiters sync.WaitGroup
	t.Cleanup(waiters.Wait)
	for range members {
		waiters.Go(func() {
			if lease, err := cohort.Acquire(t.Context(), "n"); err == nil {
				granted <- lease
			}
		})
	}
	awaitStatus(t, other, "n", func(s redislease.Status) bool { return s.Waiters == members })
	time.Sleep(100 * time.Millisecond) // for the last answer to arrive

	release := func(ctx context.Context, series string, want int) map[string]float64 {
		if err := holder.Release(ctx); err != nil {
			t.Fatal(err)
		}
		servertest.Eventually(t, series, func() bool { return scrape(t, m)["fencepost_"+series] == float64(want) })
		return scrape(t, m)
	}
	inMemory := 0
	for i := range members {
		expect(t, release(t.Context(), "lease_wait_seconds_count", i+1), series{"leases_held": 1, "lease_hold_seconds_count": float64(i)})
		last := holder.Token()
		if holder = servertest.Receive(t, "a member's lease", granted); holder.Token() == last+1 {
			inMemory++
		}
	}
	expect(t, release(t.Context(), "lease_hold_seconds_count", members), series{"leases_held": 0, "lease_takeovers_total": 0})
	if inMemory == 0 {
		t.Error("no member had a reserved token")
	}
}
