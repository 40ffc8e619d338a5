package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	_ "modernc.org/sqlite" // the driver

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/sqlstore"
	"github.com/fencepost/fencepost/redislease"
)

const thread = "thread/42"

// outcome is how the takeover ended.
type outcome struct {
	steps  []string // every node that ran, in order
	output string   // of the graph, on B
	errA   error
	last   fencedstore.Checkpoint
}

// takeover plays the worst case. While A waits for an approval, Redis loses its
// data, so B is granted the thread while A still believes that it holds it.
func takeover(ctx context.Context, out io.Writer) (o outcome, err error) {
	server, err := miniredis.Run()
	if err != nil {
		return o, err
	}
	defer server.Close()
	dir, err := os.MkdirTemp("", "fencepost-eino-")
	if err != nil {
		return o, err
	}
	defer os.RemoveAll(dir)

	ran := func(step string) {
		o.steps = append(o.steps, step)
		fmt.Fprintln(out, step)
	}
	workers := map[string]*worker{}
	for _, name := range []string{"A", "B"} {
		k, stop, err := startWorker(ctx, name, server.Addr(), filepath.Join(dir, "checkpoints.db"), ran)
		if err != nil {
			return o, err
		}
		defer stop()
		workers[name] = k
	}

	approvals := 0
	_, o.errA = workers["A"].run(ctx, thread, "a post", func(context.Context) error {
		if approvals++; approvals > 1 {
			return errors.New("its stale checkpoint was accepted")
		}
		fmt.Fprintln(out, "A is interrupted. Redis loses its data, and B takes the thread.")
		server.FlushAll()
		if o.output, err = workers["B"].run(ctx, thread, "", func(context.Context) error { return nil }); err != nil {
			return err
		}
		fmt.Fprintf(out, "B finishes with %q. A resumes, unaware.\n", o.output)
		return nil
	})
	if err != nil {
		return o, fmt.Errorf("worker B: %w", err)
	}
	var fenced *fencedstore.FencedError
	if !errors.As(o.errA, &fenced) {
		return o, errors.Join(errors.New("worker A was not refused"), o.errA)
	}
	fmt.Fprintln(out, "A is refused:", fenced)
	o.last, err = workers["B"].store.Get(ctx, thread)
	return o, err
}

// startWorker gives a worker connections of its own, which stop closes.
func startWorker(ctx context.Context, name, redisAddr, file string, ran func(string)) (k *worker, stop func(), err error) {
	quiet := slog.New(slog.DiscardHandler)
	graph, err := newGraph(ctx, name, ran)
	if err != nil {
		return nil, nil, err
	}
	db, err := sql.Open("sqlite", file)
	if err != nil {
		return nil, nil, err
	}
	store, err := sqlstore.New(db, sqlstore.SQLite, fencedstore.Options{Logger: quiet})
	if err == nil {
		err = store.Migrate(ctx)
	}
	if err != nil {
		return nil, nil, errors.Join(err, db.Close())
	}
	rdb := redis.NewClient(&redis.Options{Addr: redisAddr})
	// The TTL is long so that no renewal tells A of its loss before the store does.
	leases, err := redislease.New(rdb, redislease.Options{Owner: name, TTL: time.Hour, Logger: quiet})
	if err != nil {
		return nil, nil, errors.Join(err, rdb.Close(), db.Close())
	}
	return &worker{leases, store, graph}, func() { _ = errors.Join(leases.Close(), rdb.Close(), db.Close()) }, nil
}
