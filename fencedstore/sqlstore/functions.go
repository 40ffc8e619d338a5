package sqlstore

import (
	"context"
	_ "embed"
	"fmt"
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
    FOREACH made IN ARRAY ARRAY[$N$TABLE "fencepost_uncommitted"$N$, $N$TABLE "fencepost_protected"$N$, {eachFunction}] LOOP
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

func (s *Store) installFunctions(ctx context.Context) error {
	var installed bool
	if err := s.pool.scan(ctx, statement{sql: s.protection.fill(installedSQL)}, nil, &installed); err != nil || installed {
		return err
	}
	_, err := s.pool.exec(ctx, statement{sql: s.protection.fill(installSQL)}, nil)
	if state, _ := postgresError(err); state == noRightState {
		return fmt.Errorf("the store's functions are missing or out of date: migrate once as the role that owns its tables: %w", err)
	}
	return err
}
