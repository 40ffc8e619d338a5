// Package scenario holds bench's workloads, and checks what happens in each.
package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/units"
	"github.com/fencepost/fencepost/redislease"
)

// Limits on the options, so that a slip of the hand does not exhaust a shared Redis.
const (
	maxWorkers = 100_000
	maxClients = 1000
	maxNames   = 1_000_000
	maxData    = 1 << 30 // all of a scenario's checkpoints together
)

const (
	// maxLatency leaves a waiter several round trips in the 3 s that its place lasts.
	maxLatency = 200 * time.Millisecond
	// latenciesPerTTL lengthens the short TTLs by ten round trips.
	latenciesPerTTL = 20
)

// Options shape the scenarios. A zero or nil field leaves each scenario's default.
type Options struct {
	Workers, Clients, Names int
	Permits                 int
	Duration                time.Duration
	Hold                    *time.Duration
	Payload                 int
	// Latency is what Env.Dial adds each way.
	Latency time.Duration
	// Unfenced replaces the fenced store with plain GET and SET.
	Unfenced bool
	// SlowServer lowers the defaults that miniredis could not keep up with.
	SlowServer bool
}

// Env is what a scenario runs against.
type Env struct {
	// Dial makes a new client, which the scenario closes.
	Dial  func() (redis.UniversalClient, error)
	Lease redislease.Options
	Store fencedstore.Options

	// wrapStore lets a test put a faulty store under the checks.
	wrapStore func(fencedstore.Store) fencedstore.Store
}

// A Scenario is a workload with all of its sizes settled.
type Scenario struct {
	Name                    string
	Workers, Clients, Names int
	Duration, Hold, Latency time.Duration
	// Payload is a checkpoint's size, or 0 if nothing is saved.
	Payload  int
	Unfenced bool
	// Permits is how many may hold a name in the permits scenario.
	Permits int

	work func(*run) error
}

// Names lists the scenarios.
func Names() []string {
	return []string{"solo", "spread", "contend", "update", "readers", "permits", "zombie", "renew", "store"}
}

// Plan settles the scenarios in a comma-separated list, for a store whose
// MaxSize is maxSize.
func Plan(list string, opts Options, maxSize int) ([]Scenario, error) {
	if err := opts.check(cmp.Or(maxSize, 8<<20)); err != nil {
		return nil, err
	}
	var plan []Scenario
	for name := range strings.SplitSeq(list, ",") {
		name = strings.ToLower(strings.TrimSpace(name))
		if !slices.Contains(Names(), name) {
			return nil, fmt.Errorf("no scenario is called %q: choose from %s", name, strings.Join(Names(), ", "))
		}
		if slices.ContainsFunc(plan, func(s Scenario) bool { return s.Name == name }) {
			return nil, fmt.Errorf("the scenario %s is named twice", name)
		}
		s := opts.settle(name)
		if maxSize > 0 {
			s.Payload = min(s.Payload, maxSize)
		}
		if maxSize > 0 && maxSize < counterSize {
			return nil, fmt.Errorf("store.max_size must be at least %d bytes", counterSize)
		}
		if int64(s.Payload)*int64(s.Workers) > maxData {
			return nil, fmt.Errorf("%s: %d workers with a payload of %s each come to over %s: lower one of them",
				name, s.Workers, units.FormatSize(s.Payload), units.FormatSize(maxData))
		}
		plan = append(plan, s)
	}
	return plan, nil
}

func (o Options) check(maxSize int) error {
	count := func(name string, n, limit int) error {
		if n < 0 || n > limit {
			return fmt.Errorf("%s must be from 1 to %d, not %d", name, limit, n)
		}
		return nil
	}
	errs := []error{count("workers", o.Workers, maxWorkers), count("clients", o.Clients, maxClients), count("names", o.Names, maxNames),
		count("permits", o.Permits, redislease.MaxLimit)}
	if o.Duration < 0 || o.Hold != nil && *o.Hold < 0 {
		errs = append(errs, errors.New("duration and hold cannot be negative"))
	}
	if o.Latency < 0 || o.Latency > maxLatency {
		errs = append(errs, fmt.Errorf("latency must be from 0 to %v, not %v", maxLatency, o.Latency))
	}
	if o.Payload < 0 || o.Payload > maxSize {
		errs = append(errs, fmt.Errorf("payload must be at most store.max_size, which is %s", units.FormatSize(maxSize)))
	}
	return errors.Join(errs...)
}

func (o Options) settle(name string) Scenario {
	s := Scenario{
		Name: name, Workers: cmp.Or(o.Workers, 64), Clients: cmp.Or(o.Clients, 1),
		Duration: cmp.Or(o.Duration, 3*time.Second), Latency: o.Latency,
	}
	hold := func(byDefault time.Duration) time.Duration { return *cmp.Or(o.Hold, &byDefault) }
	payload := func(byDefault int) int { return max(cmp.Or(o.Payload, byDefault), counterSize) }
	switch name {
	case "solo":
		s.work, s.Workers, s.Names, s.Hold = takeTurns, 1, 1, hold(0)
	case "spread":
		s.work, s.Names, s.Hold = takeTurns, s.Workers, hold(0)
	case "contend":
		s.work, s.Clients, s.Names = takeTurns, cmp.Or(o.Clients, 8), min(cmp.Or(o.Names, 1), s.Workers)
		s.Hold, s.Payload = hold(time.Millisecond), payload(0)
	case "update":
		s.work, s.Names = takeTurns, min(cmp.Or(o.Names, s.Workers), s.Workers)
		s.Hold, s.Payload = hold(0), payload(0)
		if s.Names < s.Workers {
			s.Clients = cmp.Or(o.Clients, 8)
		}
	case "readers", "permits":
		s.work, s.Clients, s.Names = takeTurns, cmp.Or(o.Clients, 8), min(cmp.Or(o.Names, 1), s.Workers)
		s.Hold = hold(5 * time.Millisecond)
		if name == "permits" {
			s.Permits = cmp.Or(o.Permits, 8)
		}
	case "zombie":
		s.work, s.Workers, s.Payload = raiseZombies, cmp.Or(o.Workers, 4), payload(0)
		s.Names = s.Workers
	case "renew":
		leases := 1000
		if o.SlowServer {
			leases = 50
		}
		s.work, s.Workers, s.Names = keepLeases, largeSavers, cmp.Or(max(o.Names, o.Workers), leases)
		s.Payload = payload(1 << 20)
	case "store":
		s.work, s.Names, s.Payload = saveCheckpoints, s.Workers, payload(4<<10)
	}
	s.Clients = min(s.Clients, max(s.Workers, s.Names))
	s.Unfenced = o.Unfenced && s.Payload > 0
	return s
}

// Run runs the scenario and checks it. When ctx ends it stops early, and
// returns what it has. While it runs, it keeps progress up to date.
func (s Scenario) Run(ctx context.Context, env Env, progress *Progress) Result {
	r := newRun(ctx, s, env, progress)
	if err := s.work(r); err != nil && ctx.Err() == nil {
		r.fail(err)
	}
	r.window.Close()
	r.verifyCounters()
	r.close()
	return r.summarise()
}
