package suite

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/fencepost/fencepost/faults/internal/check"
	"github.com/fencepost/fencepost/faults/internal/rig"
	"github.com/fencepost/fencepost/faults/internal/worker"
)

// heapSlack covers what does not grow with the names: go-redis's connections
// and the runtime's records of goroutines. For a million names it is half a byte each.
const heapSlack = 512 << 10

// runChurn has one client take and release count names, and checks that nothing
// is left of them, in Redis or in the client.
func runChurn(t *trial, count int) error {
	return t.stage(rig.Layout{}, check.Rules{}, func(servers *rig.Rig, crew *rig.Crew) error {
		spec := worker.Spec{Role: worker.Churn, Servers: servers.Servers(), Count: count}
		// By default go-redis keeps 256 KiB for each pooled connection, which would hide a leak.
		spec.Servers.Buffer = 4 << 10
		w, err := crew.Start(spec)
		if err != nil {
			return err
		}
		if err := crew.AwaitFor(t.ctx, 15*time.Minute, "the worker's report", func() bool { return len(w.Log.Ops) > 0 }); err != nil {
			return err
		}
		var r worker.ChurnReport
		if err := json.Unmarshal([]byte(w.Log.Ops[0].In.Data), &r); err != nil {
			return err
		}
		t.summary = fmt.Sprintf("%d names; %d keys at the last release and %d after %v; heap %d KiB before and %d KiB after; goroutines %d before and %d after",
			count, r.Peak, r.Left, r.Waited.Round(time.Second), r.Before.Heap>>10, r.After.Heap>>10, r.Before.Goroutines, r.After.Goroutines)
		if r.Left > 0 || r.After.Heap > r.Before.Heap+heapSlack || r.After.Goroutines > r.Before.Goroutines {
			return errors.New("something was left behind: " + t.summary)
		}
		return nil
	})
}
