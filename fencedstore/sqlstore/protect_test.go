package sqlstore_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/sqlstore"
)

// These tests are about putting protection on and taking it off. Those of what
// it promises are in protect_fence_test.go.

func (f *fixture) protect(t testing.TB, table, column string) {
	t.Helper()
	ok(t, f.Protect(t.Context(), sqlstore.Protection{Table: f.expand(table), Column: column}))
}

func (f *fixture) problems(t *testing.T) string {
	t.Helper()
	tables, err := f.ProtectedTables(t.Context())
	ok(t, err)
	var all []string
	for _, table := range tables {
		all = append(all, table.Table+": "+table.Problem)
	}
	return strings.ReplaceAll(strings.Join(all, "\n"), f.opts.Prefix, "@")
}

func TestProtectIsSafeToRepeatAndCanBeUndone(t *testing.T) {
	t.Parallel()
	f := protected(t)
	f.fence(t, "n", 2)

	// With a writer under way, a repeat that locked the table would never return.
	writer := f.as(t, 0, 2)
	f.exec(t, writer, addStep)
	f.protect(t, "@_steps", "thread")
	ok(t, writer.Commit())
	equal(t, "listed", f.problems(t), "public.@_steps: ")

	for range 2 {
		ok(t, f.Unprotect(t.Context(), f.expand("@_steps")))
	}
	equal(t, "listed", f.problems(t), "")
	equal(t, "triggers", f.number(t, f.db, "SELECT count(*) FROM pg_trigger WHERE tgrelid = '@_steps'::regclass"), 0)
	ok(t, f.write(t, 0, 1, addStep))

	f.protect(t, "@_steps", "thread")
	refused(t, f.write(t, 0, 1, addStep), "below the fence 2")

	// Other settings replace the earlier ones.
	ok(t, f.Protect(t.Context(), sqlstore.Protection{Table: f.expand("@_steps"), Column: "thread", NamePrefix: "other/"}))
	ok(t, f.write(t, 0, 0, addStep))
}

func TestProtectFromManyAtOnce(t *testing.T) {
	t.Parallel()
	f := postgres.bare(t, newPrefix())
	f.exec(t, f.db, makeSteps)
	ok(t, errors.Join(together(6, func(int) error {
		return f.Protect(t.Context(), sqlstore.Protection{Table: f.expand("@_steps"), Column: "thread"})
	})...))
	equal(t, "listed", f.problems(t), "public.@_steps: ")
}

func TestProtectQuotesAnyName(t *testing.T) {
	t.Parallel()
	quote := func(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
	for _, odd := range []string{`My Table`, `q"; drop table x; --`, `q'\`, `$BODY$ $N$ $1 %s %I`, "a.b\né", `"fencepost_history"`} {
		f := postgres.bare(t, newPrefix()+strings.ToLower(odd))
		schema := newPrefix() + odd
		table := quote(schema) + "." + quote(odd)
		f.script(t, fmt.Sprintf("CREATE SCHEMA %s; CREATE TABLE %s (%s text)", quote(schema), table, quote(odd)))
		ok(t, f.Protect(t.Context(), sqlstore.Protection{Table: schema + "." + odd, Column: odd, NamePrefix: odd}))
		_, err := f.Fence(t.Context(), odd+"n", 2)
		ok(t, err)
		insert := "INSERT INTO " + table + " VALUES ('n')"
		refused(t, f.write(t, 0, 1, insert), "below the fence 2")
		ok(t, f.write(t, 0, 2, insert))

		tables, err := f.ProtectedTables(t.Context())
		ok(t, err)
		equal(t, "listed", tables[0], sqlstore.ProtectedTable{Protection: sqlstore.Protection{Table: table, Column: odd, NamePrefix: odd}})
		ok(t, f.Unprotect(t.Context(), tables[0].Table))
		ok(t, f.write(t, 0, 1, insert))
	}
}

func TestProtectAnyKindOfColumn(t *testing.T) {
	t.Parallel()
	const id = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
	for _, c := range []struct{ column, value, name string }{
		{"bigint", "42", "42"},
		{"uuid", "'" + strings.ToUpper(id) + "'", id},
		{"char(8)", "'é'", "é"},
		{"bytea", `'\x00ff'`, "\x00\xff"},
		{"int GENERATED ALWAYS AS (6 * 7) STORED", "DEFAULT", "42"},
	} {
		f := postgres.fixture(t, fencedstore.Options{})
		f.exec(t, f.db, "CREATE TABLE @_rows (owner "+c.column+")")
		ok(t, f.Protect(t.Context(), sqlstore.Protection{Table: f.expand("@_rows"), Column: "owner", NamePrefix: "thread/"}))
		_, err := f.Fence(t.Context(), "thread/"+c.name, 2)
		ok(t, err)
		refused(t, f.write(t, 0, 1, "INSERT INTO @_rows VALUES ("+c.value+")"), "below the fence 2")
		ok(t, f.write(t, 0, 2, "INSERT INTO @_rows VALUES ("+c.value+")"))
	}
}

func TestProtectCoversPartitionsAndChildren(t *testing.T) {
	t.Parallel()
	for _, family := range []struct{ root, child, later string }{
		{" PARTITION BY LIST (thread)", "PARTITION OF @_steps FOR VALUES IN ('n')", "PARTITION OF @_steps DEFAULT"},
		{"", "() INHERITS (@_steps)", "() INHERITS (@_steps)"},
	} {
		f := postgres.fixture(t, fencedstore.Options{})
		f.exec(t, f.db, makeSteps+family.root+"; CREATE TABLE @_part "+family.child)
		f.protect(t, "@_steps", "thread")
		f.fence(t, "n", 2)
		ok(t, f.write(t, 0, 2, "INSERT INTO @_part VALUES ('n', 1)"))
		for _, write := range []string{addStep, "INSERT INTO @_part VALUES ('n', 2)", "DELETE FROM @_steps", "TRUNCATE @_part"} {
			refused(t, f.write(t, 0, 1, write), "")
		}

		f.exec(t, f.db, "CREATE TABLE @_later "+family.later)
		says(t, errors.New(f.problems(t)), "TRUNCATE on @_later")
		if family.root != "" {
			f.protect(t, "@_later", "thread")
			equal(t, "listed, after protecting the partition by its own name", f.problems(t), "public.@_steps: ")
			says(t, f.Protect(t.Context(), sqlstore.Protection{Table: f.expand("@_later"), Column: "step"}), "other settings")
			says(t, f.Unprotect(t.Context(), f.expand("@_later")), "as a partition of")
		}
		f.protect(t, "@_steps", "thread")
		equal(t, "listed", f.problems(t), "public.@_steps: ")
		ok(t, f.Unprotect(t.Context(), f.expand("@_steps")))
		ok(t, f.write(t, 0, 1, "DELETE FROM @_part; TRUNCATE @_part"))
	}
}

func TestDamagedProtectionIsReportedAndRepaired(t *testing.T) {
	t.Parallel()
	const all = "no trigger checks INSERT on @_steps, UPDATE on @_steps, DELETE on @_steps, TRUNCATE on @_steps"
	for damage, want := range map[string]string{
		"DROP TRIGGER @_admit_update ON @_steps":                    "no trigger checks UPDATE on @_steps",
		"ALTER TABLE @_steps ENABLE REPLICA TRIGGER @_admit_delete": "no trigger checks DELETE on @_steps",
		"ALTER TABLE @_steps DISABLE TRIGGER USER":                  all,
		"DROP TABLE @_steps; " + makeSteps:                          all,
		"ALTER TABLE @_uncommitted DISABLE TRIGGER USER":            all,
		"DROP FUNCTION @_commit CASCADE":                            all,
		"DROP FUNCTION @_refuse CASCADE":                            all,
	} {
		f := protected(t)
		f.exec(t, f.db, damage)
		equal(t, damage, f.problems(t), "public.@_steps: "+want)
		f.protect(t, "@_steps", "thread")
		equal(t, "after the repair", f.problems(t), "public.@_steps: ")
	}

	f := protected(t)
	f.exec(t, f.db, "DROP TABLE @_steps")
	equal(t, "dropped", f.problems(t), "public.@_steps: the table has been dropped or renamed")
	ok(t, f.Unprotect(t.Context(), f.expand("@_steps")))
	equal(t, "listed", f.problems(t), "")
}

func TestProtectRefusesBadInputAndChangesNothing(t *testing.T) {
	t.Parallel()
	f := postgres.fixture(t, fencedstore.Options{})
	f.exec(t, f.db, makeSteps+`; CREATE TABLE "public.@_steps" (thread text)`)
	equal(t, "listed before any function exists", f.problems(t), "")
	steps := f.expand("@_steps")
	for want, bad := range map[string]sqlstore.Protection{
		"there is no table 'absent'":        {Table: "absent", Column: "thread"},
		"has no column 'Thread'":            {Table: steps, Column: "Thread"},
		"has no column 'xmin'":              {Table: steps, Column: "xmin"},
		"could mean":                        {Table: "public." + steps, Column: "thread"},
		"a table of the store itself":       {Table: f.expand("@_checkpoints"), Column: "name"},
		"10000000 bytes, which is too long": {Table: strings.Repeat("t", 10_000_000), Column: "thread"},
		"needs a table and a column":        {Table: steps},
		"with no NUL":                       {Table: steps, Column: "thread", NamePrefix: "\x00"},
		"the name prefix has 1024":          {Table: steps, Column: "thread", NamePrefix: strings.Repeat("p", 1024)},
	} {
		err := f.Protect(t.Context(), sqlstore.Protection{Table: steps, Column: "thread"}, bad)
		is(t, err, fencedstore.ErrInvalid)
		says(t, err, want)
		equal(t, "the error is short", len(err.Error()) < 300, true)
	}
	equal(t, "listed", f.problems(t), "")
	says(t, f.Unprotect(t.Context(), "absent"), "there is no table 'absent'")
}

func TestOtherDialectsCannotProtect(t *testing.T) {
	t.Parallel()
	for _, dialect := range []sqlstore.Dialect{sqlstore.MySQL, sqlstore.SQLite} {
		s, err := sqlstore.New(new(sql.DB), dialect, fencedstore.Options{})
		ok(t, err)
		ctx := context.Background()
		_, listErr := s.ProtectedTables(ctx)
		_, markErr := s.WriteMark(ctx, "n")
		for _, err := range []error{s.Protect(ctx, sqlstore.LangGraph("", "")...), s.Unprotect(ctx, "t"), s.MigrateFunctions(ctx), listErr, markErr} {
			is(t, err, fencedstore.ErrInvalid)
			says(t, err, "need PostgreSQL, and this is "+dialect.String())
		}
	}
}

func TestPlainSQLProtects(t *testing.T) {
	t.Parallel()
	f := postgres.bare(t, newPrefix())
	f.exec(t, f.db, makeSteps)
	up, err := sqlstore.ProtectSQL(f.opts.Prefix, sqlstore.Protection{Table: f.expand("@_steps"), Column: "thread", Strict: true})
	ok(t, err)
	f.script(t, up)
	f.script(t, up)
	refused(t, f.write(t, 0, 0, addStep), "strict")
	down, err := sqlstore.UnprotectSQL(f.opts.Prefix, f.expand("@_steps"))
	ok(t, err)
	f.script(t, down)
	ok(t, f.write(t, 0, 0, addStep))
}

func TestProtectionFormat1StillOpens(t *testing.T) {
	t.Parallel()
	f := protected(t)
	f.load(t, "protected.sql")
	equal(t, "listed", f.problems(t), "public.@_steps: ")
	f.sweep(t, 0)
	refused(t, f.write(t, 0, 8, addStep), "below the fence 9")
	ok(t, f.write(t, 0, 9, addStep))
}

func TestNewPartitionCannotBeTruncatedIfAnAdministratorProtected(t *testing.T) {
	t.Parallel()
	f := postgres.fixture(t, fencedstore.Options{})
	f.exec(t, f.db, makeSteps+" PARTITION BY LIST (thread)")
	f.protect(t, "@_steps", "thread")
	admin := f.over(t, postgres.open(t, postgres.server.DSN()), f.opts)
	for range 2 {
		ok(t, admin.Protect(t.Context(), sqlstore.Protection{Table: f.expand("@_steps"), Column: "thread"}))
	}
	f.exec(t, f.db, `CREATE TABLE @_new PARTITION OF @_steps FOR VALUES IN ('n');
		CREATE TABLE @_attached (LIKE @_steps) PARTITION BY LIST (step);
		CREATE TABLE @_leaf PARTITION OF @_attached DEFAULT;
		ALTER TABLE @_steps ATTACH PARTITION @_attached DEFAULT`)
	equal(t, "listed", f.problems(t), "public.@_steps: ")
	for _, partition := range []string{"@_new", "@_leaf"} {
		refused(t, f.write(t, 0, 0, "TRUNCATE "+partition), "TRUNCATE")
	}
	ok(t, f.Unprotect(t.Context(), f.expand("@_steps")))
	ok(t, f.write(t, 0, 0, "CREATE TABLE @_last PARTITION OF @_steps FOR VALUES IN ('last'); TRUNCATE @_steps"))
}

func TestDetachedPartitionIsAPlainTable(t *testing.T) {
	t.Parallel()
	f := postgres.fixture(t, fencedstore.Options{})
	f.exec(t, f.db, makeSteps+" PARTITION BY LIST (thread); CREATE TABLE @_part PARTITION OF @_steps DEFAULT")
	f.protect(t, "@_steps", "thread")
	ok(t, f.write(t, 0, 0, "ALTER TABLE @_steps DETACH PARTITION @_part; TRUNCATE @_part"))
	refused(t, f.write(t, 0, 0, "ALTER TABLE @_steps ATTACH PARTITION @_part DEFAULT; TRUNCATE @_part"), "TRUNCATE")
}
