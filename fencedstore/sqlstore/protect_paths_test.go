package sqlstore_test

import (
	"database/sql"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/fencepost/fencepost/fencedstore"
)

// The less usual ways in which a write reaches a table, or a transaction ends.

func TestS8IndirectWritesAreChecked(t *testing.T) {
	t.Parallel()
	f := postgres.fixture(t, fencedstore.Options{})
	f.exec(t, f.db, `CREATE TABLE @_threads (id text PRIMARY KEY);
		CREATE TABLE @_steps (thread text REFERENCES @_threads ON DELETE CASCADE ON UPDATE CASCADE, step int, UNIQUE (thread, step)) PARTITION BY LIST (thread);
		CREATE TABLE @_n PARTITION OF @_steps FOR VALUES IN ('n');
		CREATE TABLE @_rest PARTITION OF @_steps DEFAULT;
		CREATE VIEW @_view AS SELECT * FROM @_steps;
		INSERT INTO @_threads VALUES ('n'), ('mine');
		INSERT INTO @_steps VALUES ('n', 1), ('mine', 2)`)
	f.protect(t, "@_steps", "thread")
	f.fence(t, "mine", 1)
	f.fence(t, "n", 2)
	for _, write := range []string{
		"UPDATE @_steps SET thread = 'n' WHERE thread = 'mine'", // to another partition
		"UPDATE @_steps SET thread = 'mine' WHERE thread = 'n'",
		"DELETE FROM @_threads WHERE id = 'n'",
		"UPDATE @_threads SET id = 'other' WHERE id = 'n'",
		"UPDATE @_view SET step = 3 WHERE thread = 'n'",
		addStep + " ON CONFLICT (thread, step) DO UPDATE SET step = 3",
		"WITH gone AS (DELETE FROM @_steps RETURNING 1) SELECT 1",
	} {
		refused(t, f.write(t, 0, 1, write), `below the fence 2 of "n"`)
	}
	refused(t, f.write(t, 0, 1, "TRUNCATE @_threads CASCADE"), "TRUNCATE")

	conn, err := pgconn.Connect(t.Context(), f.dsn+"&fencepost.token=1")
	ok(t, err)
	defer conn.Close(t.Context())
	_, err = conn.CopyFrom(t.Context(), strings.NewReader("mine\t5\nn\t5\n"), f.expand("COPY @_steps FROM STDIN"))
	refused(t, err, `below the fence 2 of "n"`)
	equal(t, "rows", f.number(t, f.db, countSteps), 2)
}

func TestS8CheckEndsWithItsLock(t *testing.T) {
	protectedAtEachLevel(t, func(t *testing.T, f *fixture, level sql.IsolationLevel) {
		// Each of these passes the check, and then frees the lock.
		for i, frees := range []string{
			"SAVEPOINT outermost; SAVEPOINT s; " + addStep + "; RELEASE s; ROLLBACK TO outermost",
			"DO 'BEGIN INSERT INTO @_steps VALUES (''n''); PERFORM 1/0; EXCEPTION WHEN division_by_zero THEN END'",
			addStep + "; COMMIT AND CHAIN",
		} {
			token := int64(i + 1)
			f.fence(t, "n", token)
			tx := f.as(t, level, token)
			f.exec(t, tx, frees)
			f.fence(t, "n", token+1)
			_, err := tx.Exec("SELECT set_config('fencepost.token', $1::bigint::text, true)", token)
			ok(t, err)
			if err := f.finish(tx, addStep); level == sql.LevelReadCommitted || strings.Contains(frees, "CHAIN") {
				refused(t, err, "below the fence")
			} else {
				hasState(t, err, "40001")
			}
		}
	})
}

// The sweep's snapshot has a fence that is past its time, and no marker.
func TestS8SweepThatWaitsForAFirstWriterKeepsTheFence(t *testing.T) {
	t.Parallel()
	f := protected(t)
	_, err := f.over(t, f.db, fencedstore.Options{FenceFor: time.Millisecond}).Fence(t.Context(), "n", 2)
	ok(t, err)
	eventually(t, "the fence is past its time", func() bool {
		return f.number(t, f.db, "SELECT count(*) FROM @_checkpoints WHERE fence_until < 1000000 * date_part('epoch', now())") == 1
	})
	writer := f.as(t, 0, 2)
	f.exec(t, writer, addStep+"; SET CONSTRAINTS ALL IMMEDIATE") // as if it were committing
	swept := background(t, func() error { _, err := f.Sweep(t.Context()); return err })
	f.awaitBlockedBy(t, writer)
	ok(t, writer.Commit())
	ok(t, swept())
	refused(t, f.write(t, 0, 0, addStep), "no token")
}

// A name's first check makes the marker, and later ones take it for granted.
func TestS8MarkerIsNeverSkipped(t *testing.T) {
	t.Parallel()
	f := protected(t)
	_, err := f.over(t, f.db, fencedstore.Options{FenceFor: fencedstore.Forever}).Fence(t.Context(), "n", 2)
	ok(t, err)
	ok(t, f.write(t, 0, 2, "SAVEPOINT s; "+addStep+"; ROLLBACK TO s; "+addStep))
	equal(t, "markers", f.number(t, f.db, "SELECT count(*) FROM @_history"), 1)
}

// A transaction may take a name after it has written under it, but not to clear a stale write.
func TestS8RaiseDoesNotExcuseAnEarlierWrite(t *testing.T) {
	t.Parallel()
	for _, take := range []string{"SELECT @_fence('n', 3)", "SELECT @_retire('n')", "SELECT @_hold('n', 2)"} {
		for token := range int64(2) {
			f := protected(t)
			if token > 0 {
				f.fence(t, "n", token)
			}
			stale := f.as(t, 0, token)
			f.exec(t, stale, addStep)
			f.put(t, "n", 2, "the successor's")
			refused(t, f.finish(stale, take), `"n"`)
		}
	}

	f := protected(t)
	ok(t, f.write(t, 0, 0, addStep+"; SELECT @_fence('n', 1); "+addStep+"; SELECT @_retire('n'); "+addStep))
	tx := f.begin(t, 0)
	f.exec(t, tx, "INSERT INTO @_steps VALUES ('new')")
	ok(t, f.Guard(t.Context(), tx, fencedstore.Static("new", 1)))
	ok(t, tx.Commit())
	equal(t, "markers", f.number(t, f.db, "SELECT count(*) FROM @_history WHERE name = 'new'"), 1)
}

// A schema's first migration is often pg_dump's output, run on the application's own pool.
func TestS8SettingsThatADumpLeavesBehindExcuseNoWorker(t *testing.T) {
	t.Parallel()
	f := protected(t)
	f.fence(t, "n", 2)
	f.db.SetMaxOpenConns(1)
	f.exec(t, f.db, "SET check_function_bodies = false; SET row_security = off")
	refused(t, f.write(t, 0, 0, addStep), "no token")
}
