package fleet_test

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/testbed/child"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

// childVariable makes the test binary a worker of the Redis at that address.
const childVariable = "FENCEPOST_TEST_FLEET_WORKER"

// childMain prints its events. The name "poison" ends the process, and any other
// runs until its context ends and then claims to be done.
func childMain(addr string) {
	go func() {
		child.AwaitParent()
		os.Exit(0)
	}()
	rdb := redis.NewClient(&redis.Options{Addr: addr})
	prefix := os.Args[1]
	leases, err := redislease.New(rdb, redislease.Options{Prefix: prefix, TTL: shortTTL, TakeoverDelay: delay, Logger: quiet})
	if err != nil {
		panic(err)
	}
	f, err := fleet.New(rdb, leases, fleetName, fleet.Options{
		Prefix: prefix, MaxAttempts: 2, Logger: quiet,
		OnEvent: func(e fleet.Event) { fmt.Println(e.Kind) },
	})
	if err != nil {
		panic(err)
	}
	panic(f.Run(context.Background(), func(ctx context.Context, lease *redislease.Lease) error {
		if lease.Name() == "poison" {
			os.Exit(3)
		}
		<-ctx.Done()
		return nil
	}))
}

type workerProcess struct {
	*child.Process
	t testing.TB
}

func (w *world) startChild(server *servers.Server) workerProcess {
	w.Helper()
	return workerProcess{servertest.Child(w.TB, child.Self(childVariable+"="+server.Addr(), w.prefix)), w.TB}
}

// await waits for an event, or for the exit if want is empty.
func (c workerProcess) await(want string) {
	c.t.Helper()
	if want == "" {
		servertest.Receive(c.t, "the child's exit", c.Exited())
	} else {
		servertest.Hear(c.t, &c.Stdout, want+"\n")
	}
}

func TestKilledWorkerIsTakenOver(t *testing.T) {
	t.Parallel()
	server := servertest.Real(t)
	w := newWorld(t, servertest.Client(t, server))
	w.add("a")
	victim := w.startChild(server)
	victim.await("started")
	token := w.entry("a").Token
	victim.Kill()

	k := w.start(setup{})
	if e := k.expect(fleet.Started); !e.Takeover || e.Attempt != 2 || e.Token <= token {
		t.Errorf("got %+v after token %d", e, token)
	}
	k.call().end(nil)
	w.awaitEmpty()
}

func TestPoisonKillsNoMoreWorkersThanItHasAttempts(t *testing.T) {
	t.Parallel()
	server := servertest.Real(t)
	w := newWorld(t, servertest.Client(t, server))
	w.add("poison")
	w.startChild(server).await("")
	w.startChild(server).await("")

	survivor := w.startChild(server)
	survivor.await("gave up")
	w.wantEntry("poison", fleet.Parked, 2)
	w.add("a")
	survivor.await("started")
}
