package metrics_test

import (
	"context"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/testbed/child"
	"github.com/fencepost/fencepost/redislease"
)

// holderTTL leaves a test four seconds to see the lease overdue but not expired.
const holderTTL = 12 * time.Second

// holdUntilStdinEnds is the whole of a holder process, which so ends with its parent.
func holdUntilStdinEnds(addr string) {
	leases, err := redislease.New(redis.NewClient(&redis.Options{Addr: addr}), redislease.Options{
		Owner: "sleeper", TTL: holderTTL, RenewEvery: 200 * time.Millisecond, TakeoverDelay: time.Hour,
	})
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		if _, err := leases.Acquire(context.Background(), "thread/42"); err != nil {
			log.Fatal(err)
		}
	}()
	child.AwaitParent()
}
