//go:build unix

package metrics_test

import (
	"testing"
	"time"

	"github.com/fencepost/fencepost/internal/testbed/child"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/metrics"
	"github.com/fencepost/fencepost/redislease"
)

func TestObserverReportsAFrozenHolderBeforeItsLeaseExpires(t *testing.T) {
	t.Parallel()
	eachAtOnce(t, func(t *testing.T, s *servers.Server) {
		rdb := servertest.Client(t, s)
		var log logBuffer
		o := observe(t, rdb, metrics.ObserverOptions{Logger: log.logger(), MinInterval: 50 * time.Millisecond})
		holder := servertest.Child(t, child.Self(holderVariable+"="+s.Addr()))
		expect(t, await(t, o, seenHeld), series{seenOverdue: 0})

		if err := holder.Freeze(); err != nil {
			t.Fatal(err)
		}
		got := await(t, o, seenOverdue)
		status, err := leaseClient(t, rdb, redislease.Options{}).Inspect(t.Context(), "thread/42")
		if err != nil || status.State != redislease.Held {
			t.Fatalf("after the report the lease is %v (%v), want it still held", status.State, err)
		}
		expect(t, got, series{seenOverdue: 1, seenHeld: 1, seenCooling: 0})
		if left := got["fencepost_"+seenLeastLeft]; left <= 0 || left >= holderTTL.Seconds()/3 {
			t.Errorf("%v s are left of %v", left, holderTTL)
		}
		log.await(t, `msg="holder has stopped renewing" name=thread/42 owner=sleeper`)

		expect(t, await(t, o, seenCooling), series{seenOverdue: 0, seenHeld: 0, seenLeastLeft: absent})
	})
}
