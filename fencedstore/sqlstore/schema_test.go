package sqlstore_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/sqlstore"
)

func init() { children["migrator"] = migrateAndWrite }

func migrateAndWrite(f *fixture, _ []string) error {
	if err := f.Migrate(context.Background()); err != nil {
		return err
	}
	_, err := f.Put(context.Background(), fencedstore.Write{Name: "n", Token: 1, Expect: fencedstore.AnyVersion})
	return err
}

// bare returns a fixture whose tables have not been made.
func (e *engine) bare(t *testing.T, prefix string, settings ...string) *fixture {
	t.Helper()
	f := &fixture{engine: e, dsn: e.dsn(t, settings...), opts: fencedstore.Options{Prefix: prefix, Keep: 3}}
	f.db = e.open(t, f.dsn)
	f.Store = f.over(t, f.db, f.opts)
	return f
}

// script runs several statements at once, as a migration tool does.
func (f *fixture) script(t *testing.T, sql string) {
	t.Helper()
	db := f.db
	if f.engine == mariadb {
		db = mariadb.open(t, f.dsn+"&multiStatements=true")
	}
	_, err := db.ExecContext(t.Context(), sql)
	ok(t, err)
}

func TestMigrateFromManyAtOnce(t *testing.T) {
	on(t, engines, func(t *testing.T, e *engine) {
		f := e.bare(t, newPrefix())
		ok(t, errors.Join(together(4, func(int) error {
			if out, err := f.command("migrator").CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %s", err, out)
			}
			return nil
		})...))
		f.want(t, "n", 4, "")

		// Connections that are open already race more closely than processes.
		for range 5 {
			f.opts.Prefix = newPrefix()
			f.Store = f.over(t, f.db, f.opts)
			ok(t, errors.Join(together(8, func(int) error { return migrateAndWrite(f, nil) })...))
			f.want(t, "n", 8, "")
		}
	})
}

func TestMigrateLosesTheRaceToCreate(t *testing.T) {
	t.Parallel()
	f := postgres.bare(t, newPrefix())
	schema, err := sqlstore.Schema(sqlstore.Postgres, f.opts.Prefix)
	ok(t, err)
	rival := f.begin(t, 0)
	f.exec(t, rival, schema)
	migrate := background(t, func() error { return f.Migrate(t.Context()) })
	f.awaitWaiter(t)
	ok(t, rival.Commit())
	ok(t, migrate())
}

func TestMigrateFinishesAHalfMadeSchemaAndKeepsData(t *testing.T) {
	on(t, engines, func(t *testing.T, e *engine) {
		f := e.fixture(t, fencedstore.Options{Keep: 2})
		f.put(t, "n", 1, "kept")
		f.exec(t, f.db, "DROP TABLE @_history")
		ok(t, f.Migrate(t.Context()))
		f.want(t, "n", 1, "kept")
		f.put(t, "n", 1, "next")
	})
}

func TestMigrateRefusesSomeoneElsesTable(t *testing.T) {
	on(t, engines, func(t *testing.T, e *engine) {
		f := e.bare(t, newPrefix())
		f.exec(t, f.db, "CREATE TABLE @_checkpoints (thread_id INT)")
		says(t, f.Migrate(t.Context()), "choose another Prefix")
	})
}

func TestPlainSchemaIsEnough(t *testing.T) {
	on(t, engines, func(t *testing.T, e *engine) {
		file, err := os.ReadFile("schema/" + e.dialect.String() + ".sql")
		ok(t, err)
		schema, err := sqlstore.Schema(e.dialect, "")
		ok(t, err)
		equal(t, "the default schema starts with the file", strings.HasPrefix(schema, strings.ReplaceAll(string(file), "\r", "")), true)

		f := e.bare(t, newPrefix()+"-own tool")
		schema, err = sqlstore.Schema(e.dialect, f.opts.Prefix)
		ok(t, err)
		f.script(t, schema)
		_, err = f.Fence(t.Context(), "n", 1)
		ok(t, err)
		f.put(t, "n", 1, "one")
		f.put(t, "n", 1, "two")
		f.want(t, "n", 2, "two")
	})
}

func TestEveryPrefixHasTablesOfItsOwn(t *testing.T) {
	long := strings.Repeat("p", 100)
	prefixes := []string{
		"app", "App", "app ", "app:prod", "app.prod", "sqlite", "sqlite_x", "pg_x", "#mysql50#x", "1", "é", "è", "😀", "a\x00b", "\xff",
		`q"; drop table x; --`, "q`; drop table x; --", `q'\`, "q?$1:name%s", "q{now}{history}", "q\n\nCREATE", "q/*", "q" + strings.Repeat("-", 39),
		long + "a", long + "b",
	}
	on(t, engines, func(t *testing.T, e *engine) {
		f := e.bare(t, "unused")
		stores := make([]fixture, len(prefixes))
		for i, prefix := range prefixes {
			stores[i] = *f
			s := &stores[i]
			s.opts.Prefix = prefix
			s.Store = s.over(t, s.db, s.opts)
			if err := s.Migrate(t.Context()); err != nil {
				t.Fatalf("prefix %q: %v", prefix, err)
			}
		}
		name := newPrefix() // the tables outlast this test, which may run again
		for i, s := range stores {
			s.put(t, name, 1, "first")
			s.put(t, name, 1, prefixes[i])
		}
		for i, s := range stores {
			s.want(t, name, 2, prefixes[i])
		}
	})
}

// A table's name is part of the stored format.
func TestTableNames(t *testing.T) {
	for prefix, want := range map[string]string{
		"":           `"fencepost_checkpoints"`,
		"my-app:dev": `"my-app:dev_checkpoints"`,
		`a"b`:        `"a""b_checkpoints"`,
		"MyApp":      `"myapp~4de339ce6a64d7c8_checkpoints"`,
	} {
		schema, err := sqlstore.Schema(sqlstore.Postgres, prefix)
		if ok(t, err); !strings.Contains(schema, "EXISTS "+want+" (") {
			t.Errorf("prefix %q does not give the table %s:\n%s", prefix, want, schema)
		}
	}
	_, err := sqlstore.Schema(0, "")
	is(t, err, fencedstore.ErrInvalid)
}

func TestFormat1StillOpens(t *testing.T) {
	on(t, engines, func(t *testing.T, e *engine) {
		dump, err := os.ReadFile("testdata/format1/" + e.dialect.String() + ".sql")
		ok(t, err)
		f := e.bare(t, newPrefix())
		f.script(t, f.expand(string(dump)))
		ok(t, f.Migrate(t.Context()))

		history, err := f.History(t.Context(), "thread/42", fencedstore.Query{})
		ok(t, err)
		equal(t, "checkpoints kept", len(history), 2)
		for i, want := range []string{"2 8 9 two 2026-01-01T00:00:02Z", "1 7 9 one 2026-01-01T00:00:01Z"} {
			c := history[i]
			equal(t, "checkpoint", fmt.Sprintf("%d %d %d %s %s", c.Version, c.Token, c.Fence, c.Data, c.SavedAt.UTC().Format(time.RFC3339)), want)
		}
		w := fencedstore.Write{Name: "thread/42", Token: 7, Key: "k1", Data: []byte("one")}
		version, err := f.Put(t.Context(), w)
		ok(t, err)
		equal(t, "the repeat's version", version, 1)
		w.Key = "k3"
		_, err = f.Put(t.Context(), w)
		is(t, err, fencedstore.ErrFenced)
		equal(t, "next version", f.put(t, "thread/42", 9, "three"), 3)
	})
}

func TestNewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	on(t, engines, func(t *testing.T, e *engine) {
		ctx := t.Context()
		f := e.fixture(t, fencedstore.Options{Keep: 3})
		f.put(t, "n", 1, "one")
		f.put(t, "n", 1, "two")
		f.exec(t, f.db, "UPDATE @_history SET format = 2")
		_, err := f.History(ctx, "n", fencedstore.Query{})
		says(t, err, "format 2")

		// A later format may mean anything by the other columns.
		f.exec(t, f.db, "UPDATE @_checkpoints SET format = 2, data_until = 1, fence_until = 1, oldest = 9")
		w := fencedstore.Write{Name: "n", Token: 5, Expect: 2}
		_, getErr := f.Get(ctx, "n")
		_, historyErr := f.History(ctx, "n", fencedstore.Query{Before: 1})
		_, fenceErr := f.Fence(ctx, "n", 5)
		_, putErr := f.Put(ctx, w)
		_, deleteErr := f.Delete(ctx, w)
		_, namesErr := collect(f.Names(ctx, ""))
		for _, err := range []error{getErr, historyErr, fenceErr, putErr, deleteErr, namesErr} {
			says(t, err, "format 2")
		}
		for _, pass := range []gate{viaGuard, viaPutTx} {
			tx := f.begin(t, 0)
			says(t, pass(t, f, tx, 5), "format 2")
			_ = tx.Commit() // PostgreSQL has failed it
		}
		f.sweep(t, 0)
		equal(t, "untouched rows", f.number(t, f.db,
			"SELECT count(*) FROM @_checkpoints WHERE fence = 1 AND version = 2 AND fence_until = 1 AND data IS NOT NULL"), 1)
		equal(t, "history rows", f.number(t, f.db, "SELECT count(*) FROM @_history"), 1)
	})
}
