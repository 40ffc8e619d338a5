package sqlstore_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/fencepost/fencepost/fencedstore"
)

// Tests of whom a successor ends, and whom it must not.

// hurried makes a successor's patience 3 s.
const hurried = "statement_timeout=6000"

// Tokens that differ in both halves of what is shown, and in opposite ways.
const (
	earlier = 1<<52 + 1<<27 - 1
	later   = 1<<52 + 1<<27
)

// successors are the ways to take over "n".
var successors = map[string]func(t *testing.T, f *fixture, token int64) error{
	"fencepost_fence": func(_ *testing.T, f *fixture, token int64) error {
		_, err := f.db.Exec(f.expand("SELECT @_fence('n', $1)"), token)
		return err
	},
	"Open": func(t *testing.T, f *fixture, token int64) error {
		_, err := fencedstore.Open(t.Context(), f, fencedstore.Static("n", token))
		return err
	},
	"Guard": func(t *testing.T, f *fixture, token int64) error {
		tx := f.begin(t, 0)
		return errors.Join(viaGuard(t, f, tx, token), tx.Commit())
	},
	"PutTx": func(t *testing.T, f *fixture, token int64) error {
		tx := f.begin(t, 0)
		return errors.Join(viaPutTx(t, f, tx, token), tx.Commit())
	},
	"Retire": func(t *testing.T, f *fixture, _ int64) error {
		tx := f.begin(t, 0)
		return errors.Join(f.Retire(t.Context(), tx, "n"), tx.Commit())
	},
}

// freeze runs statements as a client that then falls silent, before the end of
// its pipeline. The function that it returns wakes the client, to commit.
func (f *fixture) freeze(t *testing.T, token int64, statements ...string) (commit func() error) {
	t.Helper()
	conn, err := pgconn.Connect(t.Context(), fmt.Sprint(f.dsn, "&fencepost.token=", token))
	ok(t, err)
	t.Cleanup(func() { _ = conn.Close(t.Context()) })
	pipeline := conn.StartPipeline(t.Context())
	for _, statement := range statements {
		pipeline.SendQueryParams(f.expand(statement), nil, nil, nil, nil)
	}
	pipeline.SendFlushRequest()
	ok(t, pipeline.Flush())
	for range statements {
		result, err := pipeline.GetResults()
		ok(t, err)
		ok(t, result.(*pgconn.ResultReader).Read().Err)
	}
	return func() error {
		pipeline.SendQueryParams("COMMIT", nil, nil, nil, nil)
		return errors.Join(pipeline.Sync(), pipeline.Close())
	}
}

func TestSuccessorEndsAFrozenPredecessor(t *testing.T) {
	t.Parallel()
	// All wait at once, since parallel tests would be let through a few at a time.
	var waits []func()
	for how, takeOver := range successors {
		for _, frozen := range [][]string{
			{addStep},
			{"BEGIN", "SAVEPOINT s", addStep},
			{"BEGIN", "SELECT @_hold('n', " + fmt.Sprint(earlier) + ")"},
			{"BEGIN", "SELECT @_fence('n', " + fmt.Sprint(earlier) + ")"},
		} {
			f := protected(t, hurried)
			f.fence(t, "n", earlier)
			commit := f.freeze(t, earlier, frozen...)
			wait := background(t, func() error { return takeOver(t, f, later) })
			waits = append(waits, func() {
				if err := wait(); err != nil {
					t.Fatalf("%s behind %q: %v", how, frozen, err)
				}
				equal(t, "the predecessor's commit failed", commit() != nil, true)
				equal(t, "rows", f.number(t, f.db, countSteps), 0)
			})
		}
	}
	for _, wait := range waits {
		wait()
	}
}

// These are on stock settings, so they take their 10 s together.
func TestOnlyAWriterThatIsWaitedForIsEndedAfterTenSeconds(t *testing.T) {
	t.Parallel()
	f := protected(t)
	healthy := f.begin(t, 0)
	f.exec(t, healthy, "SELECT @_fence('healthy', 1); INSERT INTO @_steps VALUES ('healthy')")
	start := time.Now()
	ways := []func(name string) error{
		func(name string) error { _, err := f.db.Exec(f.expand("SELECT @_fence($1, 2)"), name); return err },
		func(name string) error { _, err := f.Fence(t.Context(), name, 2); return err },
		func(name string) (err error) { // no one try of which is long enough
			for err = context.DeadlineExceeded; errors.Is(err, context.DeadlineExceeded); {
				ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
				_, err = f.Fence(ctx, name, 2)
				cancel()
			}
			return err
		},
		func(name string) error {
			_, err := f.Put(t.Context(), fencedstore.Write{Name: name, Token: 2})
			return err
		},
	}
	ok(t, errors.Join(together(len(ways), func(i int) error {
		// Its raise has not committed, so only its locks tell its token.
		frozen := f.begin(t, 0)
		if err := f.Guard(t.Context(), frozen, fencedstore.Static(fmt.Sprint(i), 1)); err != nil {
			return err
		}
		err := background(t, func() error { return ways[i](fmt.Sprint(i)) })()
		if waited := time.Since(start); waited < 9900*time.Millisecond || frozen.Commit() == nil {
			return fmt.Errorf("successor %d went on after %v, or its predecessor could still commit (%w)", i, waited, err)
		}
		return err
	})...))
	f.exec(t, f.db, "SELECT pg_sleep(1)")
	ok(t, healthy.Commit())
}

func TestSuccessorNeverEndsALaterTokenItsOwnOrAnotherName(t *testing.T) {
	t.Parallel()
	var waits []func()
	for _, c := range []struct {
		token int64
		first string
	}{
		{earlier, fmt.Sprintf("SELECT @_fence('n', %d)", later)}, // which the woken holder cannot see yet
		{earlier, fmt.Sprintf("SELECT @_fence('other', 1), @_fence('n', %d), @_fence('n', %d)", earlier, later)},
		{earlier, fmt.Sprintf("SELECT @_fence('n', %d)", earlier)},
		{earlier, fmt.Sprintf("SELECT @_hold('n', %d)", earlier)},
		{later, "SELECT @_retire('n')"},
		{later, "SELECT FROM @_checkpoints FOR UPDATE"},
	} {
		f := protected(t, hurried)
		f.fence(t, "n", earlier)
		first := f.begin(t, 0)
		f.exec(t, first, c.first)
		wait := background(t, func() error { return successors["fencepost_fence"](t, f, c.token) })
		waits = append(waits, func() {
			hasState(t, wait(), "57014") // it waited for all of its statement_timeout
			ok(t, first.Commit())
		})
	}
	for _, wait := range waits {
		wait()
	}
}

func TestFirstRaisePassesAFrozenWriterWithNoToken(t *testing.T) {
	t.Parallel()
	f := protected(t, hurried)
	frozen := f.begin(t, 0)
	f.exec(t, frozen, addStep)
	f.fence(t, "n", 1)
	refused(t, frozen.Commit(), "no token") // by our check, so its session was left alone

	// So does one whose caller cannot wait 10 s.
	f = protected(t)
	f.exec(t, f.begin(t, 0), addStep)
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Second)
	defer cancel()
	_, err := f.Fence(ctx, "n", 1)
	ok(t, err)
}

func TestSuccessorThatMayNotEndItsPredecessorSaysWhy(t *testing.T) {
	t.Parallel()
	f := protected(t, hurried)
	f.fence(t, "n", 1)
	frozen := f.as(t, 0, 1)
	f.exec(t, frozen, addStep)
	pid := f.number(t, frozen, "SELECT pg_backend_pid()")
	_, err := f.role(t, rightToRaise).Fence(t.Context(), "n", 2)
	says(t, err, fmt.Sprintf("session %d of role owner", pid))
	says(t, err, "GRANT pg_signal_backend")
	equal(t, "the outcome is unknown", errors.Is(err, fencedstore.ErrUnknownOutcome), false)

	f.role(t, rightToRaise, "pg_signal_backend").fence(t, "n", 2)
	equal(t, "the predecessor's commit failed", frozen.Commit() != nil, true)
}

func TestCallersLockTimeoutHoldsUnlessAPredecessorIsInTheWay(t *testing.T) {
	t.Parallel()
	f := protected(t, hurried, "lock_timeout=50")
	first := f.begin(t, 0)
	f.exec(t, first, "SELECT @_fence('n', 2)")
	equal(t, "lock_timeout after a raise", f.number(t, first, "SELECT setting FROM pg_settings WHERE name = 'lock_timeout'"), 50)
	hasState(t, successors["fencepost_fence"](t, f, 2), "55P03")
	f.fence(t, "n", 3)
}

func TestWriterCanAskForAnIdleLimit(t *testing.T) {
	t.Parallel()
	f := protected(t)
	silent := f.begin(t, sql.LevelDefault)
	pid := f.number(t, silent, "SELECT pg_backend_pid()")
	f.exec(t, silent, "SET LOCAL fencepost.idle_limit_ms = 200; "+addStep)
	eventually(t, "the session ends", func() bool {
		return f.number(t, f.db, fmt.Sprint("SELECT count(*) FROM pg_stat_activity WHERE pid = ", pid)) == 0
	})
}

func TestEndFrozenWriter(t *testing.T) {
	t.Parallel()
	f := protected(t)
	f.fence(t, "n", 1)
	commit := f.freeze(t, 1, addStep)
	ends := func(limit time.Duration, name string, token int64) bool {
		s, err := f.WithIdleLimit(limit)
		ok(t, err)
		ended, err := s.EndFrozenWriter(t.Context(), name, token)
		ok(t, err)
		return ended
	}
	equal(t, "ended within the limit", ends(time.Hour, "n", 2), false)
	equal(t, "ended for another name", ends(time.Millisecond, "other", 2), false)
	equal(t, "ended by its own token", ends(time.Millisecond, "n", 1), false)
	eventually(t, "the writer is ended", func() bool { return ends(time.Millisecond, "n", 2) })
	f.fence(t, "n", 2)
	equal(t, "its commit failed", commit() != nil, true)
}
