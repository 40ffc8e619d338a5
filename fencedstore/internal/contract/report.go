package contract

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/fencepost/fencepost/internal/notify"
)

// Kind has the values of fencedstore.EventKind.
type Kind int

// The outcomes of a call.
const (
	Opened Kind = iota + 1
	Saved
	Deleted
	Repeated
	Fenced
	Conflict
	KeyReused
	TooLarge
	UnknownOutcome
	Failed
)

var kinds = [...]struct {
	name    string
	message string
	level   slog.Level
}{
	Opened:         {"opened", "checkpoint opened", slog.LevelDebug},
	Saved:          {"saved", "checkpoint saved", slog.LevelDebug},
	Deleted:        {"deleted", "checkpoint deleted", slog.LevelDebug},
	Repeated:       {"repeated", "checkpoint write repeated", slog.LevelDebug},
	Fenced:         {"fenced", "checkpoint refused: fenced", slog.LevelWarn},
	Conflict:       {"conflict", "checkpoint refused: version conflict", slog.LevelWarn},
	KeyReused:      {"key_reused", "checkpoint refused: key reused", slog.LevelWarn},
	TooLarge:       {"too_large", "checkpoint refused: too large", slog.LevelWarn},
	UnknownOutcome: {"unknown_outcome", "checkpoint outcome unknown", slog.LevelWarn},
	Failed:         {"failed", "checkpoint call failed", slog.LevelWarn},
}

func (k Kind) String() string {
	if k < Opened || k > Failed {
		return "unknown"
	}
	return kinds[k].name
}

// Call is one call of Fence, Put or Delete that has ended.
type Call struct {
	Op       string
	Name     string
	Token    int64
	Version  int64
	Size     int
	Repeated bool // an earlier call had applied this write
	Start    time.Time
	Err      error
}

func (c *Call) kind() Kind {
	switch {
	case c.Err == nil && c.Repeated:
		return Repeated
	case c.Err == nil && c.Op == OpSave:
		return Saved
	case c.Err == nil && c.Op == OpDelete:
		return Deleted
	case c.Err == nil:
		return Opened
	case errors.Is(c.Err, ErrUnknownOutcome):
		return UnknownOutcome
	case errors.Is(c.Err, ErrFenced):
		return Fenced
	case errors.Is(c.Err, ErrConflict):
		return Conflict
	case errors.Is(c.Err, ErrKeyReused):
		return KeyReused
	case errors.Is(c.Err, ErrTooLarge):
		return TooLarge
	}
	return Failed
}

// event is the shape of fencedstore.Event.
type event[K ~int] = struct {
	Kind    K
	Op      string
	Name    string
	Token   int64
	Version int64
	Size    int
	Time    time.Time
	Latency time.Duration
	Err     error
}

// Reporter tells a logger and an OnEvent callback how each call ended, without
// waiting for either.
type Reporter struct {
	log  *notify.Log
	emit func(c Call, kind Kind, now time.Time)
}

// NewReporter takes the Logger and OnEvent of a fencedstore.Options. Either may
// be nil. A Reporter needs no closing.
func NewReporter[K ~int, E ~event[K]](logger *slog.Logger, onEvent func(E)) *Reporter {
	if logger == nil {
		logger = slog.Default()
	}
	r := &Reporter{log: notify.NewLog(logger)}
	if queue := notify.NewQueue(onEvent, logger); queue != nil {
		r.emit = func(c Call, kind Kind, now time.Time) {
			queue.Push(E{
				Kind: K(kind), Op: c.Op, Name: c.Name, Token: c.Token, Version: c.Version,
				Size: c.Size, Time: now, Latency: now.Sub(c.Start), Err: c.Err,
			}, c.Err == nil)
		}
	}
	return r
}

// Done reports a call, and returns its error wrapped as by Wrap.
func (r *Reporter) Done(ctx context.Context, c Call) error {
	c.Err = Wrap(c.Op, c.Name, c.Err)
	kind := c.kind()
	level := kinds[kind].level
	if kind == Failed && errors.Is(c.Err, context.Canceled) && ctx.Err() != nil {
		level = slog.LevelDebug // the caller asked for it, and nothing was written
	}
	if r.emit != nil {
		r.emit(c, kind, time.Now())
	}
	if r.log.Enabled(level) {
		r.log.Print(level, kinds[kind].message, c.attrs()...)
	}
	return c.Err
}

func (c *Call) attrs() []slog.Attr {
	attrs := []slog.Attr{
		slog.String("op", c.Op),
		slog.String("name", shorten(c.Name)),
		slog.Int64("token", c.Token),
		slog.Int("size", c.Size),
		slog.Duration("latency", time.Since(c.Start)),
	}
	if c.Err != nil {
		return append(attrs, slog.Any("error", c.Err))
	}
	return append(attrs, slog.Int64("version", c.Version))
}
