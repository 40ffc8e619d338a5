package fleet_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	_ "modernc.org/sqlite"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/sqlstore"
	"github.com/fencepost/fencepost/redislease/fleet"
)

func isFinished(state []byte) bool { return string(state) == "done" }

// refill adds every unfinished thread to the fleet.
func refill(ctx context.Context, store *sqlstore.Store, threads *fleet.Fleet) error {
	for name, err := range store.Names(ctx, "thread/") {
		if err != nil {
			return err
		}
		last, err := store.Get(ctx, name)
		if err != nil && !errors.Is(err, fencedstore.ErrNotFound) {
			return err
		}
		if last.Exists && !isFinished(last.Data) {
			if err := threads.Add(ctx, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// The set is only as durable as Redis. With checkpoints in SQL it can be rebuilt.
func Example_refill() {
	rdb, _, closeAll := connect()
	defer closeAll()
	ctx := context.Background()
	db, err := sql.Open("sqlite", ":memory:")
	check(err)
	defer db.Close()
	db.SetMaxOpenConns(1) // each connection would have a database of its own
	store, err := sqlstore.New(db, sqlstore.SQLite, fencedstore.Options{})
	check(err)
	check(store.Migrate(ctx))
	for name, state := range map[string]string{"thread/1": "done", "thread/2": "step 7"} {
		_, err := store.Put(ctx, fencedstore.Write{Name: name, Token: 1, Data: []byte(state)})
		check(err)
	}

	threads, err := fleet.New(rdb, nil, "threads", fleet.Options{}) // on a Redis that has lost everything
	check(err)
	check(refill(ctx, store, threads))
	for entry, err := range threads.List(ctx) {
		check(err)
		fmt.Println(entry.Name, entry.State)
	}
	// Output: thread/2 waiting
}
