// Package plan says which contenders do which work, and runs them in interleaved rounds.
package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/fencepost/fencepost/compare/internal/contender"
	"github.com/fencepost/fencepost/compare/internal/stage"
	"github.com/fencepost/fencepost/compare/internal/trial"
)

// Options choose what is run. The zero value is the whole comparison.
type Options struct {
	Rows []string
	// Contenders are IDs; "library/*" stands for all of a library's settings.
	Contenders []string
	Rounds     int
	// Duration replaces the length of every window.
	Duration time.Duration
	// Brief shrinks everything, to show that it all runs.
	Brief bool
}

// A Plan is a comparison that is ready to run.
type Plan struct {
	Rows   []Row
	Rounds int
}

// New checks opts and makes their plan.
func New(opts Options) (Plan, error) {
	if opts.Rounds < 0 || opts.Duration < 0 {
		return Plan{}, errors.New("rounds and duration cannot be negative")
	}
	p := Plan{Rounds: 5}
	if opts.Brief {
		p.Rounds = 1
	}
	if opts.Rounds > 0 {
		p.Rounds = opts.Rounds
	}
	var names []string
	matched := map[string]bool{}
	for _, row := range rows(opts.Brief) {
		names = append(names, row.Name)
		if len(opts.Rows) > 0 && !slices.Contains(opts.Rows, row.Name) {
			continue
		}
		for id := range strings.FieldsSeq(row.entrants) {
			c, err := contender.Find(id)
			if err != nil {
				return Plan{}, err
			}
			wanted := len(opts.Contenders) == 0
			for _, pattern := range opts.Contenders {
				if pattern == c.ID || pattern == c.Library()+"/*" {
					wanted, matched[pattern] = true, true
				}
			}
			if wanted {
				row.Contenders = append(row.Contenders, c)
			}
		}
		if _, held := row.Work.(trial.Held); opts.Brief && !held && row.Window.Length > 0 {
			row.Window = trial.Window{WarmUp: 30 * time.Millisecond, Length: 100 * time.Millisecond}
		}
		if opts.Duration > 0 && row.Window.Length > 0 {
			row.Window.Length = opts.Duration
		}
		if len(row.Contenders) > 0 {
			p.Rows = append(p.Rows, row)
		}
	}
	for _, name := range opts.Rows {
		if !slices.Contains(names, name) {
			return Plan{}, fmt.Errorf("no row is called %q: choose from %s", name, strings.Join(names, ", "))
		}
	}
	for _, pattern := range opts.Contenders {
		if !matched[pattern] {
			return Plan{}, fmt.Errorf("no contender in the chosen rows is called %q: --list shows them", pattern)
		}
	}
	return p, nil
}

// Estimate returns about how long the plan takes.
func (p Plan) Estimate() time.Duration {
	var total time.Duration
	for _, row := range p.Rows {
		each, rounds := row.Window.WarmUp+row.Window.Length+100*time.Millisecond, p.Rounds
		switch work := row.Work.(type) {
		case trial.Killed:
			each += time.Second
		case trial.Held:
			each += time.Duration(work.Leases) * 100 * time.Microsecond
		}
		if row.Once {
			rounds = 1
		}
		total += each * time.Duration(rounds*len(row.Contenders))
	}
	return total
}

// Routes returns each way to a server that the plan takes.
func (p Plan) Routes() []stage.Route {
	var routes []stage.Route
	for _, row := range p.Rows {
		for _, c := range row.Contenders {
			if route := row.route(c); !slices.Contains(routes, route) {
				routes = append(routes, route)
			}
		}
	}
	return routes
}

// String lists the rows and their contenders.
func (p Plan) String() string {
	var b strings.Builder
	for _, row := range p.Rows {
		fmt.Fprintf(&b, "%s: %s\n", row.Name, row.Title())
		for _, c := range row.Contenders {
			fmt.Fprintf(&b, "  %-20s %s\n", c.ID, c.Setting)
		}
	}
	return b.String()
}

// An Entry names one contender in one row.
type Entry struct{ Row, Contender string }

// Samples holds a sample from each round.
type Samples map[Entry][]trial.Sample

// Run gives every contender one trial in every row before any has its next, so
// that a slow minute on the machine falls on all of them. The order shifts from
// round to round. With an error it also returns the samples so far.
func (p Plan) Run(ctx context.Context, on *stage.Stage, progress io.Writer) (Samples, error) {
	samples := Samples{}
	for round := range p.Rounds {
		for _, row := range p.Rows {
			if row.Once && round < p.Rounds-1 {
				continue
			}
			_, _ = fmt.Fprintf(progress, "round %d of %d: %s\n", round+1, p.Rounds, row.Name)
			n := len(row.Contenders)
			for i := range n {
				c := row.Contenders[(i+round*n/p.Rounds)%n]
				sample, err := runTrial(ctx, on.Server(row.route(c)), row, c)
				if err != nil {
					return samples, fmt.Errorf("%s, %s: %w", row.Name, c.ID, err)
				}
				entry := Entry{row.Name, c.ID}
				samples[entry] = append(samples[entry], sample)
			}
		}
	}
	return samples, nil
}

func runTrial(ctx context.Context, server trial.Server, row Row, c contender.Contender) (sample trial.Sample, err error) {
	for _, admin := range server.Admins {
		// Emptying it afterwards keeps its expiries out of a trial of another server.
		defer func() { err = cmp.Or(err, admin.FlushAll(ctx).Err()) }()
	}
	runtime.GC()
	pprof.Do(ctx, pprof.Labels("row", row.Name, "contender", c.ID), func(ctx context.Context) {
		sample, err = row.Work.Run(ctx, server, c, row.Window)
	})
	return sample, err
}
