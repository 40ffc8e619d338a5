package metrics

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/fencepost/fencepost/redislease"
)

func TestDroppedEndsDoNotPileUpWhenNobodyScrapes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var h heldSet
		for token := range int64(10 * minSweep) {
			h.record(redislease.Event{Kind: redislease.Granted, Token: token, Deadline: time.Now().Add(30 * time.Second)})
			time.Sleep(time.Second)
		}
		if len(h.leases) > minSweep {
			t.Errorf("%d leases are kept, and 30 are live", len(h.leases))
		}
	})
}
