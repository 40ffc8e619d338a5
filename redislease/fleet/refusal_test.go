package fleet_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

func TestPrefixIsTheLeaseClients(t *testing.T) {
	w := newWorld(t, servertest.Client(t, servertest.Mini(t)))
	leases := w.leases(w.rdb, redislease.Options{})
	f, err := fleet.New(w.rdb, leases, fleetName, fleet.Options{})
	w.must(err)
	w.must(f.Add(t.Context(), "a"))
	w.wantEntry("a", fleet.Waiting, 0)

	_, err = fleet.New(w.rdb, leases, fleetName, fleet.Options{Prefix: "fencepost"})
	wantInvalid(t, err, "not the lease client's")
}

func (w *world) awaitRelease(k *worker, name string) {
	w.Helper()
	servertest.Eventually(w, "the release of "+name, func() bool {
		status, err := k.leases.Inspect(w.Context(), name)
		return err == nil && status.State == redislease.Free
	})
}

func (w *world) upgrade() error {
	return w.rdb.HSet(context.Background(), w.Keys()[0], "", "2 something new").Err()
}

func TestRefusedReportReleasesTheLease(t *testing.T) {
	t.Parallel()
	w := newWorld(t, servertest.Client(t, servertest.Real(t)))
	w.add("a")
	k := w.start(setup{lease: redislease.Options{TTL: 3 * time.Second}})
	c := k.call()
	w.must(w.upgrade())
	c.end(nil)
	if e := k.expect(fleet.Started, fleet.Superseded); e.Err == nil || !strings.Contains(e.Err.Error(), "format 2") {
		t.Errorf("got %+v, want the set's error", e)
	}
	w.awaitRelease(k, "a")
}

// afterReply is a go-redis hook that sees each command once it has succeeded.
type afterReply func(redis.Cmder)

func (afterReply) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h afterReply) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := next(ctx, cmd)
		if err == nil {
			h(cmd)
		}
		return err
	}
}

func (h afterReply) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		err := next(ctx, cmds)
		for _, cmd := range cmds {
			if cmd.Err() == nil {
				h(cmd)
			}
		}
		return err
	}
}

func TestRefusedStartReleasesTheLease(t *testing.T) {
	t.Parallel()
	server := servertest.Real(t)
	w := newWorld(t, servertest.Client(t, server))
	w.add("a")
	rdb, upgraded := servertest.Client(t, server), make(chan error, 1)
	var once sync.Once
	rdb.AddHook(afterReply(func(cmd redis.Cmder) {
		if strings.Contains(cmd.String(), " claim ") {
			once.Do(func() { upgraded <- w.upgrade() })
		}
	}))
	released := make(chan struct{}, 1)
	k := w.start(setup{rdb: rdb, lease: redislease.Options{TTL: 3 * time.Second, OnEvent: func(e redislease.Event) {
		if e.Kind == redislease.Released {
			released <- struct{}{}
		}
	}}})
	w.must(servertest.Receive(t, "the claim", upgraded))
	servertest.Receive(t, "the release", released)
	k.wantNoCall()
}

func TestHungNameLagsAndDelaysNeitherNewNamesNorItsTakeover(t *testing.T) {
	t.Parallel()
	w := newWorld(t, servertest.Client(t, servertest.Real(t)))
	w.add("hung")
	k := w.start(setup{lease: redislease.Options{TTL: shortTTL, TakeoverDelay: delay}})
	k.call().lease.Lose(errors.New("hung"))
	k.expect(fleet.Started, fleet.Failed)

	// Make the name overdue, and have the worker pass it over.
	w.must(w.rdb.ZAdd(t.Context(), w.Keys()[1], redis.Z{Member: "hung", Score: 1}).Err())
	w.must(w.rdb.Publish(t.Context(), w.Channel(), 0).Err())
	for _, name := range []string{"new", "newer"} { // an overdue name silences their messages
		w.add(name)
		if c := k.call(); c.lease.Name() != name {
			t.Fatalf("the handler was called for %q", c.lease.Name())
		}
	}
	if stats, err := w.Stats(t.Context()); stats.Lag < never {
		t.Errorf("a name that no worker can take shows as %+v, %v", stats, err)
	}
	if name := w.start(setup{}).call().lease.Name(); name != "hung" {
		t.Errorf("the second worker ran %q", name)
	}
}
