package sqlstore_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/sqlstore"
	"github.com/fencepost/fencepost/internal/testbed/sqlservers"
)

// A writer that is not stale must fare as it would on a plain table.

// role returns the fixture as a new role sees it, with these rights.
func (f *fixture) role(t *testing.T, rights ...string) *fixture {
	t.Helper()
	name := newPrefix() + "_role"
	create := fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%[1]s'", name)
	for _, right := range rights {
		create += "; GRANT " + right + " TO " + name
	}
	ok(t, asSuperuser(postgres.server, f.expand(create)))
	other := *f
	other.dsn = asRole(f.dsn, name)
	other.db = postgres.open(t, other.dsn)
	other.Store = f.over(t, other.db, f.opts)
	return &other
}

const rightToRaise = "SELECT, INSERT, UPDATE ON @_checkpoints, @_history"

func TestNoLimitIsSetOnAWriter(t *testing.T) {
	t.Parallel()
	f := protected(t)
	const limits = "SELECT sum(setting::bigint) FROM pg_settings WHERE name LIKE '%\\_timeout' AND context = 'user'"
	before := f.number(t, f.db, limits)
	for _, write := range []string{addStep, "SELECT @_fence('n', 1); " + addStep, "SET LOCAL fencepost.token = 1; " + addStep, "SELECT @_retire('n')"} {
		tx := f.begin(t, 0)
		f.exec(t, tx, write)
		equal(t, "the sum of all time limits after "+write, f.number(t, tx, limits), before)
		ok(t, tx.Commit())
	}
}

func TestWritersWithNoTokenDoNotDeadlock(t *testing.T) {
	t.Parallel()
	f := protected(t)
	ok(t, errors.Join(together(8, func(i int) error {
		for round := range 10 {
			_, err := f.db.Exec(f.expand(fmt.Sprintf(`SELECT setseed(%d / 100.0);
				INSERT INTO @_steps SELECT floor(random() * 1000), 1 FROM generate_series(1, 50)`, 10*i+round)))
			if err != nil {
				return err
			}
		}
		return nil
	})...))
	equal(t, "rows", f.number(t, f.db, countSteps), 4000)

	// They leave nothing for ever.
	f.age(t, 25*time.Hour)
	_, err := f.Sweep(t.Context())
	ok(t, err)
	equal(t, "rows of ours", f.number(t, f.db, "SELECT (SELECT count(*) FROM @_checkpoints) + (SELECT count(*) FROM @_history)"), 0)
}

// One goroutine drives both transactions, so a wait would be for ever.
func TestWritersOfOneNameDoNotWaitForEachOther(t *testing.T) {
	t.Parallel()
	for token := range int64(2) {
		f := protected(t, "lock_timeout=5000")
		if token > 0 {
			f.fence(t, "a", token)
			f.fence(t, "b", token)
		}
		one, other := f.as(t, 0, token), f.as(t, 0, token)
		f.exec(t, one, "INSERT INTO @_steps VALUES ('a')")
		f.exec(t, other, "INSERT INTO @_steps VALUES ('b')")
		f.exec(t, one, "INSERT INTO @_steps VALUES ('b')")
		ok(t, f.finish(other, "INSERT INTO @_steps VALUES ('a')"))
		ok(t, one.Commit())
	}

	// A client may check the fence last of all, in each of its transactions.
	f := protected(t, "lock_timeout=5000")
	f.fence(t, "n", 1)
	one, other := f.as(t, 0, 1), f.as(t, 0, 1)
	f.exec(t, one, addStep)
	ok(t, f.finish(other, addStep+"; SELECT @_fence('n', 1)"))
	ok(t, f.finish(one, "SELECT @_fence('n', 1)"))

	// Or make a row, and then take its name.
	ok(t, f.write(t, 0, 0, "INSERT INTO @_steps VALUES ('new'); SELECT @_fence('new', 1)"))
}

func TestSerializableWritersOfOtherNamesDoNotConflict(t *testing.T) {
	t.Parallel()
	for token := range int64(2) {
		f := protected(t)
		var open []*sql.Tx
		for i := range 3 {
			if token > 0 {
				f.fence(t, fmt.Sprint(i), token)
			}
			open = append(open, f.as(t, sql.LevelSerializable, token))
		}
		for range 2 {
			for i, tx := range open {
				f.exec(t, tx, fmt.Sprintf("INSERT INTO @_steps VALUES ('%d')", i))
			}
		}
		for _, tx := range open {
			ok(t, tx.Commit())
		}
	}
}

// BenchmarkBulk has the times. These are the things that would make them grow.
func TestLargeTransactionsDoBoundedWorkForEachName(t *testing.T) {
	t.Parallel()
	const names = 1500
	f := protected(t)
	// The session makes its plans while it knows the tables to be tiny.
	f.db.SetMaxOpenConns(1)
	ok(t, f.write(t, 0, 0, addStep))
	f.exec(t, f.db, "ANALYZE @_checkpoints, @_uncommitted")
	for range 8 {
		ok(t, f.write(t, 0, 0, addStep))
	}
	tx := f.begin(t, 0)
	const scans = "SELECT pg_stat_get_xact_numscans('@_checkpoints'::regclass) + pg_stat_get_xact_numscans('@_uncommitted'::regclass)"
	const updates = "SELECT pg_stat_get_xact_tuples_updated('@_checkpoints'::regclass)"
	scansBefore, updatesBefore := f.number(t, tx, scans), f.number(t, tx, updates)
	for i := range names {
		ok(t, f.Guard(t.Context(), tx, fencedstore.Static(fmt.Sprint(i), int64(i+1))))
	}
	f.exec(t, tx, fmt.Sprintf("INSERT INTO @_steps SELECT i %% %d FROM generate_series(1, 4 * %[1]d) AS i; SET CONSTRAINTS ALL IMMEDIATE", names))
	equal(t, "sequential scans", f.number(t, tx, scans), scansBefore)
	equal(t, "writes of fences", f.number(t, tx, updates)-updatesBefore, names)
	equal(t, "advisory locks", f.number(t, tx, "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"), 3*16)
	equal(t, "the longest setting is short", f.number(t, tx, `SELECT max(length(current_setting('fencepost.tokens' || suffix, true)))
		FROM (SELECT '_' || generate_series(0, 255) UNION SELECT '') AS settings (suffix)`) < 500, true)
	ok(t, tx.Commit())
}

func TestWriterNeedsRightsOnlyOnItsOwnTable(t *testing.T) {
	t.Parallel()
	f := protected(t)
	app := f.role(t, "INSERT ON @_steps")
	ok(t, app.write(t, 0, 0, addStep))
	for _, raise := range []string{"@_fence('n', 2)", "@_retire('n')", "@_raise('n', 2, true, 0, 0, 0)", "@_lock('n', 2)", "@_check('n', 2, true)"} {
		hasState(t, app.write(t, 0, 0, "SELECT "+raise), "42501")
	}
	worker := f.role(t, rightToRaise)
	ok(t, worker.Migrate(t.Context()))
	worker.fence(t, "n", 2)
	ok(t, app.write(t, 0, 2, addStep))
	ok(t, app.write(t, 0, 0, "SELECT @_hold('n', 2); "+addStep))
	refused(t, app.write(t, 0, 1, addStep), "below the fence 2")
	likeADump := app.begin(t, 0)
	f.exec(t, likeADump, "SET LOCAL application_name = psql; SET LOCAL row_security = off; SET LOCAL check_function_bodies = off")
	refused(t, f.finish(likeADump, addStep), "no token")
	ok(t, worker.write(t, 0, 0, "SELECT @_retire('n')"))
}

func TestUpsertIsNotJudgedByADefaultThatItDoesNotUse(t *testing.T) {
	t.Parallel()
	f := postgres.fixture(t, fencedstore.Options{})
	f.exec(t, f.db, "CREATE TABLE @_orders (id serial, code text UNIQUE); INSERT INTO @_orders (code) VALUES ('a')")
	f.protect(t, "@_orders", "id")
	f.fence(t, "1", 2)
	const upsert = "INSERT INTO @_orders (code) VALUES ('a') ON CONFLICT (code) DO UPDATE SET code = 'a'"
	ok(t, f.write(t, 0, 2, upsert))
	refused(t, f.write(t, 0, 1, upsert), `below the fence 2 of "1"`)
}

func TestSchemaCanBeRenamed(t *testing.T) {
	t.Parallel()
	schema := newPrefix()
	f := postgres.bare(t, newPrefix(), "search_path="+schema+",%22"+schema+"%20Moved%22")
	f.exec(t, f.db, "CREATE SCHEMA "+schema+"; "+makeSteps)
	f.protect(t, "@_steps", "thread")
	ok(t, f.write(t, 0, 0, "SELECT @_fence('n', 2); "+addStep))
	f.exec(t, f.db, fmt.Sprintf(`ALTER SCHEMA %s RENAME TO "%[1]s Moved"`, schema))
	for range 2 {
		ok(t, f.write(t, 0, 2, addStep))
		refused(t, f.write(t, 0, 1, addStep), "below the fence 2")
		ok(t, f.write(t, 0, 0, "SELECT @_fence('n', 2), @_hold('n', 2), @_retire('other')"))
		f.protect(t, "@_steps", "thread")
		equal(t, "listed", f.problems(t), `"`+schema+` Moved".@_steps: `)
	}
}

// The readers lock the tables in one order, and the writers in the other.
func TestProtectBesideBusyReadersAndWriters(t *testing.T) {
	t.Parallel()
	f := postgres.fixture(t, fencedstore.Options{})
	f.exec(t, f.db, "CREATE TABLE @_a (thread text); CREATE TABLE @_b (thread text)")
	ok(t, f.MigrateFunctions(t.Context()))
	f.fence(t, "n", 1)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var done atomic.Int64
	users := background(t, func() error {
		return errors.Join(together(6, func(i int) (err error) {
			work := "SELECT FROM @_b LIMIT 1; SELECT pg_sleep(0.01); SELECT FROM @_a LIMIT 1"
			if i%3 == 0 {
				work = "SET LOCAL fencepost.token = 1; INSERT INTO @_a VALUES ('n'); SELECT pg_sleep(0.01); INSERT INTO @_b VALUES ('n')"
			}
			for ; err == nil && ctx.Err() == nil; done.Add(1) {
				_, err = f.db.Exec(f.expand(work))
			}
			return err
		})...)
	})
	a, b := f.expand("@_a"), f.expand("@_b")
	for _, strict := range []bool{false, true, false} {
		since := done.Load()
		eventually(t, "the tables are busy", func() bool { return done.Load() > since+12 })
		ok(t, f.Protect(ctx, sqlstore.Protection{Table: a, Column: "thread", Strict: strict}, sqlstore.Protection{Table: b, Column: "thread", Strict: strict}))
	}
	ok(t, f.Unprotect(ctx, a, b))
	stop()
	ok(t, users())
}

func TestDataOnlyRestoreBringsBackTheFences(t *testing.T) {
	t.Parallel()
	for _, style := range []string{"--format=custom", "--inserts"} {
		// One table is restored before ours, and one after.
		prefix := newPrefix()
		f := postgres.bare(t, prefix, "search_path="+prefix)
		setUp := func() {
			f.exec(t, f.db, "CREATE SCHEMA @; CREATE TABLE a (thread text); CREATE TABLE z (thread text)")
			ok(t, f.Protect(t.Context(), sqlstore.Protection{Table: "a", Column: "thread"}, sqlstore.Protection{Table: "z", Column: "thread", Strict: true}))
		}
		const write = "INSERT INTO a VALUES ('n'); INSERT INTO z VALUES ('n')"
		setUp()
		ok(t, f.write(t, 0, 0, "SELECT @_fence('n', 9); "+write))
		dump := filepath.Join(t.TempDir(), "dump")
		runClient(t, "pg_dump", "--data-only", "--format=custom", style, "--schema", prefix, "--file", dump)
		f.exec(t, f.db, "DROP SCHEMA @ CASCADE")
		setUp()
		runClient(t, "pg_restore", "--data-only", "--exit-on-error", dump)

		equal(t, "rows", f.number(t, f.db, "SELECT (SELECT count(*) FROM a) + (SELECT count(*) FROM z)"), 2)
		refused(t, f.write(t, 0, 0, "SELECT @_fence('n', 8)"), "below the fence 9")
		ok(t, f.write(t, 0, 9, write))
		equal(t, "listed", f.problems(t), "@.a: \n@.z: ")
	}
}

func runClient(t *testing.T, program string, args ...string) {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		sqlservers.Require(t, fmt.Errorf("%s is %w", program, sqlservers.ErrNotInstalled))
	}
	if out, err := exec.CommandContext(t.Context(), path, append(args, "--dbname", postgres.dsn(t))...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", program, err, strings.TrimSpace(string(out)))
	}
}
