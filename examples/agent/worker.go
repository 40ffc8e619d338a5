package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"log/slog"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

const (
	fleetName   = "support"
	concurrency = 2 // threads that one worker runs at once
	tenantCap   = 2 // threads that one tenant runs at once, on all workers together
	// These are short to keep the demonstration short. The defaults suit production.
	ttl           = 2 * time.Second
	takeoverDelay = 500 * time.Millisecond
)

// services is the world outside, which no fence covers.
type services interface {
	// Send pays or mails. It acts on the first request with each key, and on no other.
	Send(ctx context.Context, thread, key, effect string) error
	// Approved reports whether a person has approved the thread's refund.
	Approved(ctx context.Context, thread string) (bool, error)
}

type agent struct {
	leases  *redislease.Client
	store   fencedstore.Store
	outside services
	log     *log.Logger
}

// work is one worker process. It runs threads until ctx ends.
func work(ctx context.Context, rdb *redis.Client, prefix, name string, outside services, log *log.Logger) error {
	quiet := slog.New(slog.DiscardHandler) // report says it all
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
	a := agent{leases, store, outside, log}
	threads, err := fleet.New(rdb, leases, fleetName, fleet.Options{
		Prefix: prefix, Concurrency: concurrency, Logger: quiet, OnEvent: a.report,
	})
	if err != nil {
		return err
	}
	return threads.Run(ctx, a.runThread)
}

// runThread runs the thread TENANT/ID under one of its tenant's permits.
func (a agent) runThread(ctx context.Context, lease *redislease.Lease) error {
	context.AfterFunc(ctx, func() {
		if cause := context.Cause(ctx); errors.Is(cause, fleet.ErrCancelled) {
			a.log.Printf("%s  is told: %v", lease.Name(), cause)
		}
	})
	tenant, _, _ := strings.Cut(lease.Name(), "/")
	// The lease's context outlasts a shutdown or a cancel, so a step in flight is finished and saved.
	err := fleet.DoWithPermit(lease.Context(), "tenant:"+tenant, tenantCap, func(stepCtx context.Context) error {
		return a.advance(ctx, stepCtx, lease)
	})
	if errors.Is(err, redislease.ErrHeld) { // returning it leaves the slot to other tenants
		a.log.Printf("%s  sleeps: its tenant is at its cap", lease.Name())
	}
	return err
}

// advance takes a thread on from its last checkpoint. It begins no step after ctx has ended.
func (a agent) advance(ctx, stepCtx context.Context, lease *redislease.Lease) error {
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
		a.log.Printf("%s  resumes at %q, with %q already checkpointed", s.Thread, s.Next, strings.Join(s.Path, ", "))
	}

	for s.Next != end {
		if err := ctx.Err(); err != nil {
			return err
		}
		if s.Next == approve {
			if approved, err := a.outside.Approved(ctx, s.Thread); err != nil {
				return err
			} else if !approved {
				a.log.Printf("%s  sleeps: a person must approve its refund", s.Thread)
				return fleet.After(24 * time.Hour) // whoever approves also calls Add, which wakes it
			}
		}
		if s, err = a.step(stepCtx, s); err != nil {
			return err
		}
		data, err := json.Marshal(s)
		if err != nil {
			return err
		}
		if _, err := w.Save(stepCtx, data); err != nil {
			return err
		}
		fleet.Progressed(ctx)
	}
	return nil
}

func (a agent) step(ctx context.Context, s state) (state, error) {
	next, effect, err := s.step()
	if err == nil && effect != "" {
		// A crash before the checkpoint repeats the call, so the call carries a key.
		err = a.outside.Send(ctx, s.Thread, s.effectKey(), effect)
	}
	return next, err
}

func (a agent) report(e fleet.Event) {
	switch {
	case e.Kind == fleet.Started && e.Takeover:
		a.log.Printf("%s  takes over, with token %d", e.Name, e.Token)
	case e.Kind == fleet.Started:
		a.log.Printf("%s  starts, with token %d", e.Name, e.Token)
	case e.Kind == fleet.Finished:
		a.log.Printf("%s  finishes", e.Name)
	case e.Kind == fleet.Cancelled:
		a.log.Printf("%s  has saved its step, and stops", e.Name)
	case e.Kind == fleet.Failed, e.Kind == fleet.GaveUp:
		a.log.Printf("%s  fails: %v", e.Name, e.Err)
	}
}
