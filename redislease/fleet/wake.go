package fleet

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/fencepost/fencepost/internal/subscription"
)

// quietFor is how long a subscription may be silent before it is pinged.
const quietFor = 30 * time.Second

// waker wakes a loop at the earliest time that anyone has asked for
// since its last reset. The loop resets it before each call, so a message that
// arrives during the call is not lost.
type waker struct {
	moved chan struct{}

	mu sync.Mutex
	at time.Time // zero when it is not set
}

func newWaker() *waker { return &waker{moved: make(chan struct{}, 1)} }

func (k *waker) reset() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.at = time.Time{}
}

func (k *waker) wakeIn(d time.Duration) {
	at := time.Now().Add(d)
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.at.IsZero() || at.Before(k.at) {
		k.at = at
		select {
		case k.moved <- struct{}{}:
		default:
		}
	}
}

// wait returns when the earliest time has come or ctx ends.
func (k *waker) wait(ctx context.Context) {
	timer := time.NewTimer(longestDuration)
	defer timer.Stop()
	for {
		k.mu.Lock()
		if !k.at.IsZero() {
			timer.Reset(time.Until(k.at))
		}
		k.mu.Unlock()
		select {
		case <-k.moved:
		case <-timer.C:
			return
		case <-ctx.Done():
			return
		}
	}
}

// listen keeps a subscription to the worker's channel and the set's until ctx ends.
func (w *worker) listen(ctx context.Context) {
	refusedBefore := false
	subscription.Listener{
		Channel:   w.set.channelOf(w.id),
		Also:      []string{w.set.channel},
		PingAfter: quietFor,
		Up: func() {
			w.subscribed.Store(true)
			w.isNew.Store(true)
			w.waker.wakeIn(0) // for whatever was published before now
			w.auditor.wakeIn(0)
			for _, r := range w.snapshot() {
				r.requestCheck()
			}
		},
		Down: func(err error, refused bool) {
			if w.subscribed.Swap(false) {
				w.waker.wakeIn(w.opts.PollEvery)
			}
			if refused && !refusedBefore {
				refusedBefore = true
				w.log.Print(slog.LevelInfo, "fleet: cannot subscribe, so new names are found by polling", slog.Any("error", err))
			}
		},
		Message: func(payload string) {
			if name, ok := strings.CutPrefix(payload, checkPrefix); ok {
				w.requestCheck(name)
				return
			}
			wait, _ := strconv.ParseInt(payload, 10, 64) // anything else means "look now"
			w.waker.wakeIn(time.Duration(wait) * time.Microsecond)
		},
	}.Keep(ctx, w.rdb)
}

// requestCheck passes a hint on, if this worker is running the name.
func (w *worker) requestCheck(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if r := w.runs[name]; r != nil {
		r.requestCheck()
	}
}
