package sqlstore

import (
	"context"
	_ "embed"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
)

// This file puts the functions of schema/postgres_*.sql into a database, and
// keeps them up to date.

var (
	//go:embed schema/postgres_raise.sql
	raiseFunctions string
	//go:embed schema/postgres_fence.sql
	fenceFunctions string
	//go:embed schema/postgres_protect.sql
	protectFunctions string
)

// functionsVersion goes up with each release that changes a function, and is
// recorded as a table's comment. A function keeps its name and signature for
// ever, since an earlier release that missed one would put back all of its own.
const functionsVersion = "2"

// homeSQL is the search_path of the functions: the schema of the store's tables,
// after that of the functions if they were made apart from any such tables.
const homeSQL = `(
	SELECT concat_ws(', ', (
		SELECT pronamespace::regnamespace FROM pg_proc WHERE oid = to_regproc($N$"fencepost_admit"$N$)
			AND NOT EXISTS (SELECT FROM pg_class WHERE relnamespace = pronamespace AND relname = ours.relname)
	), relnamespace::regnamespace, 'pg_temp')
	FROM pg_class AS ours WHERE oid = $N$"fencepost_checkpoints"$N$::regclass)`

// followSchemaSQL starts each function that has a fixed search_path. If that
// leads nowhere, the schema has been renamed, and is the one that has our functions.
const followSchemaSQL = `IF to_regproc($N$"fencepost_commit"$N$) IS NULL THEN -- the schema has been renamed
        PERFORM set_config('search_path', (SELECT pronamespace::regnamespace || ', pg_temp' FROM pg_proc
            WHERE proname = (parse_ident($N$"fencepost_commit"$N$))[1] AND 'search_path=' || current_setting('search_path') = ANY (proconfig)), true);
    END IF;`

// installSQL is one statement, so that workers meet the old functions or the
// new, whichever tool runs it. The lock is taken because two CREATE OR REPLACEs
// of a function collide, and holds up no worker.
const installSQL = `DO $ALL$
DECLARE
    callers_path CONSTANT text := current_setting('search_path');
    store_owner CONSTANT regrole := relowner FROM pg_class WHERE oid = $N$"fencepost_checkpoints"$N$::regclass;
    made text;
BEGIN
LOCK TABLE "fencepost_history" IN SHARE UPDATE EXCLUSIVE MODE;
PERFORM set_config('search_path', ` + homeSQL + `, true);

{files}
-- Some databases give new functions to nobody. The trigger's is for its table alone.
GRANT EXECUTE ON FUNCTION {functions} TO PUBLIC;
REVOKE EXECUTE ON FUNCTION "fencepost_commit" FROM PUBLIC;
GRANT SELECT ON "fencepost_protected" TO PUBLIC;
-- Whoever migrates, the functions must have the rights of the tables' owner, and no more.
IF pg_has_role(store_owner, 'MEMBER') THEN
    FOR made IN SELECT unnest(ARRAY[{eachFunction}]) UNION ALL
        -- Even if it changes nothing, ALTER TABLE waits for all writers, and holds up the next.
        SELECT 'TABLE ' || oid::regclass FROM pg_class
        WHERE oid IN ($N$"fencepost_uncommitted"$N$::regclass, $N$"fencepost_protected"$N$::regclass) AND relowner <> store_owner
    LOOP
        EXECUTE format('ALTER %s OWNER TO %s', made, store_owner);
    END LOOP;
END IF;
COMMENT ON TABLE "fencepost_uncommitted" IS 'fencepost functions ` + functionsVersion + `';
PERFORM set_config('search_path', callers_path, true);
END
$ALL$;
`

// installedSQL selects whether the functions are newer than ours, or are ours
// and whole. It reads only the catalog, so it needs no rights.
const installedSQL = `
	SELECT coalesce(version > ` + functionsVersion + ` OR version = ` + functionsVersion + `
		AND {eachExists}
		AND (SELECT prosecdef AND 'search_path=' || ` + homeSQL + ` = ANY (proconfig) FROM pg_proc WHERE oid = to_regproc($N$"fencepost_admit"$N$))
		AND EXISTS (SELECT FROM pg_trigger WHERE tgrelid = pending AND tgenabled IN ('O', 'A')), false)
	FROM to_regclass($N$"fencepost_uncommitted"$N$) AS pending,
		CAST(substring(obj_description(pending, 'pg_class'), '^fencepost functions ([0-9]+)$') AS int) AS version`

var functionName = regexp.MustCompile(`CREATE OR REPLACE FUNCTION ("\w+")`)

// fill completes installSQL or installedSQL.
func (p protectionSQL) fill(script string) string {
	files := strings.ReplaceAll(raiseFunctions+"\n"+fenceFunctions+"\n"+protectFunctions, "{followSchema}", followSchemaSQL)
	var names, objects, exists []string
	for _, match := range functionName.FindAllStringSubmatch(files, -1) {
		names = append(names, match[1])
		objects = append(objects, `$N$FUNCTION `+match[1]+`$N$`)
		exists = append(exists, `to_regproc($N$`+match[1]+`$N$) IS NOT NULL`)
	}
	return p.named(strings.NewReplacer(
		"{files}", files, "{functions}", strings.Join(names, ", "),
		"{eachFunction}", strings.Join(objects, ", "), "{eachExists}", strings.Join(exists, " AND "),
	).Replace(script))
}

const (
	ownsTablesSQL = `SELECT pg_has_role(relowner, 'MEMBER') FROM pg_class WHERE oid = $N$"fencepost_checkpoints"$N$::regclass`
	canRaiseSQL   = `SELECT to_regproc($N$"fencepost_raise"$N$) IS NOT NULL`
)

// installFunctions makes the functions, unless they are up to date. If they are
// optional it leaves them to the tables' owner, since whoever makes them owns them.
func (s *Store) installFunctions(ctx context.Context, optional bool) error {
	var installed, owner bool
	if err := s.pool.scan(ctx, statement{sql: s.protection.fill(installedSQL)}, nil, &installed); err != nil {
		return err
	}
	if !installed && optional {
		if err := s.pool.scan(ctx, statement{sql: s.protection.named(ownsTablesSQL)}, nil, &owner); err != nil {
			return err
		} else if !owner {
			s.warnOfFunctions()
			return nil
		}
	}
	var err error
	if !installed {
		_, err = s.pool.exec(ctx, statement{sql: s.protection.fill(installSQL)}, nil)
	}
	switch state, _ := postgresError(err); {
	case err == nil:
		s.pool.hasFunctions.Store(true)
	case state == noRightState && optional:
		s.warnOfFunctions()
		return nil
	case state == noRightState:
		return fmt.Errorf("the store's functions are missing or out of date: migrate once as the role that owns its tables: %w", err)
	}
	return err
}

// hasFunctions says whether fencepost_raise is there. It asks until it is, since
// calling one that is missing would fail the caller's transaction.
func (s *Store) hasFunctions(ctx context.Context, in session) (found bool, err error) {
	if found = s.pool.hasFunctions.Load(); found || s.pool.dialect != Postgres {
		return found, nil
	}
	if err := in.scan(ctx, statement{sql: s.protection.named(canRaiseSQL)}, nil, &found); err != nil {
		return false, err
	}
	if found {
		s.pool.hasFunctions.Store(true)
	} else {
		s.warnOfFunctions()
	}
	return found, nil
}

func (s *Store) warnOfFunctions() {
	if !s.pool.warned.Swap(true) {
		s.report.Log().Print(slog.LevelWarn, "the store's functions are missing or out of date, so a frozen writer may hold up its successor: "+
			"run 'leasectl sql migrate' as the owner of the store's tables")
	}
}
