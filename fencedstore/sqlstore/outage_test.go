package sqlstore_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/sqlstore"
	"github.com/fencepost/fencepost/internal/testbed/relay"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/internal/testbed/sqlservers"
)

// blocked runs call until its statement waits for the row of "n". Then it does
// meanwhile, and lets the statement go on. So a fault strikes exactly the
// statement that writes, whatever the driver sent before it.
func (f *fixture) blocked(t *testing.T, call func() error, meanwhile func()) (wait func() error) {
	t.Helper()
	tx := f.begin(t, sql.LevelDefault)
	f.exec(t, tx, "UPDATE @_checkpoints SET fence = fence WHERE name = 'n'")
	wait = background(t, call)
	f.awaitWaiter(t)
	meanwhile()
	ok(t, tx.Rollback())
	return wait
}

func (f *fixture) awaitVersion(t *testing.T, version int64) {
	t.Helper()
	eventually(t, "the write has committed", func() bool {
		c, _ := f.Get(t.Context(), "n")
		return c.Version == version
	})
}

func unknownOutcome(t *testing.T, err error) (key string) {
	t.Helper()
	var unknown *fencedstore.UnknownOutcomeError
	if !errors.As(err, &unknown) {
		t.Fatalf("got %v; want an unknown outcome", err)
	}
	return unknown.Key
}

func TestLostReplyIsAnUnknownOutcomeThatItsKeySettles(t *testing.T) {
	on(t, served, func(t *testing.T, e *engine) {
		f := e.fixture(t, fencedstore.Options{})
		far, link := f.relayed(t)
		f.put(t, "n", 1, "first")
		w := fencedstore.Write{Name: "n", Token: 1, Expect: 1, Data: []byte("second")}
		put := f.blocked(t, func() error {
			_, err := far.Put(t.Context(), w)
			return err
		}, func() { link.BlackHole(relay.Replies) })
		f.awaitVersion(t, 2)
		link.Heal()
		link.Cut()
		w.Key = unknownOutcome(t, put())

		f.put(t, "n", 2, "successor")
		version, err := far.Put(t.Context(), w)
		ok(t, err)
		equal(t, "the repeat's version", version, 2)
		f.want(t, "n", 3, "successor")
	})
}

func TestWriterRidesOutALostReply(t *testing.T) {
	on(t, served, func(t *testing.T, e *engine) {
		f := e.fixture(t, fencedstore.Options{})
		far, link := f.relayed(t)
		w, err := fencedstore.Open(t.Context(), far, fencedstore.Static("n", 1))
		ok(t, err)
		save := f.blocked(t, func() error {
			_, err := w.Save(t.Context(), []byte("once"))
			return err
		}, func() { link.BlackHole(relay.Replies) })
		f.awaitVersion(t, 1)
		link.Cut()
		link.Heal()
		ok(t, save())
		f.want(t, "n", 1, "once")
	})
}

func TestCancelledStatementIsAnUnknownOutcome(t *testing.T) {
	on(t, served, func(t *testing.T, e *engine) {
		f := e.fixture(t, fencedstore.Options{})
		f.put(t, "n", 1, "first")
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		tx := f.begin(t, sql.LevelDefault)
		ok(t, viaGuard(t, f, tx, 1))
		fence := background(t, func() error {
			_, err := f.Fence(ctx, "n", 2)
			return err
		})
		f.awaitWaiter(t)
		cancel()
		err := fence()
		is(t, err, context.Canceled)
		equal(t, "key", unknownOutcome(t, err), "")
	})
}

// A client that hears nothing more is, to the server, one that has frozen.
func TestClientFrozenInsideASaveOrAFenceHoldsNoLock(t *testing.T) {
	on(t, served, func(t *testing.T, e *engine) {
		f := e.fixture(t, fencedstore.Options{Keep: 3})
		f.put(t, "n", 1, "first")
		for i, call := range []func(s *fixture, w fencedstore.Write) error{
			func(s *fixture, w fencedstore.Write) error { _, err := s.Fence(t.Context(), "n", w.Token); return err },
			func(s *fixture, w fencedstore.Write) error { _, err := s.Put(t.Context(), w); return err },
			func(s *fixture, w fencedstore.Write) error { _, err := s.Delete(t.Context(), w); return err },
		} {
			token := int64(i + 1)
			c, err := f.Get(t.Context(), "n")
			ok(t, err)
			far, link := f.relayed(t)
			frozen := f.blocked(t, func() error {
				return call(far, fencedstore.Write{Name: "n", Token: token, Expect: c.Version})
			}, func() { link.Hold(relay.Replies) })

			ok(t, background(t, func() error {
				_, err := f.Put(t.Context(), fencedstore.Write{Name: "n", Token: token + 1, Expect: fencedstore.AnyVersion, Data: []byte("successor")})
				return err
			})())
			link.Release()
			if err := frozen(); err != nil {
				is(t, err, fencedstore.ErrFenced)
			}
			c, err = f.Get(t.Context(), "n")
			ok(t, err)
			equal(t, "data", string(c.Data), "successor")
		}
	})
}

// The error from Commit is the same whether or not the commit happened. Fence
// tells which, and a second run cannot deposit twice.
func TestFailedCommitIsSettledByTheVersion(t *testing.T) {
	on(t, served, func(t *testing.T, e *engine) {
		for lost, want := range map[relay.Direction]int64{relay.Replies: 1, relay.Requests: 0} {
			f := e.fixture(t, fencedstore.Options{}).withAccount(t)
			far, link := f.relayed(t)
			prepare := func() (*sql.Tx, error) {
				tx := far.begin(t, sql.LevelDefault)
				ok(t, viaGuard(t, far, tx, 1))
				far.exec(t, tx, deposit)
				_, err := far.PutTx(t.Context(), tx, fencedstore.Write{Name: "n", Token: 1, Data: []byte("paid")})
				return tx, err
			}
			tx, err := prepare()
			ok(t, err)
			link.BlackHole(lost)
			commit := background(t, tx.Commit)
			f.awaitVersion(t, want)
			link.Cut()
			link.Heal()
			equal(t, "Commit failed", commit() != nil, true)

			w, err := fencedstore.Open(t.Context(), far, fencedstore.Static("n", 1))
			ok(t, err)
			equal(t, "version", w.Last().Version, want)
			equal(t, "balance", f.number(t, f.db, readBalance), want)

			if tx, err = prepare(); want == 1 {
				is(t, err, fencedstore.ErrConflict)
				ok(t, tx.Rollback())
			} else {
				ok(t, errors.Join(err, tx.Commit()))
			}
			equal(t, "balance after a second run", f.number(t, f.db, readBalance), 1)
		}
	})
}

func TestUnreachableServerWritesNothingAndMayComeBack(t *testing.T) {
	on(t, served, func(t *testing.T, e *engine) {
		f := e.fixture(t, fencedstore.Options{})
		far, link := f.relayed(t)
		link.Refuse()
		_, putErr := far.Put(t.Context(), fencedstore.Write{Name: "n", Token: 1})
		_, fenceErr := far.Fence(t.Context(), "n", 1)
		_, getErr := far.Get(t.Context(), "n")
		_, sweepErr := far.Sweep(t.Context())
		for _, err := range []error{putErr, fenceErr, getErr, sweepErr, far.Migrate(t.Context())} {
			is(t, err, fencedstore.ErrUnavailable)
			equal(t, "unknown outcome", errors.Is(err, fencedstore.ErrUnknownOutcome), false)
		}
		link.Resume()
		equal(t, "version", far.put(t, "n", 1, "x"), 1)
	})
}

func TestErrorsThatCannotHealAreNotRetried(t *testing.T) {
	on(t, engines, func(t *testing.T, e *engine) {
		f := &fixture{engine: e, dsn: e.dsn(t), opts: fencedstore.Options{Prefix: newPrefix()}}
		closed := e.open(t, f.dsn)
		ok(t, closed.Close())
		cases := map[string]*sql.DB{"call Migrate": e.open(t, f.dsn), "closed": closed}
		if e != sqlite {
			cases["password"] = e.open(t, strings.Replace(f.dsn, "@", "wrong@", 1))
		}
		for cause, db := range cases {
			s := f.over(t, db, f.opts)
			_, fenceErr := s.Fence(t.Context(), "n", 1)
			_, putErr := s.Put(t.Context(), fencedstore.Write{Name: "n", Token: 1})
			for _, err := range []error{fenceErr, putErr} {
				says(t, err, cause)
				if errors.Is(err, fencedstore.ErrUnavailable) || errors.Is(err, fencedstore.ErrUnknownOutcome) {
					t.Errorf("a Writer would retry %v", err)
				}
			}
		}
	})
}

// A demoted primary is read-only until the pool finds the new one.
func TestReadOnlyServerIsAPassingFault(t *testing.T) {
	t.Parallel()
	f := postgres.fixture(t, fencedstore.Options{})
	s := f.over(t, postgres.open(t, f.dsn+"&default_transaction_read_only=on"), f.opts)
	ok(t, s.Migrate(t.Context())) // the tables are there, so it only reads
	_, err := s.Put(t.Context(), fencedstore.Write{Name: "n", Token: 1})
	is(t, err, fencedstore.ErrUnavailable)
	equal(t, "unknown outcome", errors.Is(err, fencedstore.ErrUnknownOutcome), false)
}

func TestFenceAndCheckpointSurviveACrash(t *testing.T) {
	t.Parallel()
	own := &engine{dialect: postgres.dialect, driver: postgres.driver,
		start: func() (*sqlservers.Server, error) { return sqlservers.Postgres(t, "fsync=off"), nil }}
	f := own.fixture(t, fencedstore.Options{})
	w, err := fencedstore.Open(t.Context(), f, fencedstore.Static("n", 2))
	ok(t, err)
	_, err = w.Save(t.Context(), []byte("before"))
	ok(t, err)

	ok(t, own.server.Restart())
	version, err := w.Save(t.Context(), []byte("after")) // on a connection that has died
	ok(t, err)
	equal(t, "version", version, 2)
	_, err = fencedstore.Open(t.Context(), f, fencedstore.Static("n", 1))
	is(t, err, fencedstore.ErrFenced)
}

func TestRepeatIsNotAcknowledgedBeforeASynchronousStandbyHasIt(t *testing.T) {
	t.Parallel()
	own := &engine{name: "postgres", dialect: sqlstore.Postgres, driver: "pgx",
		start: func() (*sqlservers.Server, error) { return sqlservers.Postgres(t, "fsync=off"), nil }}
	f := own.fixture(t, fencedstore.Options{})
	f.put(t, "n", 1, "a")
	f.exec(t, f.db, "ALTER SYSTEM SET synchronous_standby_names = 'absent'")
	f.exec(t, f.db, "SELECT pg_reload_conf()")

	w := fencedstore.Write{Name: "n", Token: 1, Expect: fencedstore.AnyVersion}
	put := func() error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := f.Put(ctx, w)
		return err
	}
	servertest.Eventually(t, "a write commits locally and waits for the standby", func() bool {
		w.Key += "k"
		w.Data = []byte(w.Key)
		return errors.Is(put(), fencedstore.ErrUnknownOutcome)
	})
	servertest.Eventually(t, "the write can be read", func() bool {
		c, err := f.Get(t.Context(), "n")
		return err == nil && string(c.Data) == w.Key
	})
	if put() == nil {
		t.Fatal("the repeat was acknowledged, though no standby has the write")
	}
}
