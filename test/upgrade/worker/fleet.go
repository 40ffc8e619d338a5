package worker

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

// Result ends a run. With no Failure or Sleep, its handler returns nil.
type Result struct {
	Grant   Grant
	Failure string
	Sleep   time.Duration
}

// Alarm is a name that is to run after a time.
type Alarm struct {
	Name  string
	After time.Duration
}

// Work starts Fleet.Run. Each handler shows itself to NextRun, and waits for Finish.
func (w *Worker) Work(None, *None) error {
	go func() {
		err := w.fleet.Run(w.ctx, func(ctx context.Context, lease *redislease.Lease) error {
			g := w.hold(lease)
			w.find(g).run = ctx
			w.runs <- g
			return <-w.find(g).result
		})
		slog.Error("Run returned", "error", err)
	}()
	return nil
}

// NextRun waits for a handler to start.
func (w *Worker) NextRun(_ None, g *Grant) error {
	*g = <-w.runs
	return nil
}

// Finish makes a handler return.
func (w *Worker) Finish(r Result, _ *None) error {
	var err error
	if r.Failure != "" {
		err = errors.New(r.Failure)
	} else if r.Sleep > 0 {
		err = fleet.After(r.Sleep)
	}
	w.find(r.Grant).result <- err
	return nil
}

// Add calls Fleet.Add.
func (w *Worker) Add(names []string, _ *None) error { return sent(w.fleet.Add(w.ctx, names...)) }

// AddAfter calls Fleet.AddAfter.
func (w *Worker) AddAfter(a Alarm, _ *None) error {
	return sent(w.fleet.AddAfter(w.ctx, a.After, a.Name))
}

// Cancel calls Fleet.Cancel, with the owner as the reason.
func (w *Worker) Cancel(name string, _ *None) error {
	return sent(w.fleet.Cancel(w.ctx, name, "by "+w.owner))
}

// Told waits until a handler hears of an Add, or else returns the cause of its context's end.
func (w *Worker) Told(g Grant, _ *None) error {
	ctx := w.find(g).run
	select {
	case <-fleet.Added(ctx):
		return nil
	case <-ctx.Done():
		return sent(context.Cause(ctx))
	}
}

// Worked calls Fleet.Worked.
func (w *Worker) Worked(_ None, worked *bool) (err error) {
	*worked, err = w.fleet.Worked(w.ctx)
	return sent(err)
}

// Retry calls Fleet.Retry.
func (w *Worker) Retry(name string, _ *None) error { return sent(w.fleet.Retry(w.ctx, name)) }

// Remove calls Fleet.Remove.
func (w *Worker) Remove(name string, _ *None) error { return sent(w.fleet.Remove(w.ctx, name)) }

// Entry calls Fleet.Inspect.
func (w *Worker) Entry(name string, e *fleet.Entry) (err error) {
	*e, err = w.fleet.Inspect(w.ctx, name)
	return sent(err)
}

// Stats calls Fleet.Stats.
func (w *Worker) Stats(_ None, s *fleet.Stats) (err error) {
	*s, err = w.fleet.Stats(w.ctx)
	return sent(err)
}
