package sqlstore_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

// What the store does when it, or the Redis beside it, loses data.

func TestDoReportsNoLossOfWorkThatTheFenceAccepted(t *testing.T) {
	on(t, engines, func(t *testing.T, e *engine) {
		f := e.fixture(t, fencedstore.Options{}).withAccount(t)
		rdb := servertest.Client(t, servertest.Mini(t))
		leases, err := redislease.New(rdb, redislease.Options{})
		ok(t, err)
		defer leases.Close()

		type step func(context.Context, *redislease.Lease) error
		commit := func(ctx context.Context, l *redislease.Lease) error {
			tx := f.begin(t, 0)
			ok(t, f.Guard(ctx, tx, l))
			f.exec(t, tx, deposit)
			return tx.Commit()
		}
		saveTo := func(store fencedstore.Store) step {
			return func(ctx context.Context, l *redislease.Lease) error {
				w, err := fencedstore.Open(ctx, store, l)
				ok(t, err)
				_, err = w.Save(t.Context(), []byte("done")) // under any context
				return err
			}
		}
		onlyOpen := func(ctx context.Context, l *redislease.Lease) error {
			_, err := fencedstore.Open(ctx, f, l)
			return err
		}
		flush := func(ctx context.Context, _ *redislease.Lease) error { return rdb.FlushAll(ctx).Err() }
		revoke := func(_ context.Context, l *redislease.Lease) error {
			return leases.Revoke(t.Context(), l.Name(), l.Token())
		}
		notice := func(ctx context.Context, l *redislease.Lease) error {
			is(t, l.Renew(ctx), redislease.ErrLost)
			return nil
		}
		errOwn := errors.New("the function's own")
		fail := func(context.Context, *redislease.Lease) error { return errOwn }
		onRedis, err := fencedstore.NewRedis(rdb, fencedstore.Options{})
		ok(t, err)

		for name, c := range map[string]struct {
			steps []step
			want  error // besides ErrLost
		}{
			"guarded":             {[]step{commit, flush}, nil},
			"saved":               {[]step{saveTo(f), flush}, nil},
			"revoked":             {[]step{commit, revoke}, redislease.ErrOverrun},
			"lost while it ran":   {[]step{commit, flush, notice}, redislease.ErrOverrun},
			"failed":              {[]step{commit, flush, fail}, errOwn},
			"only opened":         {[]step{onlyOpen, flush}, redislease.ErrOverrun},
			"saved to that Redis": {[]step{saveTo(onRedis), flush}, redislease.ErrOverrun},
		} {
			err := leases.Do(t.Context(), name, func(ctx context.Context, l *redislease.Lease) (err error) {
				for _, step := range c.steps {
					err = errors.Join(err, step(ctx, l))
				}
				return err
			})
			if !errors.Is(err, c.want) || errors.Is(err, redislease.ErrLost) != (c.want != nil) || c.want == errOwn && errors.Is(err, redislease.ErrOverrun) { //nolint:errorlint // a case, not a result
				t.Errorf("%s: got %v, want %v", name, err, c.want)
			}
		}

		// A group needs the fence's word for each name.
		names := []string{"a", "b"}
		for guarded, want := range []error{redislease.ErrOverrun, redislease.ErrOverrun, nil} {
			is(t, leases.DoAll(t.Context(), names, func(ctx context.Context, g *redislease.Group) error {
				for _, name := range names[:guarded] {
					ok(t, commit(ctx, g.Lease(name)))
				}
				return flush(ctx, nil)
			}), want)
		}
	})
}

func TestS10WriterFindsThatItsSaveWasLost(t *testing.T) {
	on(t, engines, func(t *testing.T, e *engine) {
		for _, replaced := range []bool{true, false} {
			f := e.fixture(t, fencedstore.Options{})
			open := func(token int64) (*fencedstore.Writer, func(string) error) {
				w, err := fencedstore.Open(t.Context(), f, fencedstore.Static("n", token))
				ok(t, err)
				return w, func(data string) error { _, err := w.Save(t.Context(), []byte(data)); return err }
			}
			_, saveOld := open(100)
			ok(t, saveOld("first"))
			f.exec(t, f.db, "CREATE TABLE @_backup AS SELECT * FROM @_checkpoints")
			_, saveNew := open(200)
			ok(t, saveNew("lost"))
			f.exec(t, f.db, "DELETE FROM @_checkpoints")
			f.exec(t, f.db, "INSERT INTO @_checkpoints SELECT * FROM @_backup")

			version, data := int64(1), "first"
			if replaced {
				version, data = 2, "stale"
				ok(t, saveOld(data))
			}
			err := saveNew("built on the lost one")
			is(t, err, fencedstore.ErrDataLost)
			is(t, err, fencedstore.ErrConflict)
			f.want(t, "n", version, data)

			next, save := open(300)
			equal(t, "what the next holder reads", string(next.Last().Data), data)
			ok(t, save("on from what is left"))
		}
	})
}

func TestUnsetKeepTakesNothingAway(t *testing.T) {
	on(t, engines, func(t *testing.T, e *engine) {
		f := e.fixture(t, fencedstore.Options{Keep: 3})
		for i := range 4 {
			f.put(t, "n", 1, fmt.Sprint(i+1))
		}
		script := f.over(t, f.db, fencedstore.Options{})
		wantHistory := func(name, want string) {
			t.Helper()
			list, err := script.History(t.Context(), name, fencedstore.Query{})
			ok(t, err)
			got := ""
			for _, c := range list {
				got += string(c.Data)
			}
			equal(t, "the history", got, want)
		}
		put := func(s fencedstore.Store, name string, expect int64, data string) {
			t.Helper()
			_, err := s.Put(t.Context(), fencedstore.Write{Name: name, Token: 1, Expect: expect, Data: []byte(data)})
			ok(t, err)
		}

		put(script, "n", 4, "5")
		wantHistory("n", "543")
		put(script, "n", fencedstore.AnyVersion, "6")
		wantHistory("n", "654")
		w, err := fencedstore.Open(t.Context(), script, fencedstore.Static("n", 1))
		ok(t, err)
		_, err = w.Save(t.Context(), []byte("7"))
		ok(t, err)
		wantHistory("n", "765")
		equal(t, "rows of history", f.number(t, f.db, "SELECT count(*) FROM @_history"), 2)

		put(f.over(t, f.db, fencedstore.Options{Keep: 1}), "n", 7, "8")
		wantHistory("n", "8")
		put(script, "new", 0, "1")
		put(script, "new", 1, "2")
		wantHistory("new", "2")
	})
}
