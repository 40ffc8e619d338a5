package suite

import (
	"github.com/fencepost/fencepost/faults/internal/history"
)

// awaitCohort waits for an Update that has saved with the token after its own process's last.
func (r *round) awaitCohort(since history.Time) error {
	type save struct {
		process, name string
		token         int64
	}
	saved := map[save]bool{}
	return r.awaitOp(since, "an update by a later member of a cohort", func(op *history.Op) bool {
		if !op.Is(history.Put, history.OK) || op.In.Lease == "" {
			return false
		}
		saved[save{op.Process, op.In.Name, op.In.Token}] = true
		return saved[save{op.Process, op.In.Name, op.In.Token - 1}]
	})
}
