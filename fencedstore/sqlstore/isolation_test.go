package sqlstore_test

import (
	"database/sql"
	"errors"
	"testing"

	"github.com/fencepost/fencepost/fencedstore"
)

// These tests are the list of isolation levels in doc.go.

// A gate is one of the two ways in which a transaction meets the fence of "n".
type gate func(t *testing.T, f *fixture, tx *sql.Tx, token int64) error

func viaGuard(t *testing.T, f *fixture, tx *sql.Tx, token int64) error {
	return f.Guard(t.Context(), tx, fencedstore.Static("n", token))
}

func viaPutTx(t *testing.T, f *fixture, tx *sql.Tx, token int64) error {
	_, err := f.PutTx(t.Context(), tx, fencedstore.Write{Name: "n", Token: token, Expect: fencedstore.AnyVersion})
	return err
}

// A trial is one way through the fence at one level.
type trial struct {
	*fixture
	level sql.IsolationLevel
	pass  gate
	// restarts says that the database fails a transaction which locks a row that
	// has changed since its snapshot, rather than look at the new row.
	restarts bool
}

func atEachLevel(t *testing.T, test func(*testing.T, trial)) {
	run := func(t *testing.T, f *fixture, snapshots bool) {
		f.withAccount(t)
		for _, level := range []sql.IsolationLevel{sql.LevelReadUncommitted, sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable} {
			for name, pass := range map[string]gate{"Guard": viaGuard, "PutTx": viaPutTx} {
				t.Run(level.String()+"/"+name, func(t *testing.T) {
					f.exec(t, f.db, "DELETE FROM @_checkpoints")
					f.exec(t, f.db, "UPDATE @_account SET balance = 0")
					test(t, trial{f, level, pass, snapshots && level >= sql.LevelRepeatableRead})
				})
			}
		}
	}
	on(t, served, func(t *testing.T, e *engine) {
		f := e.fixture(t, fencedstore.Options{})
		if e == postgres {
			run(t, f, true)
			return
		}
		// Newer MariaDB has this setting, and the newest has it on.
		if f.db.QueryRow("SELECT @@innodb_snapshot_isolation").Scan(new(string)) != nil {
			run(t, f, false)
			return
		}
		for setting, snapshots := range map[string]bool{"innodb_snapshot_isolation=0": false, "innodb_snapshot_isolation=1": true} {
			t.Run(setting, func(t *testing.T) { run(t, e.fixture(t, fencedstore.Options{}, setting), snapshots) })
		}
	})
}

// restarted returns tx and err, or, where the level fails a transaction whose
// snapshot is out of date, a second transaction and its error.
func (c trial) restarted(t *testing.T, tx *sql.Tx, err error, token int64) (*sql.Tx, error) {
	t.Helper()
	// PostgreSQL always does. MariaDB takes its snapshot later, so it may not.
	if !c.restarts || c.engine == mariadb && !errors.Is(err, fencedstore.ErrUnavailable) {
		return tx, err
	}
	is(t, err, fencedstore.ErrUnavailable)
	ok(t, tx.Rollback())
	tx = c.begin(t, c.level)
	return tx, c.pass(t, c.fixture, tx, token)
}

func TestOldSnapshotDoesNotHideANewFence(t *testing.T) {
	atEachLevel(t, func(t *testing.T, c trial) {
		for _, rowExists := range []bool{false, true} {
			c.exec(t, c.db, "DELETE FROM @_checkpoints")
			if rowExists {
				c.put(t, "n", 1, "x")
			}
			tx := c.begin(t, c.level)
			c.number(t, tx, readBalance) // takes the snapshot
			_, err := c.Fence(t.Context(), "n", 2)
			ok(t, err)

			tx, err = c.restarted(t, tx, c.pass(t, c.fixture, tx, 1), 1)
			is(t, err, fencedstore.ErrFenced)
			ok(t, tx.Rollback())
		}
	})
}

func TestSuccessorNeverWorksOnASnapshotFromBeforeTheLastCommit(t *testing.T) {
	atEachLevel(t, func(t *testing.T, c trial) {
		c.put(t, "n", 1, "x") // so that the first holder's fence does not rise
		first, second := c.begin(t, c.level), c.begin(t, c.level)
		ok(t, c.pass(t, c.fixture, first, 1))
		c.exec(t, first, deposit)
		successor := background(t, func() error { return c.pass(t, c.fixture, second, 2) })
		c.awaitWaiter(t)
		ok(t, first.Commit())

		second, err := c.restarted(t, second, successor(), 2)
		ok(t, err)
		defer func() { ok(t, second.Rollback()) }()
		var balance int64
		err = second.QueryRow(c.expand(readBalance)).Scan(&balance)
		if err != nil && c.restarts && c.engine == mariadb && c.level == sql.LevelSerializable {
			says(t, err, "try restarting transaction") // it fails the read instead
			return
		}
		ok(t, err)
		equal(t, "balance that the successor reads", balance, 1)
	})
}

func TestOldSnapshotDoesNotHideANewFenceInSQLite(t *testing.T) {
	t.Parallel()
	for _, pass := range []gate{viaGuard, viaPutTx} {
		f := sqlite.fixture(t, fencedstore.Options{}, "_pragma=journal_mode(wal)").withAccount(t)
		tx := f.begin(t, sql.LevelDefault)
		f.number(t, tx, readBalance)
		f.put(t, "n", 2, "x")
		_, err := trial{f, sql.LevelDefault, pass, true}.restarted(t, tx, pass(t, f, tx, 1), 1)
		is(t, err, fencedstore.ErrFenced)
	}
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
