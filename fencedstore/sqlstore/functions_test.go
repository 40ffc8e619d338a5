package sqlstore_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"testing"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/sqlstore"
)

// firstFunctions returns a fixture that 5a5e616 has protected. "n" has the fence 9.
func firstFunctions(t *testing.T) *fixture {
	t.Helper()
	f := postgres.bare(t, newPrefix())
	f.exec(t, f.db, makeSteps)
	f.load(t, "postgres.sql")
	f.load(t, "functions.sql")
	return f
}

func (f *fixture) load(t *testing.T, file string) {
	t.Helper()
	dump, err := os.ReadFile("testdata/format1/" + file)
	ok(t, err)
	f.script(t, f.expand(string(dump)))
}

// firstGuard is what the Guard of 5a5e616 does, for a name and a token.
const firstGuard = `INSERT INTO @_checkpoints AS c (name, format, fence, fence_until, recent) VALUES ('%s', 1, %d, 1, '')
	ON CONFLICT (name) DO UPDATE SET fence = excluded.fence WHERE c.fence <= excluded.fence
	RETURNING set_config('fencepost.tokens', concat(',', encode(name, 'hex'), '=', fence, current_setting('fencepost.tokens', true)), true);`

func TestMigrateUpdatesTheFunctionsBesideRunningWorkers(t *testing.T) {
	t.Parallel()
	f := firstFunctions(t)
	says(t, f.Retire(t.Context(), f.begin(t, 0), "n"), "leasectl sql migrate")
	says(t, f.role(t, rightToRaise).MigrateFunctions(t.Context()), "as the role that owns its tables")

	// Migrate waits for no writer, and one that began before it is still waited for.
	open := f.as(t, 0, 9)
	f.exec(t, open, addStep)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var written atomic.Int64
	workers := background(t, func() error {
		return errors.Join(together(3, func(i int) (err error) {
			for token := 1; err == nil && ctx.Err() == nil; token++ {
				raise := []string{firstGuard, "SELECT @_fence('%s', %d);", firstGuard + "COMMIT; BEGIN; SET LOCAL fencepost.token = %[2]d;"}[i]
				_, err = f.db.Exec(f.expand(fmt.Sprintf("BEGIN;"+raise+"INSERT INTO @_steps VALUES ('%[1]s'); COMMIT", fmt.Sprint(i), token)))
				written.Add(1)
			}
			return err
		})...)
	})
	busy := func() {
		since := written.Load()
		eventually(t, "the workers write", func() bool { return written.Load() > since+30 })
	}
	busy()
	ok(t, f.Migrate(t.Context()))
	raised := background(t, func() error { _, err := f.Fence(t.Context(), "n", 10); return err })
	f.awaitBlockedBy(t, open)
	ok(t, f.finish(open, addStep))
	ok(t, raised())
	busy()
	reader := f.begin(t, 0) // nor does it wait for a reader, such as pg_dump
	f.number(t, reader, countSteps)
	ok(t, background(t, func() error { return f.MigrateFunctions(t.Context()) })())
	if f.number(t, f.db, "SHOW server_version_num") >= 140000 {
		strict := sqlstore.Protection{Table: f.expand("@_steps"), Column: "thread", Strict: true}
		ok(t, background(t, func() error { return f.Protect(t.Context(), strict) })())
	}
	ok(t, reader.Commit())
	busy()
	stop()
	ok(t, workers())

	equal(t, "listed", f.problems(t), "public.@_steps: ")
	equal(t, "triggers", f.number(t, f.db, "SELECT count(*) FROM pg_trigger WHERE tgrelid = '@_steps'::regclass AND tgenabled = 'O'"), 4)
	refused(t, f.write(t, 0, 9, addStep), "below the fence 10")
	refused(t, f.write(t, 0, 0, "SELECT @_fence('thread/42', 8)"), "below the fence 9")
	f.protect(t, "@_steps", "thread")
	f.exec(t, f.db, "ALTER TABLE @_steps ENABLE TRIGGER USER")
	ok(t, f.role(t, "INSERT ON @_steps").write(t, 0, 0, "INSERT INTO @_steps VALUES ('never fenced')"))

	// 5a5e616 puts back its own functions if it misses one, or finds two of a name.
	equal(t, "its functions that it finds", f.number(t, f.db,
		"SELECT count(to_regproc('@_' || name)) FROM unnest('{lock,check,fence,admit,refuse,find,family,gaps,unprotect,protect}'::text[]) AS name"), 10)
}

func TestMigrateUndoesAnOlderScriptAndLeavesNewerFunctions(t *testing.T) {
	t.Parallel()
	const changes = "SELECT xmin::text::bigint FROM pg_proc WHERE oid = '@_admit'::regproc"
	f := protected(t)
	f.load(t, "functions.sql")
	refused(t, f.write(t, 0, 8, addStep), "below the fence 9")
	ok(t, f.Migrate(t.Context()))
	ok(t, f.role(t, "INSERT ON @_steps").write(t, 0, 9, addStep))

	before := f.number(t, f.db, changes)
	ok(t, f.Migrate(t.Context()))
	f.exec(t, f.db, "COMMENT ON TABLE @_uncommitted IS 'fencepost functions 1000'; DROP FUNCTION @_hold")
	ok(t, f.Migrate(t.Context()))
	equal(t, "the transaction that last changed a function", f.number(t, f.db, changes), before)
}

func TestMigrateByAnAdministratorLeavesAllToTheOwner(t *testing.T) {
	t.Parallel()
	f := firstFunctions(t)
	ok(t, f.over(t, postgres.open(t, postgres.server.DSN()), f.opts).MigrateFunctions(t.Context()))
	ok(t, f.write(t, 0, 9, addStep))
	equal(t, "functions of another owner", f.number(t, f.db, `SELECT count(*) FROM pg_proc WHERE proname LIKE '@\_%' AND proowner <> 'owner'::regrole`), 0)
	ok(t, f.role(t, rightToRaise).MigrateFunctions(t.Context()))
	ok(t, f.Unprotect(t.Context(), f.expand("@_steps")))
}

func TestFunctionsWorkWhereNewOnesAreGivenToNobody(t *testing.T) {
	t.Parallel()
	f := postgres.fixture(t, fencedstore.Options{}).role(t, "CREATE ON SCHEMA public")
	f.opts.Prefix = newPrefix()
	f.Store = f.over(t, f.db, f.opts)
	f.exec(t, f.db, "ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC; "+makeSteps)
	f.protect(t, "@_steps", "thread")
	ok(t, f.role(t, rightToRaise, "INSERT ON @_steps").write(t, 0, 0, "SELECT @_fence('n', 1); "+addStep))
}

// A migration tool runs the whole script in one transaction, whatever is installed.
func TestScriptHoldsUpNoWriterWhenItIsRunAgain(t *testing.T) {
	t.Parallel()
	f := protected(t, "lock_timeout=5000")
	writer := f.begin(t, 0)
	f.exec(t, writer, addStep)
	script, err := sqlstore.ProtectSQL(f.opts.Prefix)
	ok(t, err)
	f.script(t, script)
	ok(t, writer.Commit())
}

// The workers call Migrate as they start, and do not own the tables.
func TestStoreWorksBeforeItsFunctionsAreInstalled(t *testing.T) {
	t.Parallel()
	const rights = "SELECT, INSERT, UPDATE, DELETE ON @_checkpoints, @_history, @_steps"
	plain := postgres.bare(t, newPrefix())
	plain.exec(t, plain.db, makeSteps)
	plain.load(t, "postgres.sql")
	for owner, more := range map[*fixture]string{plain: "CREATE", firstFunctions(t): "USAGE"} {
		f := owner.role(t, rights, more+" ON SCHEMA public")
		ok(t, f.Migrate(t.Context()))
		w, err := fencedstore.Open(t.Context(), f, fencedstore.Static("n", 10))
		ok(t, err)
		_, err = w.Save(t.Context(), []byte("saved"))
		ok(t, err)

		const limit = "SELECT setting FROM pg_settings WHERE name = 'idle_in_transaction_session_timeout'"
		guarded := func(token, wantLimit int64) {
			tx := f.begin(t, 0)
			is(t, f.Guard(t.Context(), tx, fencedstore.Static("n", token-2)), fencedstore.ErrFenced)
			ok(t, f.Guard(t.Context(), tx, fencedstore.Static("n", token)))
			equal(t, "the idle limit", f.number(t, tx, limit), wantLimit)
			_, err = f.PutTx(t.Context(), tx, fencedstore.Write{Name: "n", Token: token, Expect: fencedstore.AnyVersion})
			ok(t, err)
			ok(t, f.finish(tx, addStep))
		}
		guarded(11, 10000) // since no successor can end it
		_, err = f.Fence(t.Context(), "n", 10)
		is(t, err, fencedstore.ErrFenced)

		// The workers have made nothing that keeps the owner out, and need no restart.
		owner.protect(t, "@_steps", "thread")
		guarded(12, 0)
	}
}
