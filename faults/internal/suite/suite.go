// Package suite schedules the faults, injects them and reports. Start with
// catalog.go, which says what is promised under each.
package suite

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fencepost/fencepost/faults/internal/rig"
)

// What the long run must reach, in the rounds of the table alone.
const (
	longFaults     = 1000
	longOperations = 1_000_000
)

// Options say what to run.
type Options struct {
	Seed   uint64
	Long   bool
	Only   []string // names of parts; all if empty
	Passes int      // times through the table; the long run adds more until it has enough
	Lanes  int      // parts that run at once
	Dir    string   // gets a folder for the run, which stays if a part fails
	Strict bool     // a missing program fails its parts, instead of skipping them

	Results, Progress io.Writer
}

// Validate reports the first option that is out of range.
func (o Options) Validate() error {
	if o.Passes < 1 || o.Lanes < 1 {
		return errors.New("passes and lanes must be at least 1")
	}
	var known []string
	for _, p := range slices.Concat(Options{}.table(0), Options{}.loads(), Options{}.extras()) {
		known = append(known, p.name)
	}
	slices.Sort(known)
	for _, name := range o.Only {
		if !slices.Contains(known, name) {
			return fmt.Errorf("there is no part %q; there are %s", name, strings.Join(known, ", "))
		}
	}
	return nil
}

// table returns a round of each fault, in a seeded order.
func (o Options) table(pass int) (parts []part) {
	strikes := 2
	if o.Long {
		strikes = 6
	}
	for _, f := range catalog {
		parts = append(parts, part{f.name, pass, func(t *trial) error { return f.play(t, strikes, "") }})
	}
	o.rand("order", pass).Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
	return o.chosen(parts)
}

// loads returns the parts that take the longest, and the most processor time.
func (o Options) loads() []part {
	churn := 50_000
	if o.Long {
		churn = 1_000_000
	}
	return o.chosen([]part{
		{name: "idle-names", run: func(t *trial) error { return runChurn(t, churn) }},
		{name: "fleet-redis", run: func(t *trial) error { return runFleet(t, rig.Layout{}) }},
		{name: "fleet-postgres", run: func(t *trial) error { return runFleet(t, postgres) }},
	})
}

func (o Options) extras() []part {
	parts := []part{
		{name: "line-single", run: func(t *trial) error { return runLine(t, rig.Layout{}) }},
		{name: "line-sentinel", run: func(t *trial) error { return runLine(t, steadySentinel) }},
		{name: "line-cluster", run: func(t *trial) error { return runLine(t, steadyCluster) }},
	}
	for _, c := range controls {
		parts = append(parts, part{name: "control-" + string(c.defect), run: c.run})
	}
	return o.chosen(parts)
}

func (o Options) chosen(parts []part) []part {
	return slices.DeleteFunc(parts, func(p part) bool { return len(o.Only) > 0 && !slices.Contains(o.Only, p.name) })
}

// rand gives each part a stream of its own, which is the same whatever else runs.
func (o Options) rand(name string, pass int) *rand.Rand {
	h := fnv.New64a()
	fmt.Fprint(h, name, "/", pass)
	return rand.New(rand.NewPCG(o.Seed, h.Sum64()))
}

// runner is one run of the suite.
type runner struct {
	Options
	dir    string
	yard   *rig.Yard
	report *report
	lanes  chan struct{} // holds a value for each part that is running
	parts  sync.WaitGroup
}

// Run runs the suite, and returns an error unless every part passed.
func Run(ctx context.Context, o Options) error {
	if err := errors.Join(rig.Supported(), o.Validate()); err != nil {
		return err
	}
	if o.Dir != "" {
		if err := os.MkdirAll(o.Dir, 0o700); err != nil {
			return err
		}
	}
	dir, err := os.MkdirTemp(o.Dir, "fencepost-faults-")
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	if err != nil {
		return err
	}
	r := &runner{Options: o, dir: dir, yard: rig.NewYard(dir), report: newReport(o), lanes: make(chan struct{}, o.Lanes)}
	defer r.yard.Close()
	fmt.Fprintf(o.Progress, "seed %d\n", o.Seed)

	// The long run's figures are taken apart from its heavy loads.
	for _, parts := range [][]part{o.loads(), o.extras()} {
		if r.start(ctx, parts); o.Long {
			r.parts.Wait()
		}
	}
	for pass := 1; ctx.Err() == nil && (pass <= o.Passes || o.Long && len(o.Only) == 0 && r.report.wantsMore()); pass++ {
		r.start(ctx, o.table(pass))
	}
	r.parts.Wait()

	err = r.report.finish()
	if len(r.report.failed) == 0 {
		err = errors.Join(err, os.RemoveAll(dir))
	}
	return errors.Join(context.Cause(ctx), err)
}

// start starts each part as soon as a lane is free.
func (r *runner) start(ctx context.Context, parts []part) {
	for _, p := range parts {
		if r.lanes <- struct{}{}; ctx.Err() != nil {
			<-r.lanes
			return
		}
		r.parts.Go(func() {
			defer func() { <-r.lanes }()
			t := &trial{ctx: ctx, rand: r.rand(p.name, p.pass), yard: r.yard, dir: filepath.Join(r.dir, fmt.Sprint(p.name, "-", p.pass))}
			began := time.Now()
			err := p.run(t)
			if err == nil {
				err = os.RemoveAll(t.dir)
			}
			if ctx.Err() == nil {
				r.report.add(p, t, time.Since(began), err)
			}
		})
	}
}
