package sqlstore_test

import (
	"database/sql"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/sqlstore"
)

func TestGuardRefusesAnOvertakenHolderAndEndsIt(t *testing.T) {
	on(t, engines, func(t *testing.T, e *engine) {
		f := e.fixture(t, fencedstore.Options{})
		for _, token := range []int64{7, 7, 9} {
			tx := f.begin(t, sql.LevelDefault)
			ok(t, f.Guard(t.Context(), tx, fencedstore.Static("n", token)))
			ok(t, tx.Commit())
		}
		stale := fencedstore.Static("n", 8)
		for range 2 { // the second time it has ended already
			tx := f.begin(t, sql.LevelDefault)
			var fenced *fencedstore.FencedError
			if err := f.Guard(t.Context(), tx, stale); !errors.As(err, &fenced) {
				t.Fatalf("got %v; want a FencedError", err)
			}
			equal(t, "refusal", *fenced, fencedstore.FencedError{Token: 8, Max: 9})
			is(t, stale.Err(), fencedstore.ErrFenced)
			ok(t, tx.Rollback())
		}
		// It is the same fence that checkpoints have, and no checkpoint was made.
		_, err := f.Put(t.Context(), fencedstore.Write{Name: "n", Token: 8})
		is(t, err, fencedstore.ErrFenced)
		c, err := f.Get(t.Context(), "n")
		is(t, err, fencedstore.ErrNotFound)
		equal(t, "version", c.Version, 0)
	})
}

func TestGuardRefusesAHolderThatHasEnded(t *testing.T) {
	on(t, engines, func(t *testing.T, e *engine) {
		f := e.fixture(t, fencedstore.Options{})
		f.put(t, "n", 1, "x")
		expired := errors.New("expired")
		guard := func() error {
			holder := fencedstore.Static("n", 5)
			holder.Lose(expired)
			tx := f.begin(t, sql.LevelDefault)
			err := f.Guard(t.Context(), tx, holder)
			ok(t, tx.Commit())
			return err
		}
		err := guard()
		is(t, err, expired)
		equal(t, "fenced, though nobody has overtaken it", errors.Is(err, fencedstore.ErrFenced), false)
		f.put(t, "n", 1, "the fence did not move")

		f.put(t, "n", 6, "successor")
		err = guard()
		is(t, err, expired)
		is(t, err, fencedstore.ErrFenced)
	})
}

func TestGuardRefusesAHolderThatEndsWhileItWaits(t *testing.T) {
	on(t, served, func(t *testing.T, e *engine) {
		f := e.fixture(t, fencedstore.Options{})
		first, second := f.begin(t, sql.LevelDefault), f.begin(t, sql.LevelDefault)
		ok(t, f.Guard(t.Context(), first, fencedstore.Static("n", 1)))
		holder, expired := fencedstore.Static("n", 2), errors.New("expired")
		guard := background(t, func() error { return f.Guard(t.Context(), second, holder) })
		f.awaitWaiter(t)
		holder.Lose(expired)
		ok(t, first.Commit())
		is(t, guard(), expired)
	})
}

func TestSuccessorWaitsForAGuardedTransactionAndSeesIt(t *testing.T) {
	on(t, served, func(t *testing.T, e *engine) {
		f := e.fixture(t, fencedstore.Options{})
		tx := f.begin(t, sql.LevelDefault)
		ok(t, f.Guard(t.Context(), tx, fencedstore.Static("n", 1)))
		var seen fencedstore.Checkpoint
		fence := background(t, func() (err error) {
			seen, err = f.Fence(t.Context(), "n", 2)
			return err
		})
		f.awaitWaiter(t)
		f.put(t, "another name", 1, "is not held up")
		_, err := f.PutTx(t.Context(), tx, fencedstore.Write{Name: "n", Token: 1, Data: []byte("last words")})
		ok(t, err)
		ok(t, tx.Commit())
		ok(t, fence())
		equal(t, "what the successor read", string(seen.Data), "last words")
	})
}

func TestRowsAndCheckpointCommitOrRollBackTogether(t *testing.T) {
	on(t, engines, func(t *testing.T, e *engine) {
		f := e.fixture(t, fencedstore.Options{Keep: 2}).withAccount(t)
		f.db.SetMaxOpenConns(1) // nothing may need a connection beside the transaction's
		step := func(token, expect int64) *sql.Tx {
			tx := f.begin(t, sql.LevelDefault)
			ok(t, f.Guard(t.Context(), tx, fencedstore.Static("n", token)))
			f.exec(t, tx, deposit)
			version, err := f.PutTx(t.Context(), tx, fencedstore.Write{Name: "n", Token: token, Expect: expect, Data: fmt.Append(nil, expect+1)})
			ok(t, err)
			equal(t, "version", version, expect+1)
			return tx
		}
		for expect := range int64(3) {
			ok(t, step(9, expect).Rollback()) // takes its fence with it
			ok(t, step(1, expect).Commit())
		}
		f.want(t, "n", 3, "3")
		equal(t, "balance", f.number(t, f.db, readBalance), 3)
		history, err := f.History(t.Context(), "n", fencedstore.Query{})
		ok(t, err)
		equal(t, "checkpoints kept", len(history), 2)
		equal(t, "earlier data", string(history[1].Data), "2")
		equal(t, "history rows", f.number(t, f.db, "SELECT count(*) FROM @_history"), 1)
	})
}

func TestPutTxChecksAsPutDoes(t *testing.T) {
	on(t, engines, func(t *testing.T, e *engine) {
		f := e.fixture(t, fencedstore.Options{MaxSize: 8})
		tx := f.begin(t, sql.LevelDefault)
		for i, c := range []struct {
			token, expect int64
			key, data     string
			version       int64
			err           error
		}{
			{5, 0, "a", "one", 1, nil},
			{6, fencedstore.AnyVersion, "b", "two", 2, nil},
			{5, 0, "a", "one", 0, fencedstore.ErrConflict}, // or the caller's rows would commit twice
			{6, fencedstore.AnyVersion, "b", "two", 0, fencedstore.ErrConflict},
			{5, 0, "a", "other", 0, fencedstore.ErrKeyReused},
			{5, 0, "c", "stale", 0, fencedstore.ErrFenced},
			{9, 1, "c", "behind", 0, fencedstore.ErrConflict},
			{9, 2, "c", "too large", 0, fencedstore.ErrTooLarge},
			{0, 2, "c", "no token", 0, fencedstore.ErrInvalid},
			{6, 2, "c", "three", 3, nil},
		} {
			version, err := f.PutTx(t.Context(), tx, fencedstore.Write{Name: "n", Token: c.token, Expect: c.expect, Key: c.key, Data: []byte(c.data)})
			if version != c.version || !errors.Is(err, c.err) {
				t.Fatalf("write %d: got %d, %v; want %d, %v", i, version, err, c.version, c.err)
			}
		}
		ok(t, tx.Commit())
		f.want(t, "n", 3, "three")
	})
}

// Each worker reads the balance and writes it back plus one. Only the guard
// keeps them from losing updates, and from committing out of token order.
func TestGuardedTransactionsCommitInTokenOrder(t *testing.T) {
	on(t, engines, func(t *testing.T, e *engine) {
		f := e.fixture(t, fencedstore.Options{}).withAccount(t)
		f.exec(t, f.db, "CREATE TABLE @_log (balance BIGINT, token BIGINT)")
		var tokens, commits atomic.Int64
		attempt := func(token int64) error {
			tx, err := f.db.BeginTx(t.Context(), nil)
			if err != nil {
				return err
			}
			defer func() { _ = tx.Rollback() }()
			if err := f.Guard(t.Context(), tx, fencedstore.Static("n", token)); err != nil {
				return err
			}
			var balance int64
			if err := tx.QueryRow(f.expand(readBalance)).Scan(&balance); err != nil {
				return err
			}
			next := strconv.FormatInt(balance+1, 10)
			_, err = tx.Exec(f.expand("UPDATE @_account SET balance = " + next))
			_, logErr := tx.Exec(f.expand(fmt.Sprintf("INSERT INTO @_log VALUES (%s, %d)", next, token)))
			return errors.Join(err, logErr, tx.Commit())
		}
		if e == sqlite {
			f.db = e.open(t, f.dsn+"&_pragma=busy_timeout(60000)")
		}
		ok(t, errors.Join(together(4, func(int) error {
			for range 15 {
				switch err := attempt(tokens.Add(1)); {
				case err == nil:
					commits.Add(1)
				case !errors.Is(err, fencedstore.ErrFenced) && !errors.Is(err, fencedstore.ErrUnavailable):
					return err
				}
			}
			return nil
		})...))
		equal(t, "any commits", commits.Load() > 0, true)
		equal(t, "balance", f.number(t, f.db, readBalance), commits.Load())
		equal(t, "commits after a higher token's",
			f.number(t, f.db, "SELECT count(*) FROM @_log a, @_log b WHERE a.balance < b.balance AND a.token > b.token"), 0)
	})
}

// execOnly is a Tx that cannot read.
type execOnly struct{ sqlstore.Tx }

func TestBadArguments(t *testing.T) {
	t.Parallel()
	f := sqlite.fixture(t, fencedstore.Options{})
	tx, holder := f.begin(t, sql.LevelDefault), fencedstore.Static("n", 1)
	for _, bad := range []sqlstore.Tx{nil, (*sql.Tx)(nil), (*struct{ *sql.Tx })(nil), execOnly{tx}} {
		is(t, f.Guard(t.Context(), bad, holder), fencedstore.ErrInvalid)
		_, err := f.PutTx(t.Context(), bad, fencedstore.Write{Name: "n", Token: 1})
		is(t, err, fencedstore.ErrInvalid)
	}
	for _, bad := range []fencedstore.Holder{nil, (*struct{ fencedstore.Holder })(nil), fencedstore.Static("", 1), fencedstore.Static("n", 0), fencedstore.Static("n", 1<<53)} {
		is(t, f.Guard(t.Context(), tx, bad), fencedstore.ErrInvalid)
	}
	ok(t, tx.Commit())
	is(t, f.Guard(t.Context(), tx, holder), sql.ErrTxDone)
	ok(t, holder.Err())
	equal(t, "rows made", f.number(t, f.db, "SELECT count(*) FROM @_checkpoints"), 0)

	for _, bad := range []any{f.db, new(sql.Conn)} {
		_, isTx := bad.(sqlstore.Tx)
		equal(t, fmt.Sprintf("%T is a Tx", bad), isTx, false)
	}
	for _, d := range []time.Duration{-1, 0, time.Microsecond, 25 * time.Hour} {
		_, err := f.WithIdleLimit(d)
		is(t, err, fencedstore.ErrInvalid)
	}
	for _, c := range []struct {
		db      *sql.DB
		dialect sqlstore.Dialect
		opts    fencedstore.Options
		says    string
	}{
		{nil, sqlstore.SQLite, fencedstore.Options{}, "nil"},
		{f.db, 0, fencedstore.Options{}, "Dialect(0)"},
		{f.db, sqlstore.SQLite, fencedstore.Options{Keep: -1}, "Keep"},
	} {
		_, err := sqlstore.New(c.db, c.dialect, c.opts)
		is(t, err, fencedstore.ErrInvalid)
		says(t, err, c.says)
	}
}

func TestOptionsForRedisAreAccepted(t *testing.T) {
	t.Parallel()
	for _, replicas := range []int{-1, 1} {
		sqlite.fixture(t, fencedstore.Options{Replicas: replicas}).put(t, "n", 1, "one")
	}
}

func TestGuardAndPutTxMakeEvents(t *testing.T) {
	t.Parallel()
	events := make(chan fencedstore.Event, 3)
	f := sqlite.fixture(t, fencedstore.Options{OnEvent: func(e fencedstore.Event) { events <- e }})
	tx := f.begin(t, sql.LevelDefault)
	ok(t, f.Guard(t.Context(), tx, fencedstore.Static("n", 2)))
	_, err := f.PutTx(t.Context(), tx, fencedstore.Write{Name: "n", Token: 2})
	ok(t, err)
	is(t, f.Guard(t.Context(), tx, fencedstore.Static("n", 1)), fencedstore.ErrFenced)
	eventually(t, "three events have come", func() bool { return len(events) == 3 })
	for _, want := range []string{"fence opened 2", "save saved 2", "fence fenced 1"} {
		e := <-events
		equal(t, "event", fmt.Sprint(e.Op, " ", e.Kind, " ", e.Token), want)
	}
}

func TestIdleLimitIsLocalAndNeverLoosens(t *testing.T) {
	t.Parallel()
	settings := []string{"idle_in_transaction_session_timeout"}
	if runtime.GOOS == "linux" {
		settings = append(settings, "tcp_user_timeout")
	}
	for _, setting := range settings {
		limit := "SELECT setting::bigint FROM pg_settings WHERE name = '" + setting + "'"
		for session, want := range map[int64]int64{0: 10_000, 9_000: 9_000, 9_500: 9_500, 60_000: 10_000, 86_400_000: 10_000} {
			f := postgres.fixture(t, fencedstore.Options{}, fmt.Sprint(setting, "=", session))
			f.db.SetMaxOpenConns(1)
			limited, err := *f, error(nil)
			limited.Store, err = f.WithIdleLimit(10 * time.Second)
			ok(t, err)
			for _, pass := range []gate{viaGuard, viaPutTx} {
				tx := f.begin(t, sql.LevelDefault)
				ok(t, pass(t, f, tx, 1))
				equal(t, setting+" unless a limit is asked for", f.number(t, tx, limit), session)
				ok(t, pass(t, &limited, tx, 1))
				equal(t, setting+" inside the transaction", f.number(t, tx, limit), want)
				ok(t, tx.Commit())
				equal(t, setting+" after it", f.number(t, f.db, limit), session)
			}
		}
	}
}
