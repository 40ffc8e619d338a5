// Package report turns a comparison's samples into ratios, tables and a plot.
package report

import (
	"errors"
	"fmt"
	"slices"

	"github.com/fencepost/fencepost/compare/internal/contender"
	"github.com/fencepost/fencepost/compare/internal/plan"
	"github.com/fencepost/fencepost/compare/internal/trial"
)

// A Report is one run of the comparison.
type Report struct {
	Plan    plan.Plan
	Samples plan.Samples
	// Setup describes the machine, the server and the placement.
	Setup string
	// Brief marks a run too short for its speeds to mean anything.
	Brief bool
}

// spread summarises one measure over the rounds.
type spread struct{ median, low, high float64 }

func (r Report) spread(row, id string, m trial.Measure) (spread, bool) {
	var values []float64
	for _, sample := range r.Samples[plan.Entry{Row: row, Contender: id}] {
		if v, ok := sample.Values[m]; ok {
			values = append(values, v)
		}
	}
	n := len(values)
	if n == 0 {
		return spread{}, false
	}
	slices.Sort(values)
	return spread{(values[(n-1)/2] + values[n/2]) / 2, values[0], values[n-1]}, true
}

func (r Report) row(name string) (plan.Row, bool) {
	i := slices.IndexFunc(r.Plan.Rows, func(row plan.Row) bool { return row.Name == name })
	if i < 0 {
		return plan.Row{}, false
	}
	return r.Plan.Rows[i], true
}

// best returns the contender with the best median among those that pass keep.
func (r Report) best(row plan.Row, m trial.Measure, keep func(contender.Contender) bool) (id string, best spread, found bool) {
	for _, c := range row.Contenders {
		s, ok := r.spread(row.Name, c.ID, m)
		if !ok || !keep(c) {
			continue
		}
		better := s.median < best.median
		if m == trial.Rate || m == trial.Fairness {
			better = s.median > best.median
		}
		if better || !found {
			id, best, found = c.ID, s, true
		}
	}
	return id, best, found
}

// fault describes what went wrong in a contender's trials, if anything did.
func (r Report) fault(row, id string) error {
	var total trial.Sample
	for _, sample := range r.Samples[plan.Entry{Row: row, Contender: id}] {
		total.Violations += sample.Violations
		total.Errors += sample.Errors
		if total.Err == nil {
			total.Err = sample.Err
		}
	}
	switch {
	case total.Errors > 0:
		return fmt.Errorf("%s, %s: %d violations and %d errors, the first: %w", row, id, total.Violations, total.Errors, total.Err)
	case total.Violations > 0:
		return fmt.Errorf("%s, %s: %d violations", row, id, total.Violations)
	}
	return nil
}

// Err reports fencepost's violations, failed calls and lost leases. A peer's
// fault is not an error.
func (r Report) Err() error {
	var errs []error
	for _, row := range r.Plan.Rows {
		for _, c := range contender.Ours() {
			errs = append(errs, r.fault(row.Name, c.ID))
		}
		if lost, _ := r.spread(row.Name, contender.Fencepost, trial.Lost); lost.high > 0 {
			errs = append(errs, fmt.Errorf("%s: %.0f leases were lost", row.Name, lost.high))
		}
	}
	return errors.Join(errs...)
}
