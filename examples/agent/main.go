// Agent shows a fleet finishing its threads although its workers fail.
//
//	go run ./examples/agent
//
// It starts three worker processes, kills one, and freezes another past its lease
// and wakes it. Then a thread waits for a person, a tenant reaches its cap, and a
// thread is cancelled. It prints a timeline, and checks the result. It needs only
// Go: without -redis it runs a miniredis.
//
// The worker is in the style of LangGraph: a small graph of steps whose state is
// checkpointed after each. The steps are plain deterministic functions, and no
// model is called.
//
// worker.go is the part to copy, and graph.go the part to replace. This file
// hands them to the test bed, which stages the failures.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/fencepost/fencepost/internal/testbed/agentdemo"
)

var example = agentdemo.Example{Fleet: fleetName, Concurrency: concurrency, TenantCap: tenantCap, TTL: ttl, TakeoverDelay: takeoverDelay}

func beWorker(ctx context.Context, o *agentdemo.Outside) error {
	return work(ctx, o.Redis, o.Prefix, o.Worker, o, o.Log)
}

func main() {
	agentdemo.Serve(beWorker)
	url := flag.String("redis", "", "a Redis `URL`, such as redis://localhost:6379 (default: a private miniredis)")
	if flag.Parse(); flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := example.Demonstrate(ctx, *url, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "agent:", err)
		os.Exit(1)
	}
}
