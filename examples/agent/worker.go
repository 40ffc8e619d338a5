package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

const (
	fleetName   = "support"
	concurrency = 2
	// These are short to keep the demonstration short. The defaults suit production.
	ttl           = 2 * time.Second
	takeoverDelay = 500 * time.Millisecond
)

// work is one worker process. It runs threads until ctx ends.
func work(ctx context.Context, url, prefix, name string, stage *stage) error {
	rdb, err := connect(url)
	if err != nil {
		return err
	}
	defer rdb.Close()

	quiet := slog.New(slog.DiscardHandler) // the timeline says it all
	leases, err := redislease.New(rdb, redislease.Options{
		Prefix: prefix, Owner: name, TTL: ttl, TakeoverDelay: takeoverDelay, Logger: quiet,
	})
	if err != nil {
		return err
	}
	defer leases.Close()
	store, err := fencedstore.NewRedis(rdb, fencedstore.Options{Prefix: prefix, Logger: quiet})
	if err != nil {
		return err
	}
	threads, err := fleet.New(rdb, leases, fleetName, fleet.Options{
		Prefix: prefix, Concurrency: concurrency, Logger: quiet, OnEvent: stage.onEvent,
	})
	if err != nil {
		return err
	}

	a := agent{store: store, outbox: newOutbox(rdb, prefix), stage: stage}
	return threads.Run(ctx, a.runThread)
}

type agent struct {
	store  fencedstore.Store
	outbox outbox
	stage  *stage // narrates, and makes steps slow
}

// runThread takes a thread from its last checkpoint to its end.
func (a agent) runThread(ctx context.Context, lease *redislease.Lease) error {
	// From here on the store refuses every earlier holder.
	w, err := fencedstore.Open(ctx, a.store, lease)
	if err != nil {
		return err
	}
	s := newState(lease.Name())
	if last := w.Last(); last.Exists {
		if err := json.Unmarshal(last.Data, &s); err != nil {
			return err
		}
	}
	a.stage.begin(lease, s)

	for s.Next != end {
		if err := ctx.Err(); err != nil {
			return err
		}
		next, effect, err := s.step()
		if err != nil {
			return err
		}
		// No fence covers the outside world. A crash before the checkpoint repeats
		// the call, so the call carries a key by which its receiver knows a repeat.
		var repeat bool
		if effect != "" {
			if repeat, err = a.outbox.send(ctx, s.effectKey(), effect); err != nil {
				return err
			}
		}
		if err := a.stage.midStep(ctx, lease, a.store, s, repeat); err != nil {
			return err
		}
		data, err := json.Marshal(next)
		if err != nil {
			return err
		}
		// The lease's context outlasts a shutdown, so a finished step is still saved.
		if _, err := w.Save(lease.Context(), data); err != nil {
			return err
		}
		s = next
	}
	return nil
}

func connect(url string) (*redis.Client, error) {
	opts, err := redis.ParseURL(url)
	if err != nil {
		// The parser's own error may quote a password.
		return nil, errBadURL
	}
	return redis.NewClient(opts), nil
}
