package sqlstore_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/sqlstore"
)

// connect returns a store in PostgreSQL.
func connect(ctx context.Context, url string) (*sqlstore.Store, error) {
	db, err := sql.Open("pgx", url) // import _ "github.com/jackc/pgx/v5/stdlib"
	if err != nil {
		return nil, err
	}
	store, err := sqlstore.New(db, sqlstore.Postgres, fencedstore.Options{})
	if err != nil {
		return nil, err
	}
	return store, store.Migrate(ctx)
}

func ExampleNew() {
	ctx := context.Background()
	store, err := connect(ctx, "postgres://app@db.internal/app")
	if err != nil {
		log.Fatal(err)
	}
	w, err := fencedstore.Open(ctx, store, fencedstore.Static("thread/42", 17)) // or a lease
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(w.Save(ctx, []byte("step 1")))
}

// inMemory returns a store in SQLite, beside an application's table.
func inMemory(ctx context.Context) (*sql.DB, *sqlstore.Store) {
	db, err := sql.Open("sqlite", ":memory:") // import _ "modernc.org/sqlite"
	if err != nil {
		log.Fatal(err)
	}
	db.SetMaxOpenConns(1) // each connection would be a database of its own
	store, err := sqlstore.New(db, sqlstore.SQLite, fencedstore.Options{})
	if err != nil {
		log.Fatal(err)
	}
	_, err = db.ExecContext(ctx, `CREATE TABLE orders (id INT, status TEXT); INSERT INTO orders VALUES (42, 'new')`)
	if err = errors.Join(err, store.Migrate(ctx)); err != nil {
		log.Fatal(err)
	}
	return db, store
}

func printOrder(ctx context.Context, db *sql.DB) {
	var status string
	if err := db.QueryRowContext(ctx, `SELECT status FROM orders`).Scan(&status); err != nil {
		log.Fatal(err)
	}
	fmt.Println("the order is", status)
}

func Example() {
	ctx := context.Background()
	db, store := inMemory(ctx)
	defer db.Close()

	// Static stands in for a lease, here and below.
	first, err := fencedstore.Open(ctx, store, fencedstore.Static("thread/42", 17))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(first.Save(ctx, []byte("step 1")))

	second, err := fencedstore.Open(ctx, store, fencedstore.Static("thread/42", 19))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("resuming after", string(second.Last().Data))
	fmt.Println(first.Save(ctx, []byte("step 2")))
	// Output:
	// 1 <nil>
	// resuming after step 1
	// 0 fencedstore: save "thread/42": token 17 is below the fence 19: the lease has moved on
}

// An existing table needs no new column, and its statements do not change.
func ExampleStore_Guard() {
	ctx := context.Background()
	db, store := inMemory(ctx)
	defer db.Close()

	setStatus := func(lease fencedstore.Holder, status string) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if err := store.Guard(ctx, tx, lease); err != nil { // the only new step
			return err
		}
		if _, err := tx.ExecContext(ctx, `UPDATE orders SET status = $1 WHERE id = 42`, status); err != nil {
			return err
		}
		return tx.Commit()
	}

	fmt.Println(setStatus(fencedstore.Static("order/42", 19), "shipped"))
	fmt.Println(setStatus(fencedstore.Static("order/42", 17), "cancelled"))
	printOrder(ctx, db)
	// Output:
	// <nil>
	// fencedstore: fence "order/42": token 17 is below the fence 19: the lease has moved on
	// the order is shipped
}

func ExampleStore_PutTx() {
	ctx := context.Background()
	db, store := inMemory(ctx)
	defer db.Close()
	lease := fencedstore.Static("order/42", 17)

	pay := func(last fencedstore.Checkpoint) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if err := store.Guard(ctx, tx, lease); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `UPDATE orders SET status = 'paid' WHERE id = 42`); err != nil {
			return err
		}
		next := fencedstore.Write{Name: lease.Name(), Token: lease.Token(), Expect: last.Version, Data: []byte("paid")}
		if _, err := store.PutTx(ctx, tx, next); err != nil {
			return err
		}
		return tx.Commit()
	}

	last, err := store.Fence(ctx, lease.Name(), lease.Token())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(pay(last))
	fmt.Println("a second run is refused:", errors.Is(pay(last), fencedstore.ErrConflict))
	printOrder(ctx, db)
	// Output:
	// <nil>
	// a second run is refused: true
	// the order is paid
}

func ExamplePgx() {
	ctx := context.Background()
	lease := fencedstore.Static("order/42", 17)
	pool, err := pgxpool.New(ctx, "postgres://app@db.internal/app")
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	store, err := sqlstore.New(stdlib.OpenDBFromPool(pool), sqlstore.Postgres, fencedstore.Options{})
	if err != nil {
		log.Fatal(err)
	}
	err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if err := store.Guard(ctx, sqlstore.Pgx(tx), lease); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `UPDATE orders SET status = 'shipped' WHERE id = 42`)
		return err
	})
	fmt.Println(err)
}

func ExampleStore_Names() {
	ctx := context.Background()
	db, store := inMemory(ctx)
	defer db.Close()
	for _, name := range []string{"thread/2", "order/1", "thread/1"} {
		if _, err := store.Put(ctx, fencedstore.Write{Name: name, Token: 1}); err != nil {
			log.Fatal(err)
		}
	}

	for name, err := range store.Names(ctx, "thread/") {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(name)
	}
	// Output:
	// thread/1
	// thread/2
}

func ExampleStore_Sweep() {
	ctx := context.Background()
	db, store := inMemory(ctx)
	defer db.Close()

	for range time.Tick(time.Hour) {
		if _, err := store.Sweep(ctx); err != nil {
			log.Print(err)
		}
	}
}
