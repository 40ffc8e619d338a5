//go:build unix

package fleet_test

import (
	"testing"

	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease/fleet"
)

func TestFrozenWorkerWakesAndCannotFinish(t *testing.T) {
	t.Parallel()
	server := servertest.Real(t)
	w := newWorld(t, servertest.Client(t, server))
	w.add("a")
	victim := w.startChild(server)
	victim.await("started")
	w.must(victim.Freeze())

	k := w.start(setup{})
	c := k.call()
	w.wantEntry("a", fleet.Running, 1)
	w.must(victim.Thaw())
	victim.await("superseded") // although its handler returned nil

	if entry := w.wantEntry("a", fleet.Running, 0); entry.Token != c.lease.Token() || c.ctx.Err() != nil {
		t.Errorf("the successor was disturbed: %+v, %v", entry, c.ctx.Err())
	}
	c.end(nil)
	w.awaitEmpty()
}
