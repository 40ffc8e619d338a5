package fleet_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/relay"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease/fleet"
)

func (w *world) store() *fencedstore.Redis {
	store, err := fencedstore.NewRedis(w.rdb, fencedstore.Options{Prefix: w.prefix})
	w.must(err)
	return store
}

func (w *world) awaitCancel(c call, reason string) {
	w.Helper()
	servertest.Receive(w, "the end of the context", c.ctx.Done())
	if cause := context.Cause(c.ctx); !errors.Is(cause, fleet.ErrCancelled) || !strings.HasSuffix(cause.Error(), reason) {
		w.Fatalf("the cause is %v", cause)
	}
}

func cancelIsToldAndCanSave(w *world) {
	w.add("a")
	k := w.start(setup{lease: w.told(), Options: fleet.Options{Grace: never}})
	c := k.call()
	writer, err := fencedstore.Open(c.ctx, w.store(), c.lease)
	w.must(err)
	w.must(w.Cancel(w.Context(), "a", "100% {enough}\n\xff"))
	w.wantStats(fleet.Stats{})
	w.awaitCancel(c, "100% {enough}\n\uFFFD")
	_, err = writer.Save(c.lease.Context(), []byte("last"))
	w.must(err)

	c.end(fleet.After(0)) // which must not bring it back
	if e := k.expect(fleet.Started, fleet.Cancelled); !errors.Is(e.Err, fleet.ErrCancelled) {
		w.Errorf("got %+v", e)
	}
	w.wantStats(fleet.Stats{})
	if n := w.rdb.Exists(w.Context(), append(w.Keys(), w.ReasonKey("a"))...).Val(); n != 0 {
		w.Errorf("%d keys are left", n)
	}
}

func addAfterCancelWaitsForTheHandler(w *world) {
	w.add("a")
	k := w.start(setup{lease: w.told(), Options: fleet.Options{Grace: never, Concurrency: 1}})
	c := k.call()
	w.must(w.Cancel(w.Context(), "a", strings.Repeat("long ", 1<<16)))
	w.awaitCancel(c, "…")
	other := w.start(setup{Options: fleet.Options{Concurrency: 1}})
	w.add("a", "b")
	if b := other.call(); b.lease.Name() == "b" { // so "a", which came first, has been tried
		b.end(nil)
	} else {
		w.Fatal("it ran beside its cancelled handler")
	}
	k.shutDown()
	c.end(nil) // which must not finish the new round
	if next := other.call(); next.lease.Name() != "a" || next.ctx.Err() != nil {
		w.Errorf("%q ran, and its context has %v", next.lease.Name(), next.ctx.Err())
	}
}

func cancelTakesANameOutInAnyState(w *world) {
	w.add("parked")
	k := w.start(setup{Options: fleet.Options{MaxAttempts: 1, Concurrency: 1}})
	k.call().end(errBoom)
	k.expect(fleet.Started, fleet.Failed, fleet.GaveUp)
	w.add("running")
	c := k.call()
	w.add("waiting", "running")
	w.addAfter(never, "sleeping", "running")
	w.addAfter(time.Nanosecond, "overdue")
	for _, name := range []string{"parked", "waiting", "sleeping", "overdue", "running"} {
		w.must(w.Cancel(w.Context(), name, ""))
		if err := w.Cancel(w.Context(), name, ""); !errors.Is(err, fleet.ErrNotFound) {
			w.Errorf("a second Cancel of %q: %v", name, err)
		}
	}
	c.end(errBoom) // perhaps before it has been told
	k.expect(fleet.Started, fleet.Cancelled)
	w.add("next")
	if name := k.call().lease.Name(); name != "next" {
		w.Errorf("%q ran", name)
	}
	w.wantStats(fleet.Stats{Running: 1})
}

func cancelledHandlerLosesItsLeaseAfterGrace(w *world) {
	w.add("a")
	k := w.start(setup{lease: w.told(), Options: fleet.Options{Grace: time.Millisecond}})
	c := k.call()
	w.must(w.Cancel(w.Context(), "a", "deaf"))
	servertest.Receive(w, "the end of the lease", c.lease.Context().Done())
	if w.awaitCancel(c, "deaf"); !errors.Is(c.lease.Err(), fleet.ErrGraceExpired) {
		w.Errorf("the lease ended with %v", c.lease.Err())
	}
	c.end(nil)
	k.expect(fleet.Started, fleet.Cancelled)
}

func addedIsClosedByItsOwnName(w *world) {
	w.add("a")
	k := w.start(setup{lease: w.told()})
	a := k.call()
	w.add("b")
	b := k.call()
	w.add("a")
	servertest.Receive(w, "Added", fleet.Added(a.lease.Context()))
	a.end(nil)
	for _, c := range []call{b, k.call()} {
		select {
		case <-fleet.Added(c.ctx):
			w.Errorf("%q was not added during this run", c.lease.Name())
		default:
		}
	}
	if fleet.Added(w.Context()) != nil {
		w.Error("a channel outside a handler")
	}
}

func TestCancelSurvivesALostMessageOrCheck(t *testing.T) {
	w, link, rdb := relayed(t)
	w.add("a")
	k := w.start(setup{rdb: rdb})
	c := k.call()
	w.awaitSubscriber()
	link.BlackHoleSubscribers(relay.Replies)
	w.add("a")
	link.CutSubscribers()
	link.Heal()
	servertest.Receive(t, "Added", fleet.Added(c.ctx))

	trap := link.DropReply(operation("check"))
	w.must(w.Cancel(t.Context(), "a", "twice"))
	servertest.Receive(t, "the fault", trap.Caught())
	w.awaitCancel(c, "twice")
}

func TestCancelRefusesAStartThatIsOnItsWay(t *testing.T) {
	w, link, rdb := relayed(t)
	w.add("a")
	trap := link.HoldRequest(operation("start"))
	k := w.start(setup{rdb: rdb})
	servertest.Receive(t, "the start", trap.Caught())
	w.must(w.Cancel(t.Context(), "a", ""))
	trap.Release()
	w.awaitRelease(k, "a")
	k.wantNoCall()
	w.wantStats(fleet.Stats{})
}

func TestDeadWorkersReasonExpires(t *testing.T) {
	w, _, _ := relayed(t)
	w.add("a")
	w.crash(delay, "a")
	w.must(w.Cancel(t.Context(), "a", "nobody reads this"))
	if left := w.rdb.PTTL(t.Context(), w.ReasonKey("a")).Val(); left <= 0 || left > 25*time.Hour {
		t.Errorf("the reason lasts %v", left)
	}
}
