package fleet

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/pause"
)

// quietFor is how long a subscription may be silent before it is pinged, and
// how long a worker waits to ask again for one that Redis refused.
const quietFor = 30 * time.Second

// alarm wakes the claim loop at the earliest time that anyone has asked for
// since its last reset. The loop resets it before each claim, so a message that
// arrives during the claim is not lost.
type alarm struct {
	subscribed atomic.Bool
	moved      chan struct{}

	mu sync.Mutex
	at time.Time // zero when it is not set
}

func newAlarm() *alarm { return &alarm{moved: make(chan struct{}, 1)} }

func (a *alarm) reset() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.at = time.Time{}
}

func (a *alarm) ringIn(d time.Duration) {
	at := time.Now().Add(d)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.at.IsZero() || at.Before(a.at) {
		a.at = at
		select {
		case a.moved <- struct{}{}:
		default:
		}
	}
}

// wait returns when the alarm rings or ctx ends.
func (a *alarm) wait(ctx context.Context) {
	timer := time.NewTimer(longestDuration)
	defer timer.Stop()
	for {
		a.mu.Lock()
		if !a.at.IsZero() {
			timer.Reset(time.Until(a.at))
		}
		a.mu.Unlock()
		select {
		case <-a.moved:
		case <-timer.C:
			return
		case <-ctx.Done():
			return
		}
	}
}

// listen keeps a subscription to the set's channel until ctx ends.
func (w *worker) listen(ctx context.Context) {
	for refusedBefore := false; ; {
		err := w.subscription(ctx)
		if w.alarm.subscribed.Swap(false) {
			w.alarm.ringIn(w.opts.PollEvery)
		}
		wait := time.Second
		if !batch.Transient(err) {
			wait = quietFor
			if !refusedBefore && ctx.Err() == nil {
				w.log.Print(slog.LevelInfo, "fleet: cannot subscribe, so new names are found by polling", slog.Any("error", err))
			}
			refusedBefore = true
		}
		if !pause.For(ctx, jitter(wait)) {
			return
		}
	}
}

// subscription passes messages to the alarm until its connection fails.
func (w *worker) subscription(ctx context.Context) error {
	sub := w.rdb.Subscribe(ctx)
	defer sub.Close()
	// Only Close interrupts a read.
	defer context.AfterFunc(ctx, func() { _ = sub.Close() })()
	if err := sub.Subscribe(ctx, w.set.channel); err != nil {
		return err
	}

	for patience := callTimeout; ; {
		message, err := sub.ReceiveTimeout(ctx, patience)
		if errors.Is(err, os.ErrDeadlineExceeded) && patience == quietFor {
			patience = callTimeout
			if err = sub.Ping(ctx); err == nil {
				continue
			}
		}
		if err != nil {
			return err
		}
		patience = quietFor

		switch m := message.(type) {
		case *redis.Subscription:
			w.alarm.subscribed.Store(true)
			w.alarm.ringIn(0) // for whatever was published before now
		case *redis.Message:
			micros, _ := strconv.ParseInt(m.Payload, 10, 64) // anything else means "look now"
			w.alarm.ringIn(time.Duration(micros) * time.Microsecond)
		}
	}
}
