package sqlstore

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/fencepost/fencepost/fencedstore/internal/contract"
	"github.com/fencepost/fencepost/internal/keys"
)

// format is the layout of the rows that this package reads and writes.
const format = 1

const (
	checkpointsTable = "_checkpoints"
	historyTable     = "_history"
)

func checkFormat(found int64) error {
	if found != format {
		return fmt.Errorf("its row has format %d, and this version of fencepost knows only format %d: upgrade this program", found, format)
	}
	return nil
}

// Schema returns the SQL that [Store.Migrate] runs, for a migration tool of your
// own. prefix is the store's Options.Prefix, and may be empty for the default.
func Schema(dialect Dialect, prefix string) (string, error) {
	syn, err := dialect.syntax()
	if err != nil {
		return "", fmt.Errorf("sqlstore: schema: %w", err)
	}
	set, err := contract.Settings{Prefix: prefix}.Resolve()
	if err != nil {
		return "", err
	}
	if dialect == Postgres {
		return syn.schemaFor(set.Prefix) + "\n" + protectionSQL{syn, set.Prefix}.fill(installSQL), nil
	}
	return syn.schemaFor(set.Prefix), nil
}

// HoldFunction returns what PostgreSQL's fencepost_hold is called under a store's
// Options.Prefix, which may be empty. The name is quoted for use in SQL.
func HoldFunction(prefix string) string {
	syn, _ := Postgres.syntax() // a known dialect
	return syn.table(cmp.Or(prefix, keys.DefaultPrefix), "_hold")
}

// Migrate makes the store's tables, if they are not there. On PostgreSQL it also
// makes its functions, or brings them up to date. Any number of processes may
// call it at once, beside running workers. Once the tables exist it needs no right
// to create anything: a role that does not own them leaves the functions as they
// are, with a warning in the log if they are out of date.
func (s *Store) Migrate(ctx context.Context) error {
	err := s.migrateTables(ctx)
	if err == nil && s.pool.dialect == Postgres {
		err = s.installFunctions(ctx, true)
	}
	return wrap("migrate", err)
}

func (s *Store) migrateTables(ctx context.Context) error {
	if err := s.pool.checkSession(ctx, 0); err != nil {
		return err
	}
	probe := func() error { return s.pool.scan(ctx, s.sql.probe, nil, new(int64)) }
	err := probe()
	if err != nil && classify(err) == noTable {
		if err := s.createTables(ctx); err != nil {
			return err
		}
		err = probe()
	}
	if err != nil && classify(err) == noColumn {
		return fmt.Errorf("a table of this name exists, and is not the store's: choose another Prefix: %w", err)
	}
	return err
}

func (s *Store) createTables(ctx context.Context) error {
	for create := range strings.SplitSeq(strings.TrimSpace(s.schema), "\n\n") {
		if !strings.HasPrefix(create, "CREATE") {
			continue
		}
		stmt := statement{sql: create}
		_, err := s.pool.exec(ctx, stmt, nil)
		// In PostgreSQL, IF NOT EXISTS fails if a rival creates the table
		// meanwhile. The rival has committed by then, so a second try passes.
		if err != nil && classify(err) == duplicate {
			_, err = s.pool.exec(ctx, stmt, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var (
	// Printable ASCII but for capitals and "~", and short enough for any dialect.
	portablePrefix = regexp.MustCompile(`^[a-z0-9_][ -@\[-}]{0,39}$`)
	notPlain       = regexp.MustCompile(`[^a-z0-9]`)
)

func (syn syntax) schemaFor(prefix string) string {
	return strings.NewReplacer(
		"\r", "", // a checkout on Windows
		syn.table("fencepost", checkpointsTable), syn.table(prefix, checkpointsTable),
		syn.table("fencepost", historyTable), syn.table(prefix, historyTable),
	).Replace(syn.schema)
}

// table returns a table's quoted name.
//
// Databases cut long names short, fold case, and reserve or refuse some names.
// So that two prefixes never share a table, one that could be affected is
// replaced by its letters and digits, "~" and a digest.
func (syn syntax) table(prefix, suffix string) string {
	if !portablePrefix.MatchString(prefix) || strings.HasPrefix(prefix+suffix, "sqlite_") {
		plain := notPlain.ReplaceAllString(strings.ToLower(prefix), "")
		sum := sha256.Sum256([]byte(prefix))
		prefix = fmt.Sprintf("%.23s~%x", plain, sum[:8])
	}
	return syn.identifier(prefix + suffix)
}

func (syn syntax) identifier(name string) string {
	return syn.quote + strings.ReplaceAll(name, syn.quote, syn.quote+syn.quote) + syn.quote
}
