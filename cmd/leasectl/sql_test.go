package main

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/fencepost/fencepost/cmd/leasectl/internal/database"
	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/sqlservers"
)

// pgwrite is a program that knows nothing of leases. It runs its argument in
// the database of $DATABASE, with $PGOPTIONS, and prints what that selects.
func pgwrite() {
	if err := func(ctx context.Context) error {
		config, err := pgconn.ParseConfig(os.Getenv("DATABASE"))
		if err != nil {
			return err
		}
		if config.RuntimeParams["options"] == "" {
			delete(config.RuntimeParams, "options") // as libpq does
		}
		conn, err := pgconn.ConnectConfig(ctx, config)
		if err != nil {
			return err
		}
		defer conn.Close(ctx)
		results, err := conn.Exec(ctx, os.Args[1]).ReadAll()
		for _, result := range results {
			for _, row := range result.Rows {
				fmt.Printf("%s\n", bytes.Join(row, []byte(" ")))
			}
		}
		return err
	}(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// fleet work outlives a password.
func TestDatabasesPasswordFileIsReadAgain(t *testing.T) {
	t.Parallel()
	address, err := url.Parse(sqlservers.Postgres(t).DSN())
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "pgpass")
	use := func(password string) {
		if err := os.WriteFile(file, []byte("*:*:*:*:"+password+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	first, _ := address.User.Password()
	use(first)
	address.User = url.User(address.User.Username())
	db, err := database.Open(address.String()+"&passfile="+url.QueryEscape(file), database.Existing, 0, fencedstore.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	db.Pool.SetMaxIdleConns(0)
	if _, err := db.Pool.ExecContext(t.Context(), "ALTER ROLE CURRENT_USER PASSWORD 'second'"); err != nil {
		t.Fatal(err)
	}
	use("second")
	if err := db.Pool.PingContext(t.Context()); err != nil {
		t.Error(err)
	}
}

// prepareDatabase starts the server that a script asks for, or skips the script.
func (w *world) prepareDatabase(t *testing.T, script []byte) {
	switch {
	case bytes.Contains(script, []byte("\ndatabase postgres")):
		postgres := sqlservers.Postgres(t)
		w.sqlURL = postgres.DSN()
		if bytes.Contains(script, []byte("$POOLER")) {
			w.poolerURL = sqlservers.PgBouncer(t, postgres).DSN()
			w.deafPoolerURL = sqlservers.PgBouncer(t, postgres, "ignore_startup_parameters=options").DSN()
		}
	case bytes.Contains(script, []byte("\ndatabase mariadb")):
		dsn := sqlservers.MariaDB(t, "debug-no-sync").DSN()
		w.sqlURL = "mysql://" + strings.NewReplacer("tcp(", "", ")", "").Replace(dsn)
	}
}

func (w *world) useDatabase(ts *testscript.TestScript, _ bool, _ []string) {
	ts.Setenv("FENCEPOST_SQL_URL", w.sqlURL)
	ts.Setenv("DATABASE", w.sqlURL)
	ts.Setenv("POOLER", w.poolerURL)
	ts.Setenv("DEAF_POOLER", w.deafPoolerURL)
	if u, err := url.Parse(w.sqlURL); err == nil {
		ts.Setenv("SQL_HOST", u.Host)
	}
}

func openSQL(ts *testscript.TestScript) *database.Database {
	db, err := database.Open(ts.Getenv("FENCEPOST_SQL_URL"), database.Existing, 0, fencedstore.Options{Keep: 3})
	ts.Check(err)
	return db
}

func (w *world) runSQL(ts *testscript.TestScript, _ bool, args []string) {
	db := openSQL(ts)
	defer db.Close()
	statements := args[0]
	if statements == "stdout" {
		statements = ts.ReadFile("stdout")
	}
	_, err := db.Pool.Exec(statements)
	ts.Check(err)
}

func saveInSQL(ts *testscript.TestScript, _ bool, args []string) {
	db := openSQL(ts)
	defer db.Close()
	_, err := db.Store.Put(context.Background(), fencedstore.Write{Name: args[0], Token: 7, Expect: fencedstore.AnyVersion, Data: []byte(args[1])})
	ts.Check(err)
}
