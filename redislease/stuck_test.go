package redislease_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/fencepost/fencepost/redislease"
)

// logLines is a log's destination.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestAStuckHolderShows(t *testing.T) {
	for _, tokens := range []redislease.TokenMode{redislease.TokensClock, redislease.TokensCounter} {
		t.Run(tokens.String(), func(t *testing.T) {
			const ttl = time.Second
			r, logged, began := onReal(t), make(logLines, 100), time.Now()
			holder := r.client(options{Owner: "stuck", Tokens: tokens})
			lease := r.take(holder, "n")
			for i := range 5 {
				c := r.client(options{Owner: fmt.Sprint("web-", i), TTL: ttl, Tokens: tokens, Logger: slog.New(slog.NewTextHandler(logged, nil))})
				acquireAsync(t.Context(), c, "n", redislease.WithLabel(fmt.Sprint("request ", i)))
				r.awaitWaiters(holder, "n", i+1)
			}
			for range 5 {
				r.mentions(fmt.Errorf("%s", <-logged), fmt.Sprintf("holder=stuck token=%d held_for=", lease.Token()))
			}

			status := r.status(holder, "n")
			waiters, err := holder.Waiters(t.Context(), "n")
			r.must(err)
			if status.WaitedFor < ttl/2 || status.HeldFor < ttl || max(status.HeldFor, status.WaitedFor) > time.Since(began)+ttl || status.FirstWaiter != "web-0" {
				t.Errorf("got %+v", status)
			}
			for i, w := range waiters {
				if w.Owner != fmt.Sprint("web-", i) || w.Label != fmt.Sprint("request ", i) || w.WaitedFor < ttl/2 {
					t.Errorf("waiter %d is %+v", i, w)
				}
			}
			_, err = holder.Acquire(t.Context(), "n", redislease.WithWaitLimit(ttl)) // meanwhile the others send heartbeats
			r.mentions(err, "s so far")
			if len(waiters) != 5 || len(logged) > 0 {
				t.Errorf("%d waiters, and %d more lines logged", len(waiters), len(logged))
			}
		})
	}
}

func TestAClientsLimitsHoldUnlessACallHasItsOwn(t *testing.T) {
	r := onReal(t)
	c := r.client(options{WaitLimit: time.Millisecond, StallLimit: 50 * time.Millisecond})
	unlimited := r.take(c, "n", redislease.WithStallLimit(redislease.NoLimit))
	patient := acquireAsync(t.Context(), c, "n", redislease.WithWaitLimit(redislease.NoLimit))
	r.awaitWaiters(c, "n", 1)
	r.lostFor(r.take(c, "other"), redislease.ReasonStalled)
	_, err := c.Acquire(t.Context(), "n")
	r.is(err, redislease.ErrHeld)
	r.is(c.DoAll(t.Context(), []string{"m", "n"}, func(context.Context, *redislease.Group) error { return nil }), redislease.ErrHeld)
	r.release(unlimited)
	r.granted(patient)

	for _, opts := range []options{{WaitLimit: -1}, {StallLimit: -1}} {
		if err := opts.Validate(); err == nil || !strings.Contains(err.Error(), "Limit -1ns is negative") {
			t.Errorf("got %v", err)
		}
	}
}
