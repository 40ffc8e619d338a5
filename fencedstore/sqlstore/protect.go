package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/fencepost/fencepost/fencedstore/internal/contract"
)

// Protection says how a PostgreSQL table's rows are named. A row's name is
// NamePrefix followed by the value of its Column, as text.
type Protection struct {
	// Table is "table" or "schema.table". Like Column it is spelt as the
	// database has it, capitals included, and needs no quotes.
	Table  string
	Column string
	// NamePrefix makes the row with the value 42 belong to "thread/42", say.
	NamePrefix string
	// Strict refuses every write that has no token. Otherwise one is accepted
	// until the name's fence is first raised, so that workers can be moved over
	// one at a time.
	Strict bool
}

// LangGraph returns the protection of each table that LangGraph's PostgreSQL
// saver writes. They are strict, since a worker that was started with no lease
// would fork a thread. schema may be empty, for the connection's search path.
func LangGraph(schema, namePrefix string) []Protection {
	if schema != "" {
		schema += "."
	}
	var all []Protection
	// In the order in which the saver locks them.
	for _, table := range []string{"checkpoint_blobs", "checkpoints", "checkpoint_writes"} {
		all = append(all, Protection{Table: schema + table, Column: "thread_id", NamePrefix: namePrefix, Strict: true})
	}
	return all
}

// Protect has PostgreSQL fence the tables itself, for writers in any language.
// An insert, update or delete then commits only if its transaction's token
// equals the fence of the row's name. [Store.Guard] gives a transaction that
// token, and [Store.Refused] reads the error of one that is refused.
//
// It calls [Store.Migrate], and changes nothing if one of the
// protections is invalid. Each table is then changed in a transaction of its own,
// so that it cannot deadlock with the tables' users. Repeating it changes and
// locks nothing, unless a table's protection is different or damaged.
func (s *Store) Protect(ctx context.Context, tables ...Protection) error {
	vet, err := s.protection.calls(`"fencepost_vet"`, tables)
	if err == nil {
		protect, _ := s.protection.calls(`"fencepost_protect"`, tables)
		err = s.change(ctx, append(vet, protect...))
	}
	return wrap("protect", err)
}

// Unprotect takes the triggers off the tables. Their names keep their fences.
func (s *Store) Unprotect(ctx context.Context, tables ...string) error {
	calls, err := s.protection.unprotectCalls(tables)
	if err == nil {
		err = s.change(ctx, calls)
	}
	return wrap("unprotect", err)
}

// MigrateFunctions is [Store.Migrate], but fails if it may not bring the functions
// up to date. It does the same for the triggers of protected tables, which needs
// their owner.
func (s *Store) MigrateFunctions(ctx context.Context) error {
	err := s.change(ctx, nil)
	for err == nil {
		err = s.pool.scan(ctx, statement{sql: s.protection.named(refreshSQL + " LIMIT 1")}, nil, new(any))
	}
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	return wrap("migrate", err)
}

// change migrates, and runs each of calls in a transaction of its own.
func (s *Store) change(ctx context.Context, calls []string) error {
	if err := s.needPostgres(); err != nil {
		return err
	}
	if err := s.migrateTables(ctx); err != nil {
		return err
	}
	if err := s.installFunctions(ctx, false); err != nil {
		return err
	}
	for _, call := range calls {
		_, err := s.pool.exec(ctx, statement{sql: call}, nil)
		if state, text := postgresError(err); state == invalidParameterState {
			return contract.Invalid("%s", text)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// ProtectedTable is a table that has been protected. Its Table has a schema.
type ProtectedTable struct {
	Protection
	// Problem says how the protection has been damaged since, as by a dropped
	// or disabled trigger. It is empty if all is well.
	Problem string
}

// ProtectedTables lists the tables that have been protected, and checks that
// each still is.
func (s *Store) ProtectedTables(ctx context.Context) ([]ProtectedTable, error) {
	tables, err := s.protectedTables(ctx)
	return tables, wrap("list protected tables", err)
}

func (s *Store) protectedTables(ctx context.Context) ([]ProtectedTable, error) {
	if err := s.needPostgres(); err != nil {
		return nil, err
	}
	tables, err := queryAll(ctx, s.pool, statement{sql: s.protection.named(listProtectedSQL)}, nil, func(rows *sql.Rows) (t ProtectedTable, err error) {
		err = rows.Scan(&t.Table, &t.Column, &t.NamePrefix, &t.Strict, &t.Problem)
		return t, err
	})
	if err != nil && classify(err) == noTable {
		return nil, nil
	}
	return tables, err
}

func (s *Store) needPostgres() error {
	if s.pool.dialect != Postgres {
		return contract.Invalid("protected tables need PostgreSQL, and this is %v: use Guard, or an epoch column", s.pool.dialect)
	}
	return nil
}

// ProtectSQL returns the SQL that [Store.Protect] runs, tables and functions
// included, for a migration tool of your own. With no tables it is that of
// [Store.MigrateFunctions]. prefix is the store's Options.Prefix, and may be
// empty for the default.
func ProtectSQL(prefix string, tables ...Protection) (string, error) {
	p, err := protectionFor(prefix)
	if err != nil {
		return "", err
	}
	calls, err := p.calls(`"fencepost_protect"`, tables)
	if err != nil {
		return "", wrap("protect", err)
	}
	return strings.Join([]string{p.syn.schemaFor(p.prefix), p.fill(installSQL), p.named(refreshSQL) + ";\n", strings.Join(calls, "")}, "\n"), nil
}

// UnprotectSQL returns the SQL that undoes [ProtectSQL] for the tables.
func UnprotectSQL(prefix string, tables ...string) (string, error) {
	p, err := protectionFor(prefix)
	if err != nil {
		return "", err
	}
	calls, err := p.unprotectCalls(tables)
	return strings.Join(calls, ""), wrap("unprotect", err)
}

func wrap(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sqlstore: %s: %w", doing, err)
}
