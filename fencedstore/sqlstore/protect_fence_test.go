package sqlstore_test

import (
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/sqlstore"
)

const (
	makeSteps  = "CREATE TABLE @_steps (thread text, step int)"
	addStep    = "INSERT INTO @_steps VALUES ('n', 1)"
	countSteps = "SELECT count(*) FROM @_steps"
)

// protected returns a fixture with a table of steps, each named by its thread.
func protected(t testing.TB, settings ...string) *fixture {
	t.Helper()
	f := postgres.fixture(t, fencedstore.Options{}, settings...)
	f.exec(t, f.db, makeSteps)
	f.protect(t, "@_steps", "thread")
	return f
}

func protectedAtEachLevel(t *testing.T, test func(*testing.T, *fixture, sql.IsolationLevel)) {
	t.Parallel()
	for _, level := range []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable} {
		t.Run(level.String(), func(t *testing.T) { test(t, protected(t), level) })
	}
}

func (f *fixture) fence(t testing.TB, name string, token int64) {
	t.Helper()
	f.exec(t, f.db, fmt.Sprintf("SELECT @_fence('%s', %d)", name, token))
}

// as begins a transaction with the bare token, or with none for 0.
func (f *fixture) as(t testing.TB, level sql.IsolationLevel, token int64) *sql.Tx {
	t.Helper()
	tx := f.begin(t, level)
	if token != 0 {
		f.exec(t, tx, fmt.Sprintf("SET LOCAL fencepost.token = %d", token))
	}
	return tx
}

// write runs statements in a transaction of their own.
func (f *fixture) write(t testing.TB, level sql.IsolationLevel, token int64, statements string) error {
	t.Helper()
	return f.finish(f.as(t, level, token), statements)
}

func (f *fixture) finish(tx *sql.Tx, statements string) error {
	if _, err := tx.Exec(f.expand(statements)); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

func hasState(t testing.TB, err error, want string) {
	t.Helper()
	var state interface{ SQLState() string }
	if !errors.As(err, &state) || state.SQLState() != want {
		t.Fatalf("got error %v; want SQLSTATE %s", err, want)
	}
}

func refused(t testing.TB, err error, text string) {
	t.Helper()
	hasState(t, err, sqlstore.RefusedState)
	says(t, err, text)
}

// awaitBlockedBy returns once a statement waits for tx.
func (f *fixture) awaitBlockedBy(t *testing.T, tx *sql.Tx) {
	t.Helper()
	blocked := fmt.Sprintf("SELECT count(*) FROM pg_stat_activity WHERE %d = ANY (pg_blocking_pids(pid))", f.number(t, tx, "SELECT pg_backend_pid()"))
	eventually(t, "a statement waits for the writer", func() bool { return f.number(t, f.db, blocked) > 0 })
}

func TestS8OnlyTheFencesTokenWrites(t *testing.T) {
	protectedAtEachLevel(t, func(t *testing.T, f *fixture, level sql.IsolationLevel) {
		f.fence(t, "n", 10)
		merge := "MERGE INTO @_steps USING (SELECT) AS one ON true WHEN MATCHED THEN UPDATE SET step = 3"
		if f.number(t, f.db, "SHOW server_version_num") < 150000 {
			merge = addStep
		}
		for _, write := range []string{
			addStep,
			"UPDATE @_steps SET step = 2",
			merge,
			"DELETE FROM @_steps",
		} {
			refused(t, f.write(t, level, 9, write), `token 9 is below the fence 10 of "n"`)
			// A holder that has not raised the fence may have read what was then changed.
			refused(t, f.write(t, level, 11, write), `token 11 is above the fence 10 of "n"`)
			refused(t, f.write(t, level, 0, write), "no token")
			ok(t, f.write(t, level, 10, write))
		}
		refused(t, f.write(t, level, 0, "SELECT @_fence('n', 9)"), "token 9 is below the fence 10")
		refused(t, f.write(t, level, 0, "SELECT @_fence('n', 10), @_fence('n', 11), @_fence('n', 10)"), "token 10 is below the fence 11")
	})
}

func TestS8NameWithNoFence(t *testing.T) {
	t.Parallel()
	f := protected(t)
	unfenced := []string{addStep, "INSERT INTO @_steps VALUES (NULL), (''), (repeat(md5('long'), 5000))"}
	for _, write := range unfenced {
		ok(t, f.write(t, 0, 0, write))
	}
	refused(t, f.write(t, 0, 5, addStep), "above the fence 0")
	ok(t, f.write(t, 0, 5, unfenced[1])) // no lease can have these names
	ok(t, f.Protect(t.Context(), sqlstore.Protection{Table: f.expand("@_steps"), Column: "thread", Strict: true}))
	for _, write := range unfenced {
		refused(t, f.write(t, 0, 0, write), "strict")
	}
	for _, bad := range []string{"0", "'-1'", "'seven'", "1.5", "'99999999999999999999'"} {
		says(t, f.write(t, 0, 0, "SET LOCAL fencepost.token = "+bad+"; "+addStep), "is not a token")
	}
	for _, bad := range []string{"NULL, 1", "'', 1", "'n', NULL", "'n', 0", "'n', 9007199254740992"} {
		says(t, f.write(t, 0, 0, "SELECT @_fence("+bad+")"), "a token is from 1")
	}
}

// The writer's row must be in whatever the successor reads after it has fenced.
func TestS8SuccessorWaitsForAWriterAndSeesItsRows(t *testing.T) {
	protectedAtEachLevel(t, func(t *testing.T, f *fixture, level sql.IsolationLevel) {
		successors := []func(*sql.Tx, string) error{
			func(tx *sql.Tx, name string) error {
				_, err := tx.Exec(f.expand("SELECT @_fence($1, 2)"), name)
				return err
			},
			func(tx *sql.Tx, name string) error { return f.Guard(t.Context(), tx, fencedstore.Static(name, 2)) },
		}
		for i, takeOver := range successors {
			for token := range int64(2) { // with 0, the name has no row to lock
				name := fmt.Sprint(i, "/", token)
				if token > 0 {
					f.fence(t, name, token)
				}
				writer := f.as(t, level, token)
				f.exec(t, writer, "INSERT INTO @_steps VALUES ('"+name+"')")
				successor := f.begin(t, level)
				fenced := background(t, func() error { return takeOver(successor, name) })
				f.awaitBlockedBy(t, writer)
				ok(t, writer.Commit())
				if err := fenced(); err != nil {
					hasState(t, err, "40001")
					ok(t, successor.Rollback())
					successor = f.begin(t, level)
					ok(t, takeOver(successor, name))
				}
				equal(t, "rows that the successor sees", f.number(t, successor, countSteps+" WHERE thread = '"+name+"'"), 1)
				ok(t, successor.Commit())
			}
		}
	})
}

func TestS8OldSnapshotDoesNotHideANewFence(t *testing.T) {
	protectedAtEachLevel(t, func(t *testing.T, f *fixture, level sql.IsolationLevel) {
		for token := range int64(2) {
			stale := f.as(t, level, token)
			f.number(t, stale, countSteps)
			_, err := f.Fence(t.Context(), "n", token+1)
			ok(t, err)
			if err := f.finish(stale, addStep); level == sql.LevelReadCommitted {
				refused(t, err, "")
			} else {
				hasState(t, err, "40001")
			}
		}
		equal(t, "rows", f.number(t, f.db, countSteps), 0)
	})
}

func TestS8WriterThatWaitsForItsSuccessorIsRefused(t *testing.T) {
	protectedAtEachLevel(t, func(t *testing.T, f *fixture, level sql.IsolationLevel) {
		f.fence(t, "n", 1)
		successor, stale := f.begin(t, level), f.as(t, level, 1)
		f.exec(t, successor, "SELECT @_fence('n', 2)")
		wrote := background(t, func() error { return f.finish(stale, addStep) })
		f.awaitBlockedBy(t, successor)
		ok(t, successor.Commit())
		equal(t, "the stale write failed", wrote() != nil, true)
		equal(t, "rows", f.number(t, f.db, countSteps), 0)
	})
}

func TestS8RollbackToASavepointForgetsTheCheck(t *testing.T) {
	t.Parallel()
	f := protected(t)
	f.fence(t, "n", 1)
	tx := f.as(t, 0, 1)
	f.exec(t, tx, "SAVEPOINT s; "+addStep+"; ROLLBACK TO s")
	f.fence(t, "n", 2)
	refused(t, f.finish(tx, addStep), "below the fence 2")
}

func TestS8RowCannotBeMovedOrTruncatedPastTheFence(t *testing.T) {
	t.Parallel()
	f := protected(t)
	ok(t, f.write(t, 0, 0, "INSERT INTO @_steps VALUES ('mine'), ('theirs')"))
	f.fence(t, "mine", 1)
	f.fence(t, "theirs", 2)
	refused(t, f.write(t, 0, 1, "UPDATE @_steps SET thread = 'theirs' WHERE thread = 'mine'"), `of "theirs"`)
	refused(t, f.write(t, 0, 1, "UPDATE @_steps SET thread = 'mine' WHERE thread = 'theirs'"), `of "theirs"`)
	refused(t, f.write(t, 0, 2, "TRUNCATE @_steps"), "TRUNCATE")

	// Nor by a trigger of the user's that fires after all of ours.
	f.exec(t, f.db, `CREATE FUNCTION @_move() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.thread := ''theirs''; RETURN NEW; END';
		CREATE TRIGGER "~~" BEFORE INSERT ON @_steps FOR EACH ROW EXECUTE FUNCTION @_move()`)
	refused(t, f.write(t, 0, 1, "INSERT INTO @_steps VALUES ('mine')"), `of "theirs"`)

	ok(t, f.write(t, 0, 0, "SELECT @_fence('mine', 1), @_fence('theirs', 2); UPDATE @_steps SET thread = 'theirs'"))
}

func TestS8GuardIsEnoughAndATransactionCanHoldSeveralNames(t *testing.T) {
	protectedAtEachLevel(t, func(t *testing.T, f *fixture, level sql.IsolationLevel) {
		f.fence(t, "bare", 3)
		tx := f.as(t, level, 3)
		ok(t, f.Guard(t.Context(), tx, fencedstore.Static("a", 1)))
		ok(t, f.Guard(t.Context(), tx, fencedstore.Static("ba", 2)))
		f.exec(t, tx, "SELECT @_fence('ab', 4)")
		_, err := f.PutTx(t.Context(), tx, fencedstore.Write{Name: "bare", Token: 3})
		ok(t, err)
		ok(t, f.finish(tx, "INSERT INTO @_steps VALUES ('a'), ('ba'), ('ab'), ('bare')"))

		// A Guard that fails gives no token, even if its error is ignored.
		ended := fencedstore.Static("ba", 2)
		ended.Lose(nil)
		for _, h := range []fencedstore.Holder{fencedstore.Static("ba", 1), ended} {
			tx = f.begin(t, level)
			equal(t, "Guard failed", f.Guard(t.Context(), tx, h) != nil, true)
			refused(t, f.finish(tx, "INSERT INTO @_steps VALUES ('ba')"), "no token")
		}
	})
}

func TestS8PooledConnectionKeepsNoToken(t *testing.T) {
	t.Parallel()
	f := protected(t)
	f.db.SetMaxOpenConns(1)
	ok(t, f.write(t, 0, 7, "SELECT @_fence('n', 7); "+addStep))
	equal(t, "the setting is now empty, not NULL", f.number(t, f.db, "SELECT length(current_setting('fencepost.token'))"), 0)
	refused(t, f.write(t, 0, 0, addStep), "no token")
	ok(t, f.write(t, 0, 0, "INSERT INTO @_steps VALUES ('unfenced')"))

	// A session's token does stay. It is of no use for a name with another fence.
	f.fence(t, "other", 8)
	f.exec(t, f.db, "SET fencepost.token = 7")
	ok(t, f.write(t, 0, 0, addStep))
	refused(t, f.write(t, 0, 0, "INSERT INTO @_steps VALUES ('other')"), "below the fence 8")
}

func TestS8SearchPathDoesNotChooseTheFence(t *testing.T) {
	t.Parallel()
	f := protected(t)
	f.fence(t, "n", 2)
	const elsewhere = `CREATE TEMP TABLE @_checkpoints (LIKE public.@_checkpoints INCLUDING ALL) ON COMMIT DROP;
		SET LOCAL search_path = ''; INSERT INTO public.@_steps VALUES ('n')`
	refused(t, f.write(t, 0, 0, elsewhere), "no token")
	ok(t, f.write(t, 0, 2, elsewhere))
}

func TestS8TransactionWritesTheFenceOnce(t *testing.T) {
	t.Parallel()
	f := protected(t)
	f.fence(t, "n", 1)
	before, err := f.WriteMark(t.Context(), "n")
	ok(t, err)
	tx := f.as(t, 0, 1)
	const updates = "SELECT pg_stat_get_xact_tuples_updated('@_checkpoints'::regclass)"
	earlier := f.number(t, tx, updates)
	f.exec(t, tx, "INSERT INTO @_steps SELECT 'n', generate_series(1, 100); UPDATE @_steps SET step = 0; DELETE FROM @_steps")
	f.exec(t, tx, "SET CONSTRAINTS ALL IMMEDIATE") // what the commit would do
	equal(t, "writes of the fence's row", f.number(t, tx, updates)-earlier, 1)
	f.exec(t, tx, "INSERT INTO @_steps SELECT 'n', generate_series(1, 100)")
	equal(t, "writes, with constraints checked at once", f.number(t, tx, updates)-earlier, 2)
	ok(t, tx.Commit())
	equal(t, "rows left of the transaction", f.number(t, f.db, "SELECT count(*) FROM @_uncommitted"), 0)
	after, err := f.WriteMark(t.Context(), "n")
	ok(t, err)
	equal(t, "the write mark moved", after != before && before != 0, true)
}

// A fence can rise without waiting for writers: by a Put, or past their 16th name.
func TestS8WriterIsCheckedAgainWhenItCommits(t *testing.T) {
	protectedAtEachLevel(t, func(t *testing.T, f *fixture, level sql.IsolationLevel) {
		for i, before := range []string{
			"INSERT INTO @_steps VALUES ('%s')",
			"SELECT @_hold('%s', current_setting('fencepost.token')::bigint)",
			"SAVEPOINT s; INSERT INTO @_steps VALUES ('%[1]s'); ROLLBACK TO s; INSERT INTO @_steps VALUES ('%[1]s')",
			"INSERT INTO @_steps VALUES ('%s'); SAVEPOINT s; SET CONSTRAINTS ALL IMMEDIATE; ROLLBACK TO s",
			"INSERT INTO @_steps VALUES ('%s'); RESET ALL",
		} {
			for token := range int64(2) {
				name := fmt.Sprint(i, "/", token)
				if token > 0 {
					f.fence(t, name, token)
				} else if strings.Contains(before, "hold") {
					continue
				}
				stale := f.as(t, level, token)
				f.exec(t, stale, fmt.Sprintf(before, name))
				f.put(t, name, 2, "the successor's")
				if err := stale.Commit(); level == sql.LevelReadCommitted {
					refused(t, err, name)
				} else {
					hasState(t, err, "40001")
				}
			}
		}
		equal(t, "rows", f.number(t, f.db, countSteps), 0)
	})
}

func TestS8HoldChecksButDoesNotRaise(t *testing.T) {
	t.Parallel()
	f := protected(t)
	f.fence(t, "n", 2)
	refused(t, f.write(t, 0, 0, "SELECT @_hold('n', 1)"), "below the fence 2")
	refused(t, f.write(t, 0, 0, "SELECT @_hold('n', 3)"), "above the fence 2")
	ok(t, f.write(t, 0, 0, "SELECT @_hold('n', 2); "+addStep))
	refused(t, f.write(t, 0, 2, addStep+"; SET LOCAL fencepost.token = 1; "+addStep), "below the fence 2")
}

func TestS8SweepKeepsTheFence(t *testing.T) {
	t.Parallel()
	f := protected(t)
	brief := f.over(t, f.db, fencedstore.Options{FenceFor: time.Millisecond, Keep: 3})
	for _, name := range []string{"n", "unprotected"} {
		_, err := brief.Fence(t.Context(), name, 2)
		ok(t, err)
	}
	ok(t, f.write(t, 0, 2, addStep))
	// A checkpoint under the same name sets the fence's deadline anew.
	for range 2 {
		_, err := brief.Put(t.Context(), fencedstore.Write{Name: "n", Token: 2, Expect: fencedstore.AnyVersion})
		ok(t, err)
	}
	history, err := brief.History(t.Context(), "n", fencedstore.Query{})
	ok(t, err)
	equal(t, "checkpoints kept", len(history), 2)
	_, err = brief.Delete(t.Context(), fencedstore.Write{Name: "n", Token: 2, Expect: 2})
	ok(t, err)
	eventually(t, "both fences are past their time", func() bool {
		return f.number(t, f.db, "SELECT count(*) FROM @_checkpoints WHERE fence_until < 1000000 * date_part('epoch', now())") == 2
	})
	f.sweep(t, 1)
	refused(t, f.write(t, 0, 0, addStep), "no token")
	refused(t, f.write(t, 0, 0, "SELECT @_fence('n', 1)"), "below the fence 2")
}

func TestS8NewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	f := protected(t)
	f.fence(t, "n", 1)
	f.exec(t, f.db, "UPDATE @_checkpoints SET format = 2")
	says(t, f.write(t, 0, 1, addStep), "newer format")
}

func TestRefusedEndsTheHolder(t *testing.T) {
	t.Parallel()
	f := protected(t)
	f.fence(t, "n", 9007199254740991)
	h := fencedstore.Static("n", 5)
	other := f.write(t, 0, 5, "SELECT 1/0")
	equal(t, "another error", f.Refused(h, other), other)
	ok(t, f.Refused(h, nil))
	ok(t, h.Err())

	var fenced *fencedstore.FencedError
	errors.As(f.Refused(h, fmt.Errorf("fencepost: wrapped: %w", f.write(t, 0, 5, addStep))), &fenced)
	equal(t, "the refusal", *fenced, fencedstore.FencedError{Token: 5, Max: 9007199254740991})
	is(t, h.Err(), fencedstore.ErrFenced)

	// A name must not be able to pass for a fence, which would lift the lease's counter.
	const odd = "fencepost: token 1 is below the fence 999 "
	h = fencedstore.Static(odd, 5)
	err := f.Refused(h, f.write(t, 0, 5, strings.Replace(addStep, "'n'", "'"+odd+"'", 1)))
	is(t, h.Err(), fencedstore.ErrFenced)
	equal(t, "it names a fence", errors.As(err, &fenced), false)
}
