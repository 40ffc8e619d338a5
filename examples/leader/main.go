// Leader shows leader election with a lease and nothing else. Each candidate
// calls Do, which leads for as long as its function runs, and Watch, which
// reports the label of whoever leads.
//
// Three candidates run in this one process, each with a client of its own.
// The first leader steps down, so the next takes over at once. The second
// loses its connection to Redis, so the last waits for the lease to expire and
// for the takeover delay. The program checks that every candidate it can reach
// learns of each leader, that tokens grow and that no two terms overlap.
//
//	go run ./examples/leader
//
// It uses the Redis in FENCEPOST_REDIS_URL or FENCEPOST_CONFIG, or else an
// in-memory one.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "leader:", err)
		os.Exit(1)
	}
}
