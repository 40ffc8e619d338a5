package notify

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	burst  = 5
	window = 10 * time.Second
)

// Log writes to a slog.Logger without ever waiting for it. Above debug level
// it lets each message through five times in ten seconds and then reports the
// rest as a count, so an outage that hits 10,000 leases stays readable.
type Log struct {
	logger *slog.Logger
	queue  *Queue[slog.Record]

	mu     sync.Mutex
	counts map[topic]int // in the current window
	timer  *time.Timer   // ends the window
}

type topic struct {
	level   slog.Level
	message string
}

// NewLog returns a Log that writes to logger.
func NewLog(logger *slog.Logger) *Log {
	handle := func(r slog.Record) { _ = logger.Handler().Handle(context.Background(), r) }
	return &Log{logger: logger, queue: NewQueue(handle, nil)}
}

// Enabled reports whether a level is logged, so callers can skip building attributes.
func (l *Log) Enabled(level slog.Level) bool {
	return l.logger.Enabled(context.Background(), level)
}

// Print logs a constant message with its attributes.
func (l *Log) Print(level slog.Level, message string, attrs ...slog.Attr) {
	if l.Enabled(level) && (level <= slog.LevelDebug || l.admit(topic{level, message})) {
		l.push(level, message, attrs...)
	}
}

// Flush reports what is being counted, and waits until all is written or ctx ends.
func (l *Log) Flush(ctx context.Context) {
	l.endWindow()
	l.queue.Flush(ctx)
}

func (l *Log) push(level slog.Level, message string, attrs ...slog.Attr) {
	r := slog.NewRecord(time.Now(), level, message, 0)
	r.AddAttrs(attrs...)
	l.queue.Push(r, level <= slog.LevelDebug)
}

func (l *Log) admit(t topic) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.counts == nil {
		l.counts = map[topic]int{}
		l.timer = time.AfterFunc(window, l.endWindow)
	}
	l.counts[t]++
	return l.counts[t] <= burst
}

func (l *Log) endWindow() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.counts == nil {
		return
	}
	l.timer.Stop()
	for t, n := range l.counts {
		if n > burst {
			l.push(t.level, t.message, slog.Int("more_like_this", n-burst))
		}
	}
	l.counts = nil
}
