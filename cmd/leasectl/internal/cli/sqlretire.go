package cli

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fencepost/fencepost/cmd/leasectl/internal/database"
	"github.com/fencepost/fencepost/fencedstore/sqlstore"
	"github.com/fencepost/fencepost/internal/keys"
)

func (a *app) sqlRetireCommand() *cobra.Command {
	var langGraph bool
	cmd := &cobra.Command{
		Use:   "retire NAME...",
		Short: "Shut out the holders of names that are no longer needed, and let their fences go",
		Long: `Shut out the holders of names that are no longer needed, and let their fences go.

Each name is retired in a transaction of its own, which waits for a write that is under way.
'leasectl sql sweep' removes its fence after store.fence_for, unless the name is used again.`,
		Example:           "  leasectl sql retire --langgraph 42 43",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, names []string) error {
			for _, name := range names {
				if err := keys.CheckName(name); err != nil {
					return usageError(err)
				}
			}
			return a.workOnDatabase(cmd, func(ctx context.Context, db *database.Database) (err error) {
				var tables []sqlstore.ProtectedTable
				if langGraph {
					if tables, err = langGraphTables(ctx, db); err != nil {
						return err
					}
				}
				for _, name := range names {
					if err := retire(ctx, db, name, tables); err != nil {
						return err
					}
					if err := a.writeResult(name, "retired"); err != nil {
						return err
					}
				}
				return nil
			})
		},
	}
	cmd.Flags().BoolVar(&langGraph, "langgraph", false, "also delete each name's thread from LangGraph's protected tables")
	return cmd
}

// langGraphTables returns those that are protected, in the order in which the saver locks them.
func langGraphTables(ctx context.Context, db *database.Database) (tables []sqlstore.ProtectedTable, err error) {
	protected, err := db.Store.ProtectedTables(ctx)
	for _, wanted := range sqlstore.LangGraph("", "") {
		for _, table := range protected {
			if strings.HasSuffix(table.Table, "."+wanted.Table) && table.Column == wanted.Column {
				tables = append(tables, table)
			}
		}
	}
	if err == nil && tables == nil {
		err = errors.New("LangGraph's tables are not protected: run 'leasectl sql protect --langgraph'")
	}
	return tables, err
}

// retire retires name, and deletes its thread from tables in the same transaction.
func retire(ctx context.Context, db *database.Database, name string, tables []sqlstore.ProtectedTable) error {
	if tables != nil && !slices.ContainsFunc(tables, func(t sqlstore.ProtectedTable) bool { return strings.HasPrefix(name, t.NamePrefix) }) {
		return fmt.Errorf("%q is not a thread's name: those start with %q", name, tables[0].NamePrefix)
	}
	tx, err := db.Pool.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := db.Store.Retire(ctx, tx, name); err != nil {
		return err
	}
	for _, table := range tables {
		if thread, ours := strings.CutPrefix(name, table.NamePrefix); ours {
			if _, err := tx.ExecContext(ctx, "DELETE FROM "+table.Table+" WHERE thread_id = $1", thread); err != nil {
				return fmt.Errorf("delete the thread %q: %w", thread, err)
			}
		}
	}
	return tx.Commit()
}

func (a *app) sqlSweepCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "sweep",
		Short:             "Free expired checkpoints, and the fences of names that are retired or long unused",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.workOnDatabase(cmd, func(ctx context.Context, db *database.Database) error {
				if _, err := db.Store.Sweep(ctx); err != nil {
					return err
				}
				return a.writeResult(db.Address, "swept")
			})
		},
	}
}

// workOnDatabase gives the database --timeout to answer, and work as long as it takes.
func (a *app) workOnDatabase(cmd *cobra.Command, work func(context.Context, *database.Database) error) error {
	s, err := a.load(cmd)
	if err != nil {
		return err
	}
	db, err := a.openDatabase(s, database.Existing)
	if err != nil {
		return err
	}
	defer db.Close()
	if err := a.ask(cmd.Context(), db.Address, db.Reach); err != nil {
		return err
	}
	return work(cmd.Context(), db)
}
