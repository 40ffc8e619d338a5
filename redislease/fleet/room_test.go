package fleet

import (
	"fmt"
	"slices"
	"testing"
)

// The runs are nil, so a claim that looked at any of them would panic.
func TestClaimVisitsNoRunningName(t *testing.T) {
	w := &worker{Fleet: &Fleet{opts: Options{Concurrency: 1010}}, busy: 1000, runs: map[string]*run{}, leaseless: map[string]bool{"7": true}}
	for i := range w.busy {
		w.runs[fmt.Sprint(i)] = nil
	}
	if c := w.newRequest(); c.room != 10 || !slices.Equal(c.skip, []string{"7"}) {
		t.Errorf("got %+v", c)
	}
}
