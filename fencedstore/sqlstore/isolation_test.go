package sqlstore_test

import (
	"database/sql"
	"errors"
	"testing"

	"github.com/fencepost/fencepost/fencedstore"
)

// These tests are the table of isolation levels in docs/sql.md.

// A gate is one of the two ways in which a transaction meets the fence of "n".
type gate func(t *testing.T, f *fixture, tx *sql.Tx, token int64) error

func viaGuard(t *testing.T, f *fixture, tx *sql.Tx, token int64) error {
	return f.Guard(t.Context(), tx, fencedstore.Static("n", token))
}

func viaPutTx(t *testing.T, f *fixture, tx *sql.Tx, token int64) error {
	_, err := f.PutTx(t.Context(), tx, fencedstore.Write{Name: "n", Token: token, Expect: fencedstore.AnyVersion})
	return err
}

func atEachLevel(t *testing.T, test func(t *testing.T, f *fixture, level sql.IsolationLevel, pass gate)) {
	on(t, served, func(t *testing.T, e *engine) {
		f := e.fixture(t, fencedstore.Options{}).withAccount(t)
		for _, level := range []sql.IsolationLevel{sql.LevelReadUncommitted, sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable} {
			for name, pass := range map[string]gate{"Guard": viaGuard, "PutTx": viaPutTx} {
				t.Run(level.String()+"/"+name, func(t *testing.T) {
					f.exec(t, f.db, "DELETE FROM @_checkpoints")
					f.exec(t, f.db, "UPDATE @_account SET balance = 0")
					test(t, f, level, pass)
				})
			}
		}
	})
}

// mustRestart reports whether the database fails a transaction that writes a
// row which has changed since its snapshot, rather than look at the new row.
func mustRestart(t *testing.T, f *fixture, level sql.IsolationLevel) bool {
	if level < sql.LevelRepeatableRead {
		return false
	}
	const snapshots = "SELECT count(*) FROM information_schema.session_variables WHERE variable_name = 'innodb_snapshot_isolation' AND variable_value = 'ON'"
	return f.engine == postgres || level == sql.LevelRepeatableRead && f.number(t, f.db, snapshots) > 0
}

func TestOldSnapshotDoesNotHideANewFence(t *testing.T) {
	atEachLevel(t, func(t *testing.T, f *fixture, level sql.IsolationLevel, pass gate) {
		for _, rowExists := range []bool{false, true} {
			f.exec(t, f.db, "DELETE FROM @_checkpoints")
			if rowExists {
				f.put(t, "n", 1, "x")
			}
			tx := f.begin(t, level)
			f.number(t, tx, readBalance) // takes the snapshot
			_, err := f.Fence(t.Context(), "n", 2)
			ok(t, err)

			err = pass(t, f, tx, 1)
			ok(t, tx.Rollback())
			if mustRestart(t, f, level) && (f.engine == postgres || !errors.Is(err, fencedstore.ErrFenced)) {
				is(t, err, fencedstore.ErrUnavailable)
				tx = f.begin(t, level)
				err = pass(t, f, tx, 1)
				ok(t, tx.Rollback())
			}
			is(t, err, fencedstore.ErrFenced)
		}
	})
}

func TestSuccessorNeverWorksOnASnapshotFromBeforeTheLastCommit(t *testing.T) {
	atEachLevel(t, func(t *testing.T, f *fixture, level sql.IsolationLevel, pass gate) {
		f.put(t, "n", 1, "x") // so that the first holder's fence does not rise
		first, second := f.begin(t, level), f.begin(t, level)
		ok(t, pass(t, f, first, 1))
		f.exec(t, first, deposit)
		successor := background(t, func() error { return pass(t, f, second, 2) })
		f.awaitWaiter(t)
		ok(t, first.Commit())

		err := successor()
		if mustRestart(t, f, level) && (f.engine == postgres || err != nil) {
			is(t, err, fencedstore.ErrUnavailable)
			ok(t, second.Rollback())
			second = f.begin(t, level)
			err = pass(t, f, second, 2)
		}
		ok(t, err)
		equal(t, "balance that the successor reads", f.number(t, second, readBalance), 1)
		ok(t, second.Commit())
	})
}

// Where a database's default level is high, the store's own statements fail each
// other. That must not reach the caller.
func TestHighDefaultLevelIsRiddenOut(t *testing.T) {
	t.Parallel()
	f := postgres.fixture(t, fencedstore.Options{Keep: 3}, "default_transaction_isolation=serializable")
	tx := f.begin(t, sql.LevelDefault)
	ok(t, viaPutTx(t, f, tx, 1))
	fence := background(t, func() error {
		_, err := f.Fence(t.Context(), "n", 2)
		return err
	})
	f.awaitWaiter(t)
	ok(t, tx.Commit())
	ok(t, fence())

	ok(t, errors.Join(together(8, func(int) error {
		_, err := f.Put(t.Context(), fencedstore.Write{Name: "n", Token: 2, Expect: fencedstore.AnyVersion, Data: []byte("x")})
		return err
	})...))
	f.want(t, "n", 9, "x")
}
