//go:build unix

package main

import (
	"fmt"
	"testing"

	"github.com/fencepost/fencepost/internal/testbed/child"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease/fleet"
)

const (
	protect = "leasectl sql protect --langgraph"
	// The TTL is long, so that leasectl does not notice a loss before the database does.
	runThread = "leasectl run 42 --ttl 1h -- node worker.js 42"
	workFleet = `leasectl fleet work threads --concurrency 1 --ttl 3s -- sh -c 'exec node worker.js "$LEASE_NAME"'`
	refusal   = "is below the fence"
)

// say prints a line of the story.
func say(format string, args ...any) { fmt.Printf("   "+format+"\n", args...) }

// TestDemonstration is what "go run" shows.
func TestDemonstration(t *testing.T) {
	s := onStage(t)
	for i, act := range []struct {
		title string
		show  func(*scene)
	}{
		{"On plain tables, a stale worker forks its thread", showFork},
		{"On protected tables, the same worker is refused", showRefusal},
		{"A fleet finishes its threads through a kill and a freeze", showFleet},
		{"One process runs many threads on one pool", showPool},
	} {
		fmt.Printf("\n%d. %s\n", i+1, act.title)
		if !t.Run(act.title, func(t *testing.T) { act.show(s.scene(t)) }) {
			return
		}
	}
	fmt.Println("\nOK")
}

// overtake freezes a worker inside a node, lets another finish its thread, and
// wakes it. It returns the first worker, once that has exited.
func overtake(c *scene) *child.Process {
	say("$ %s", runThread)
	first := c.start(runThread)
	search := c.untilSearch(first)
	// A worker that froze while saving would keep its successor waiting for 10 s.
	c.until(func() bool { return c.hasSaved() || first.HasExited() })
	wake := c.freeze(search.pid)
	say("worker A is FROZEN inside the subgraph, and Redis loses its lease")
	c.flushRedis()
	c.do(runThread)
	say("worker B takes the thread over, and finishes it")
	wake()
	search.answer("more")
	say("worker A is WOKEN")
	c.until(first.HasExited)
	return first
}

func showFork(c *scene) {
	overtake(c)
	v := c.verdict()
	if v.forks == 0 || v.stale() == 0 {
		c.t.Fatal("the thread should have forked: ", v)
	}
	say("worker A goes on, and LangGraph reports no error")
	say("%v", v)
}

func showRefusal(c *scene) {
	say("$ %s", protect)
	c.do(protect)
	say("worker A is stopped: %s", c.said(overtake(c), refusal))
	say("%v", c.sound(1))
}

func showFleet(c *scene) {
	const add = "leasectl fleet add threads 1 2 3 4"
	c.do(protect)
	c.do(add)
	say("$ %s", add)
	say("$ %s", workFleet)
	const soon = "FENCEPOST_LEASE_TAKEOVER_DELAY=500ms"

	killed := c.start(workFleet, soon)
	search := c.untilSearch(killed)
	frozen := c.start(workFleet, soon)
	other := c.untilSearch(frozen)
	killed.Kill() // its guard then ends its commands
	say("worker A is KILLED while it runs thread %s", search.thread)
	wake := c.freeze(frozen.Pid(), other.pid)
	say("worker B is FROZEN while it runs thread %s", other.thread)

	c.start(workFleet, soon)
	threads, err := fleet.New(servertest.Client(c.t, c.redis), nil, "threads", fleet.Options{})
	c.must(err)
	c.until(func() bool {
		stats, err := threads.Stats(c.ctx)
		c.must(err)
		return stats.Waiting+stats.Running == 0
	})
	say("worker C takes both over, and the fleet is empty")
	wake()
	say("%v", c.sound(4))
}

// showPool runs pooled-worker.js, which takes its leases from leasectl serve.
func showPool(c *scene) {
	c.do(protect)
	say("$ node pooled-worker.js")
	worker := c.start("node pooled-worker.js", "FENCEPOST_LEASE_TTL=1h")
	await := func(text string) {
		c.until(func() bool { return worker.LineWith(text) != "" || worker.HasExited() })
		say("%s", c.said(worker, text))
	}

	fmt.Fprintln(worker.Stdin, "1")
	search := c.untilSearch(worker)
	c.flushRedis()
	say("a run of thread 1 waits for the model, and Redis loses its lease")
	fmt.Fprintln(worker.Stdin, "1\n2\n3")
	for _, thread := range []string{"1", "2", "3"} {
		await("thread " + thread + ": finished")
	}
	say("the first run gets its answer, and uses the connections that the others used")
	search.answer("more")
	await("thread 1: error")
	c.said(worker, refusal)
	c.must(worker.Stdin.Close())
	c.must(c.finish(worker))
	say("%v", c.sound(3))
}
