// Eino interrupts a CloudWeGo Eino graph on one worker, resumes it on another,
// and shows the store refusing the first. It needs only Go: leases are in an
// embedded Redis, and checkpoints in an SQLite database in memory.
//
// worker.go is the part to copy, and graph.go the part to replace.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	_ "modernc.org/sqlite" // the driver

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/sqlstore"
	"github.com/fencepost/fencepost/redislease"
)

const thread = "thread/42"

func main() {
	if err := takeover(context.Background(), os.Stdout); err != nil {
		log.Fatal("eino: ", err)
	}
}

// takeover plays the worst case. While A waits for an approval, Redis loses its
// data, so B is granted the thread while A still believes that it holds it.
func takeover(ctx context.Context, out io.Writer) error {
	server, err := miniredis.Run()
	if err != nil {
		return err
	}
	defer server.Close()
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer rdb.Close()
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return err
	}
	defer db.Close()
	db.SetMaxOpenConns(1) // each connection would have a database of its own
	quiet := slog.New(slog.DiscardHandler)
	store, err := sqlstore.New(db, sqlstore.SQLite, fencedstore.Options{Logger: quiet})
	if err != nil {
		return err
	}
	if err := store.Migrate(ctx); err != nil {
		return err
	}
	run := func(name, input string, approve func(context.Context) error) (string, error) {
		graph, err := newGraph(ctx, name, func(step string) { fmt.Fprintln(out, step) })
		if err != nil {
			return "", err
		}
		// The TTL is long so that no renewal tells A of its loss before the store does.
		leases, err := redislease.New(rdb, redislease.Options{Owner: name, TTL: time.Hour, Logger: quiet})
		if err != nil {
			return "", err
		}
		defer leases.Close()
		return (&worker{leases, store, graph}).run(ctx, thread, input, approve)
	}

	_, err = run("A", "a post", func(context.Context) error {
		fmt.Fprintln(out, "A is interrupted. Redis loses its data, and B takes the thread.")
		server.FlushAll()
		output, err := run("B", "", func(context.Context) error { return nil })
		fmt.Fprintf(out, "B finishes with %q. A resumes, unaware.\n", output)
		return err
	})
	fenced, refused := errors.AsType[*fencedstore.FencedError](err)
	if !refused || !errors.Is(err, redislease.ErrLost) {
		return errors.Join(errors.New("worker A was not refused"), err)
	}
	fmt.Fprintln(out, "A is refused:", fenced)
	return nil
}
