package sqlstore_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
)

// These tests are the ways in which a fence written in SQL by hand goes wrong.
// Where it can, each first shows that the database does have the trap.

func TestOpeningFencesBeforeTheSuccessorHasWritten(t *testing.T) {
	on(t, engines, func(t *testing.T, e *engine) {
		f := e.fixture(t, fencedstore.Options{})
		f.put(t, "written", 1, "old")
		for _, name := range []string{"written", "never written"} {
			c, err := f.Fence(t.Context(), name, 2)
			ok(t, err)
			_, err = f.Put(t.Context(), fencedstore.Write{Name: name, Token: 1, Expect: c.Version})
			is(t, err, fencedstore.ErrFenced)
		}
		f.want(t, "written", 1, "old")
	})
}

// The stale write starts, and could pass its check, before the fence is raised.
func TestWriteThatWaitedForALockIsCheckedAgain(t *testing.T) {
	on(t, served, func(t *testing.T, e *engine) {
		for _, keep := range []int{1, 3} {
			f := e.fixture(t, fencedstore.Options{Keep: keep})
			f.put(t, "n", 1, "first")
			tx := f.begin(t, sql.LevelDefault)
			ok(t, f.Guard(t.Context(), tx, fencedstore.Static("n", 2)))
			stale := background(t, func() error {
				_, err := f.Put(t.Context(), fencedstore.Write{Name: "n", Token: 1, Expect: 1, Data: []byte("stale")})
				return err
			})
			f.awaitWaiter(t)
			ok(t, tx.Commit())
			is(t, stale(), fencedstore.ErrFenced)
			f.want(t, "n", 1, "first")
		}
	})
}

func TestIdenticalUpdateIsNotLostOwnership(t *testing.T) {
	t.Parallel()
	for setting, unchanged := range map[string]int64{"clientFoundRows=false": 0, "clientFoundRows=true": 1} {
		// With no expiry to move, a second fence changes nothing in the row.
		f := mariadb.fixture(t, fencedstore.Options{FenceFor: fencedstore.Forever}, setting).withAccount(t)
		result, err := f.db.ExecContext(t.Context(), f.expand("UPDATE @_account SET balance = 0"))
		ok(t, err)
		rows, _ := result.RowsAffected()
		equal(t, "rows that an identical update counts", rows, unchanged)

		for version := range int64(3) {
			_, err := f.Fence(t.Context(), "n", 5)
			ok(t, err)
			equal(t, "version", f.put(t, "n", 5, "same"), version+1)
			tx := f.begin(t, sql.LevelDefault)
			ok(t, f.Guard(t.Context(), tx, fencedstore.Static("n", 5)))
			is(t, f.Guard(t.Context(), tx, fencedstore.Static("n", 4)), fencedstore.ErrFenced)
			ok(t, tx.Rollback())
		}
	}
}

func TestNamesAreBytesNotText(t *testing.T) {
	on(t, engines, func(t *testing.T, e *engine) {
		f := e.fixture(t, fencedstore.Options{Keep: 2})
		switch e {
		case mariadb:
			equal(t, "text comparisons that hold", f.number(t, f.db, "SELECT ('A' = 'a') + ('a' = 'a ')"), 2)
		case postgres:
			for _, text := range []string{"a\x00", "\xff"} {
				_, err := f.db.ExecContext(t.Context(), "SELECT $1::text", text)
				says(t, err, "invalid byte sequence")
			}
		}
		names := []string{
			"a", "A", "a ", "á", "a\u0301", "a\x00", "a\x00b", "\x00", "\xff", "\xfe", "😀", "😁", "1", "01", "1.0",
			`'; DROP TABLE x; --`, `\x61`, "%", "_", strings.Repeat("n", 1023) + "a", strings.Repeat("n", 1023) + "b",
		}
		for round := range int64(2) {
			for i, name := range names {
				_, err := f.Put(t.Context(), fencedstore.Write{Name: name, Token: int64(100 - i), Expect: round, Key: fmt.Sprint(round, name), Data: []byte(name)})
				ok(t, err)
			}
		}
		for _, name := range names {
			f.want(t, name, 2, name)
			history, err := f.History(t.Context(), name, fencedstore.Query{})
			ok(t, err)
			equal(t, "checkpoints kept", len(history), 2)
			equal(t, "earlier data", string(history[1].Data), name)
		}
	})
}

func TestFirstWritersRace(t *testing.T) {
	on(t, engines, func(t *testing.T, e *engine) {
		f := e.fixture(t, fencedstore.Options{})
		for round := range 10 {
			name, winner := strconv.Itoa(round), -1
			for i, err := range together(8, func(i int) error {
				_, err := f.Put(t.Context(), fencedstore.Write{Name: name, Token: 1, Data: []byte(strconv.Itoa(i))})
				return err
			}) {
				if err == nil && winner < 0 {
					winner = i
				} else {
					is(t, err, fencedstore.ErrConflict)
				}
			}
			f.want(t, name, 1, strconv.Itoa(winner))

			for i, err := range together(8, func(i int) error {
				_, err := f.Fence(t.Context(), "fenced "+name, int64(8-i))
				return err
			}) {
				if err != nil && (i == 0 || !errors.Is(err, fencedstore.ErrFenced)) {
					t.Fatalf("fence with token %d: %v", 8-i, err)
				}
			}
			c, _ := f.Get(t.Context(), "fenced "+name)
			equal(t, "fence", c.Fence, 8)
		}
	})
}

func TestSQLiteBusyIsWaitedOut(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"wal", "delete"} {
		f := sqlite.fixture(t, fencedstore.Options{}, "_pragma=journal_mode("+mode+")").withAccount(t)
		tx := f.begin(t, sql.LevelDefault)
		f.exec(t, tx, deposit)
		_, err := f.db.ExecContext(t.Context(), f.expand(deposit))
		says(t, err, "database is locked")

		w := fencedstore.Write{Name: "n", Token: 1, Data: []byte("x")}
		waiting := background(t, func() error {
			_, err := f.Put(t.Context(), w)
			return err
		})
		short, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		_, err = f.Fence(short, "other", 1)
		cancel()
		is(t, err, context.DeadlineExceeded)
		ok(t, tx.Rollback())
		ok(t, waiting())
		f.want(t, "n", 1, "x")
	}
}

func TestSQLiteReadThatTurnsIntoAWriteFailsSafely(t *testing.T) {
	t.Parallel()
	f := sqlite.fixture(t, fencedstore.Options{}, "_pragma=journal_mode(wal)").withAccount(t)
	holder := fencedstore.Static("n", 1)
	tx := f.begin(t, sql.LevelDefault)
	f.number(t, tx, readBalance)
	f.put(t, "another name", 1, "x")
	is(t, f.Guard(t.Context(), tx, holder), fencedstore.ErrUnavailable)
	ok(t, holder.Err())
	ok(t, tx.Rollback())

	// Guard comes first this time, so the transaction is a write from its start.
	tx = f.begin(t, sql.LevelDefault)
	ok(t, f.Guard(t.Context(), tx, holder))
	f.number(t, tx, readBalance)
	f.exec(t, tx, deposit)
	ok(t, tx.Commit())
}

func TestMySQLWithAutocommitOffIsRefused(t *testing.T) {
	t.Parallel()
	f := mariadb.fixture(t, fencedstore.Options{})
	s := f.over(t, mariadb.open(t, f.dsn+"&autocommit=0"), f.opts)
	_, err := s.Put(t.Context(), fencedstore.Write{Name: "n", Token: 1})
	is(t, err, fencedstore.ErrInvalid)
	_, err = s.Fence(t.Context(), "n", 1)
	says(t, err, "autocommit")
}

func TestMySQLPacketLimitIsARefusal(t *testing.T) {
	t.Parallel()
	f := mariadb.fixture(t, fencedstore.Options{MaxSize: 512 << 20})
	var limit int
	ok(t, f.db.QueryRow("SELECT @@max_allowed_packet").Scan(&limit))
	_, err := f.Put(t.Context(), fencedstore.Write{Name: "n", Token: 1, Data: make([]byte, limit+1)})
	is(t, err, fencedstore.ErrTooLarge)
	says(t, err, "max_allowed_packet")
	_, err = f.PutTx(t.Context(), f.begin(t, 0), fencedstore.Write{Name: "n", Token: 1, Data: make([]byte, limit+1)})
	is(t, err, fencedstore.ErrTooLarge)
}

func TestSQLiteSchemaCachedBeforeMigrateIsNotTrusted(t *testing.T) {
	t.Parallel()
	f := sqlite.bare(t, newPrefix()).withAccount(t)
	db := sqlite.open(t, f.dsn)
	db.SetMaxOpenConns(1)
	f.number(t, db, readBalance) // caches a schema without the store's tables
	ok(t, f.Migrate(t.Context()))
	locker, err := f.db.Conn(t.Context())
	ok(t, err)
	defer locker.Close()
	f.exec(t, locker, "BEGIN EXCLUSIVE")
	_, err = db.ExecContext(t.Context(), f.expand("SELECT * FROM @_checkpoints"))
	says(t, err, "no such table")

	s := f.over(t, db, f.opts)
	short, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err = s.Get(short, "n")
	is(t, err, context.DeadlineExceeded)
	f.exec(t, locker, "ROLLBACK")
	_, err = s.Get(t.Context(), "n")
	is(t, err, fencedstore.ErrNotFound)
}
