package doctor

import (
	"context"
	"fmt"
	"strings"

	"github.com/fencepost/fencepost/cmd/leasectl/internal/database"
	"github.com/fencepost/fencepost/fencedstore/sqlstore"
)

// ExamineDatabase checks a SQL database. It leaves nothing behind there.
func ExamineDatabase(ctx context.Context, db *database.Database, bound func(context.Context) (context.Context, context.CancelFunc)) []Finding {
	p, d := Patient{Bound: bound}, databaseChecks{db}
	findings := []Finding{p.check(ctx, "sql_connection", d.connection)}
	if findings[0].Verdict == Fail {
		return findings
	}
	findings = append(findings, p.check(ctx, "sql_fence", d.fence))
	if db.Dialect == sqlstore.Postgres {
		findings = append(findings, p.check(ctx, "sql_durability", d.durability), p.check(ctx, "sql_protection", d.protection),
			p.check(ctx, "sql_takeover", d.takeover), p.check(ctx, "sql_pooler", d.pooler))
	}
	return findings
}

type databaseChecks struct{ *database.Database }

func (d databaseChecks) connection(ctx context.Context) Finding {
	query := "SELECT version()"
	if d.Dialect == sqlstore.SQLite {
		query = "SELECT 'SQLite ' || sqlite_version()"
	}
	var version string
	if err := d.Pool.QueryRowContext(ctx, query).Scan(&version); err != nil {
		return finding(Fail, err.Error(), "Check sql.url.")
	}
	version, _, _ = strings.Cut(version, " on ")
	return finding(OK, version, "")
}

func (d databaseChecks) fence(ctx context.Context) Finding {
	if err := d.Reach(ctx); err != nil {
		return finding(Fail, err.Error(), "Run 'leasectl sql migrate', with the same prefix, and let this user read the store's tables.")
	}
	if err := d.TryFence(ctx); err != nil {
		return finding(Fail, err.Error(), "Connect to the primary, as a user who may insert and update in the store's tables.")
	}
	return finding(OK, "a fence can be raised", "")
}

func (d databaseChecks) setting(ctx context.Context, name string) (value string, err error) {
	err = d.Pool.QueryRowContext(ctx, "SELECT current_setting($1)", name).Scan(&value)
	return value, err
}

func (d databaseChecks) durability(ctx context.Context) Finding {
	for _, name := range []string{"fsync", "synchronous_commit"} {
		switch value, err := d.setting(ctx, name); {
		case err != nil:
			return finding(Unchecked, "could not check: "+err.Error(), "")
		case value == "off":
			return finding(Warn, name+" is off, so a crash can take a fence back", "Turn "+name+" on.")
		}
	}
	return finding(OK, "commits are synced", "")
}

func (d databaseChecks) protection(ctx context.Context) Finding {
	tables, err := d.Store.ProtectedTables(ctx)
	if err != nil {
		return finding(Fail, err.Error(), "Run 'leasectl sql migrate', and let this user read the store's tables.")
	}
	unprotected, lax, err := d.LangGraph(ctx)
	if err != nil {
		return finding(Unchecked, "could not check: "+err.Error(), "")
	}
	var names, problems []string
	for _, table := range tables {
		names = append(names, table.Table)
		if table.Problem != "" {
			problems = append(problems, table.Table+": "+table.Problem)
		}
	}
	switch {
	case len(problems) > 0:
		return finding(Fail, strings.Join(problems, "; "), "Run 'leasectl sql protect' again, or 'leasectl sql unprotect' for a table that is gone.")
	case unprotected != "":
		return finding(Fail, "LangGraph's tables are not protected, so a stale worker can fork a thread: "+unprotected, database.LangGraphAdvice)
	case len(tables) == 0:
		return finding(OK, "no table is protected", "")
	}
	protected := "protected: " + strings.Join(names, ", ")
	if role, _ := d.setting(ctx, "session_replication_role"); role == "replica" {
		return finding(Fail, "session_replication_role is replica, so no trigger fires", "Set it to origin for the workers.")
	}
	if level, _ := d.setting(ctx, "default_transaction_isolation"); level == "repeatable read" || level == "serializable" {
		return finding(Warn, fmt.Sprintf("%s; at %s, one of two transactions that overlap under a name fails", protected, level),
			"Use read committed for workers that write in parallel and do not retry, as LangGraph does.")
	}
	if lax != "" {
		return finding(Warn, "LangGraph's tables are not strict, so workers with no lease can fork a new thread: "+lax,
			"Once every worker runs under a lease, protect them again without --strict=false.")
	}
	return finding(OK, protected, "")
}

// beyondReachSQL lists the other roles that may write where a fence applies, and
// whose sessions ours may not end. A superuser counts only while it is
// writing, since every database has one.
const beyondReachSQL = `
	SELECT coalesce(string_agg(rolname, ', ' ORDER BY rolname), '') FROM pg_roles r
	WHERE rolcanlogin AND NOT (SELECT rolsuper FROM pg_roles WHERE rolname = current_user)
		AND (rolsuper OR NOT pg_has_role(r.oid, 'USAGE') AND NOT pg_has_role('pg_signal_backend', 'USAGE'))
		AND (NOT rolsuper OR EXISTS (SELECT FROM pg_stat_activity WHERE usesysid = r.oid AND datname = current_database() AND backend_xid IS NOT NULL))
		AND EXISTS (
			SELECT FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid
			WHERE proname LIKE '%\_refuse' AND has_table_privilege(r.oid, tgrelid, 'INSERT, UPDATE, DELETE'))`

func (d databaseChecks) takeover(ctx context.Context) Finding {
	var roles string
	switch err := d.Pool.QueryRowContext(ctx, beyondReachSQL).Scan(&roles); {
	case err != nil:
		return finding(Unchecked, "could not check: "+err.Error(), "")
	case roles != "":
		return finding(Warn, "this role cannot end a frozen writer of a protected table that connects as "+roles,
			"GRANT pg_signal_backend to this role, or have it and the workers connect as one role. Do not run workers as a superuser.")
	}
	return finding(OK, "a frozen writer can be ended", "")
}

func (d databaseChecks) pooler(ctx context.Context) Finding {
	switch options, err := d.TryOptions(ctx); {
	case err != nil:
		return finding(Unchecked, "could not check: "+err.Error(), "")
	case options == database.OptionsRefused:
		return finding(Warn, "a pooler refuses PGOPTIONS, so 'leasectl run' does not put the token there", database.OptionsAdvice)
	case options == database.OptionsDropped:
		return finding(Warn, "a pooler ignores PGOPTIONS, so the token of 'leasectl run' does not arrive", database.OptionsAdvice)
	}
	return finding(OK, "PGOPTIONS reaches the server", "")
}
