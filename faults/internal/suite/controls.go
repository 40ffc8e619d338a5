package suite

import (
	"errors"
	"fmt"
	"slices"

	"github.com/fencepost/fencepost/faults/internal/check"
	"github.com/fencepost/fencepost/faults/internal/worker"
)

// control is a round with flawed workers. It passes only if the checker objects.
type control struct {
	defect worker.Defect
	fault  string
	breaks check.Promises // the objection must be to one of these
}

var controls = []control{
	{worker.NoTokenCheck, "stop-holder", check.S1},
	{worker.NoTrigger, "protected-stop-holder", check.S1},
	{worker.CounterTokens, "flush", check.L2},
	{worker.NoOwnerCheck, "stop-holder", check.Exclusion},
	{worker.MixedShards, "sharding-proxy", check.Exclusion | check.Fencing},
	{worker.NoSettling, "restart-empty", check.Exclusion},
	{worker.NoLimit, "kinds-kill-holder", check.L1},
	{worker.NoBlock, "update-kill-holder", check.L2},
	{worker.NoVerdict, "update-stop-holder", check.L1},
}

// controlRounds is how many rounds a control may take. A flaw shows only when
// the timing lets it do harm, which is in most rounds but not all.
const controlRounds = 10

func (c control) run(t *trial) error {
	f := catalog[slices.IndexFunc(catalog, func(f fault) bool { return f.name == c.fault })]
	for n := 1; n <= controlRounds; n++ {
		err := f.play(t, 2, c.defect)
		if v, ok := c.objection(err); ok {
			t.summary = fmt.Sprintf("caught in round %d of %s: %v", n, c.fault, v)
			return nil
		}
		// Only a verdict counts: a flawed worker that crashes or hangs shows nothing.
		if _, objected := errors.AsType[check.Violation](err); err != nil && !objected {
			return err
		}
	}
	return fmt.Errorf("%d rounds of %s did not catch the defect", controlRounds, c.fault)
}

// objection searches the errors that a round has joined.
func (c control) objection(err error) (check.Violation, bool) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			if v, ok := c.objection(err); ok {
				return v, true
			}
		}
	}
	v, ok := errors.AsType[check.Violation](err)
	return v, ok && v.Promises&c.breaks != 0
}
