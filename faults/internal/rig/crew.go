package rig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/fencepost/fencepost/faults/internal/history"
	"github.com/fencepost/fencepost/faults/internal/worker"
	"github.com/fencepost/fencepost/internal/pause"
)

// Patience bounds every wait for something that should take a moment. It is
// generous because test machines are often overloaded.
const Patience = 60 * time.Second

// Crew is the worker processes of one round, and their joint history. It
// belongs to one goroutine.
type Crew struct {
	// Live holds the workers that have not been killed.
	Live []*Worker

	retired []*Worker
	dir     string
	notes   *history.Recorder
	logs    []*history.Log
}

// Worker is one process, which runs this program again.
type Worker struct {
	Spec worker.Spec
	Log  *history.Log

	cmd    *exec.Cmd
	input  io.Closer
	stderr string
	exited chan struct{}
}

// NewCrew returns a crew without workers, whose files go in dir.
func NewCrew(dir string) (*Crew, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "suite.jsonl")
	notes, err := history.NewRecorder(path)
	if err != nil {
		return nil, err
	}
	return &Crew{dir: dir, notes: notes, logs: []*history.Log{history.Follow("suite", path)}}, nil
}

// Note puts a fault, or its end, into the history, and returns the time.
func (c *Crew) Note(format string, args ...any) history.Time {
	c.notes.Note(history.Input{Kind: history.Fault, Data: fmt.Sprintf(format, args...)}, history.Output{Result: history.OK})
	return history.Now()
}

// Begin puts a call of the suite's own into the history. Call end when it has returned.
func (c *Crew) Begin(in history.Input) (end func(history.Output)) { return c.notes.Begin(in) }

// Start starts a worker, and names it.
func (c *Crew) Start(spec worker.Spec) (*Worker, error) {
	spec.Process = fmt.Sprint("w", len(c.logs))
	spec.Log = filepath.Join(c.dir, spec.Process+".jsonl")
	w := &Worker{
		Spec: spec, Log: history.Follow(spec.Process, spec.Log),
		stderr: filepath.Join(c.dir, spec.Process+".log"), exited: make(chan struct{}),
	}
	if err := w.start(); err != nil {
		return nil, fmt.Errorf("start worker %s: %w", spec.Process, err)
	}
	c.Live, c.logs = append(c.Live, w), append(c.logs, w.Log)
	return w, nil
}

func (w *Worker) start() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	spec, err := json.Marshal(w.Spec)
	if err != nil {
		return err
	}
	stderr, err := os.Create(w.stderr)
	if err != nil {
		return err
	}
	defer stderr.Close()
	w.cmd = exec.Command(self)
	w.cmd.Env = append(os.Environ(), worker.Variable+"="+string(spec))
	w.cmd.Stderr, w.cmd.SysProcAttr = stderr, ownGroup()
	if w.input, err = w.cmd.StdinPipe(); err != nil {
		return err
	}
	if err := w.cmd.Start(); err != nil {
		return err
	}
	go func() {
		_ = w.cmd.Wait() // ProcessState keeps the result
		close(w.exited)
	}()
	return nil
}

// Freeze stops the worker, and reads its history to the end.
func (w *Worker) Freeze() error {
	if err := freeze(w.cmd.Process); err != nil {
		return w.failure(fmt.Sprint("cannot be frozen: ", err))
	}
	return w.Log.Read()
}

// Thaw undoes Freeze.
func (w *Worker) Thaw() error { return thaw(w.cmd.Process) }

// failure describes a worker that went wrong, with the last that it printed.
func (w *Worker) failure(what string) error {
	text, _ := os.ReadFile(w.stderr) // what is missing is simply not shown
	return fmt.Errorf("worker %s %s; %s ends:\n%s", w.Spec.Process, what, w.stderr, text[max(0, len(text)-1500):])
}

// Kill sends SIGKILL to each of workers, and returns when they are gone.
func (c *Crew) Kill(workers ...*Worker) {
	workers = slices.Clone(workers) // it may be Live itself
	for _, w := range workers {
		_ = w.cmd.Process.Kill() // fails only if it has exited
	}
	for _, w := range workers {
		<-w.exited
	}
	c.Live = slices.DeleteFunc(c.Live, func(w *Worker) bool { return slices.Contains(workers, w) })
}

// Retire asks one worker to exit, as in a rolling deploy. Dismiss waits for it.
func (c *Crew) Retire(w *Worker) {
	_ = w.input.Close() // fails only if it has exited
	c.Live, c.retired = slices.DeleteFunc(c.Live, func(live *Worker) bool { return live == w }), append(c.retired, w)
}

// Dismiss asks the live workers to exit, and reports any that hangs or fails.
func (c *Crew) Dismiss(ctx context.Context) error {
	for _, w := range c.Live {
		_ = w.input.Close() // fails only if it has exited
	}
	for _, w := range slices.Concat(c.Live, c.retired) {
		select {
		case <-w.exited:
			if !w.cmd.ProcessState.Success() {
				return w.failure("ended with " + w.cmd.ProcessState.String())
			}
		case <-time.After(Patience):
			return w.failure("does not stop")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Close kills whoever is left, and returns the whole history.
func (c *Crew) Close() ([]history.Op, error) {
	c.Kill(slices.Concat(c.Live, c.retired)...)
	err := errors.Join(c.notes.Close(), c.read())
	return history.Merge(c.logs...), err
}

func (c *Crew) read() error {
	for _, l := range c.logs {
		if err := l.Read(); err != nil {
			return err
		}
	}
	return nil
}

// Calls counts the calls read so far.
func (c *Crew) Calls() (n int) {
	for _, l := range c.logs {
		n += len(l.Ops)
	}
	return n
}

// Since yields the calls, among those read so far, that had not returned at t.
// Each process's calls come in order.
func (c *Crew) Since(t history.Time) iter.Seq[*history.Op] {
	return func(yield func(*history.Op) bool) {
		for _, l := range c.logs {
			for i := range l.Ops {
				if l.Ops[i].Return >= t && !yield(&l.Ops[i]) {
					return
				}
			}
		}
	}
}

// Await reads the history as it grows, until done is true. It fails after
// Patience, or when a worker exits unasked.
func (c *Crew) Await(ctx context.Context, what string, done func() bool) error {
	return c.AwaitFor(ctx, Patience, what, done)
}

// AwaitFor is Await with another limit.
func (c *Crew) AwaitFor(ctx context.Context, limit time.Duration, what string, done func() bool) error {
	for start := time.Now(); ; {
		if err := c.read(); err != nil || done() {
			return err
		}
		for _, w := range c.Live {
			select {
			case <-w.exited:
				return w.failure("ended unasked with " + w.cmd.ProcessState.String())
			default:
			}
		}
		if time.Since(start) > limit {
			return fmt.Errorf("waited %v for %s", limit, what)
		}
		if !pause.For(ctx, 15*time.Millisecond) {
			return ctx.Err()
		}
	}
}
