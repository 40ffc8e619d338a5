package contract

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/fencepost/fencepost/internal/notify"
)

// Kind is how a call ended. Its values are public, through fencedstore.EventKind.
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
	DataLost
	ServerChanged // is no call's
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
	DataLost:       {"data_lost", "checkpoint data is lost", slog.LevelError},
	ServerChanged:  {name: "server_changed"},
}

func (k Kind) String() string {
	if k < Opened || k > ServerChanged {
		return "unknown"
	}
	return kinds[k].name
}

// Call is one call of Fence, Put or Delete.
type Call struct {
	Op       string
	Name     string
	Token    int64
	Version  int64
	Size     int
	Repeated bool // an earlier call had applied this write
	Start    time.Time
	Err      error
	Change   string // of the server, in place of all that

	span notify.Span
}

// Kind says how the call ended.
func (c *Call) Kind() Kind {
	switch {
	case c.Change != "":
		return ServerChanged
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
	case errors.Is(c.Err, ErrDataLost):
		return DataLost
	case errors.Is(c.Err, ErrConflict):
		return Conflict
	case errors.Is(c.Err, ErrKeyReused):
		return KeyReused
	case errors.Is(c.Err, ErrTooLarge):
		return TooLarge
	}
	return Failed
}

// Reporter tells a Trace hook, a logger and an OnEvent callback how each call
// ended. It waits only for the hook.
type Reporter struct {
	log   *notify.Log
	emit  func(Call)
	trace notify.TraceHook
}

// NewReporter takes the Logger, Trace and OnEvent of a store's options, any of which
// may be nil, and a function that makes a call's event. A Reporter needs no closing.
func NewReporter[Event any](logger *slog.Logger, trace notify.TraceHook, onEvent func(Event), event func(Call) Event) *Reporter {
	logger = cmp.Or(logger, slog.Default())
	r := &Reporter{log: notify.NewLog(logger), trace: trace}
	if queue := notify.NewQueue(onEvent, logger); queue != nil {
		r.emit = func(c Call) { queue.Push(event(c), c.Err == nil && c.Change == "") }
	}
	return r
}

// Log returns the log that it writes to.
func (r *Reporter) Log() *notify.Log { return r.log }

// ServerChanged reports a change that has been logged already.
func (r *Reporter) ServerChanged(change string) {
	if r.emit != nil {
		r.emit(Call{Change: change, Start: time.Now()})
	}
}

// Begin starts a call, which Done must end.
func (r *Reporter) Begin(ctx context.Context, op, name string, token int64) Call {
	return Call{Op: op, Name: name, Token: token, Start: time.Now(), span: notify.StartSpan(ctx, r.trace, r.log, op, name)}
}

// Done reports a call, and returns its error wrapped as by Wrap.
func (r *Reporter) Done(ctx context.Context, c Call) error {
	c.Err = Wrap(c.Op, c.Name, c.Err)
	c.span.End(c.Token, c.Err)
	kind := c.Kind()
	level := kinds[kind].level
	if kind == Failed && errors.Is(c.Err, context.Canceled) && ctx.Err() != nil {
		level = slog.LevelDebug // the caller asked for it, and nothing was written
	}
	if r.emit != nil {
		r.emit(c)
	}
	if r.log.Enabled(level) {
		r.log.Print(level, kinds[kind].message, c.attrs()...)
	}
	return c.Err
}

func (c *Call) attrs() []slog.Attr {
	attrs := []slog.Attr{
		slog.String("op", c.Op),
		slog.String("name", Shorten(c.Name)),
		slog.Int64("token", c.Token),
		slog.Int("size", c.Size),
		slog.Duration("latency", time.Since(c.Start)),
	}
	if c.Err != nil {
		return append(attrs, slog.Any("error", c.Err))
	}
	return append(attrs, slog.Int64("version", c.Version))
}
