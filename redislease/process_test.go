package redislease_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/testbed/child"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

const holderVariable = "FENCEPOST_TEST_HOLDER"

// holdForEver is the child process. It ends when it is killed or its parent goes.
func holdForEver(addr string) {
	c, err := redislease.New(redis.NewClient(&redis.Options{Addr: addr}), options{TTL: 2 * time.Second})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := c.Acquire(context.Background(), "n"); err != nil {
		log.Fatal(err)
	}
	fmt.Println("held")
	child.AwaitParent()
	os.Exit(0)
}

func TestL5KilledHolderIsTakenOverAfterItsDelay(t *testing.T) {
	r := onReal(t)
	holder := servertest.Child(t, child.Self(holderVariable+"="+r.rdb.Options().Addr))
	servertest.Hear(t, &holder.Stdout, "held")

	var events journal
	c := r.client(options{OnEvent: events.add})
	waiting := acquireAsync(t.Context(), c, "n")
	r.awaitWaiters(c, "n", 1)
	holder.Kill()

	asked := time.Now()
	last := r.status(c, "n")
	freeAt := asked.Add(last.Remaining - time.Millisecond)
	if last.State == redislease.Held {
		freeAt = freeAt.Add(last.TakeoverDelay)
	}
	if got := r.granted(waiting); got.at.Before(freeAt) || got.lease.Token() <= last.Token {
		t.Fatalf("granted %v early, with token %d after %d", freeAt.Sub(got.at), got.lease.Token(), last.Token)
	}
	if e := r.awaitEvents(&events, redislease.Granted, 1)[0]; !e.Takeover || e.Latency <= 0 {
		t.Fatalf("event %+v is no takeover after a wait", e)
	}
}
