package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/fencepost/fencepost/cmd/leasectl/internal/database"
	"github.com/fencepost/fencepost/fencedstore/sqlstore"
)

func (a *app) sqlCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "sql", Short: "Set up a SQL database, and have PostgreSQL fence its tables"}
	for _, change := range []*cobra.Command{a.sqlMigrateCommand(), a.sqlProtectCommand(), a.sqlUnprotectCommand()} {
		change.Flags().Bool("print", false, "print the SQL for PostgreSQL, and do not connect")
		cmd.AddCommand(change)
	}
	cmd.AddCommand(a.sqlRetireCommand(), a.sqlSweepCommand())
	return cmd
}

// A sqlChange is what one of the sql commands does.
type sqlChange struct {
	script func(prefix string) (string, error)
	apply  func(context.Context, *database.Database) error
	mode   database.Mode
	result string
	tables []string // that the result is about; with none it is the database
}

func (a *app) changeDatabase(cmd *cobra.Command, change sqlChange) error {
	s, err := a.load(cmd)
	if err != nil {
		return err
	}
	if printing, _ := cmd.Flags().GetBool("print"); printing {
		script, err := change.script(s.Store.Prefix)
		if err == nil {
			_, err = io.WriteString(a.stdout, script)
		}
		return err
	}
	return a.askDatabase(cmd.Context(), s, change.mode, func(ctx context.Context, db *database.Database) error {
		if err := change.apply(ctx, db); err != nil {
			return err
		}
		if change.tables == nil {
			return a.writeResult(db.Address, change.result)
		}
		for _, table := range change.tables {
			if err := a.writeResult(table, change.result); err != nil {
				return err
			}
		}
		return nil
	})
}

func (a *app) sqlMigrateCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "migrate",
		Short:             "Make the store's tables and PostgreSQL's functions, or bring them up to date",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.changeDatabase(cmd, sqlChange{
				script: func(prefix string) (string, error) { return sqlstore.ProtectSQL(prefix) },
				apply: func(ctx context.Context, db *database.Database) error {
					if db.Dialect == sqlstore.Postgres {
						return db.Store.MigrateFunctions(ctx)
					}
					return db.Store.Migrate(ctx)
				},
				mode: database.Create, result: "migrated",
			})
		},
	}
}

// tableFlags choose between one table and LangGraph's three.
type tableFlags struct {
	langGraph bool
	schema    string
}

func (f *tableFlags) declare(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.langGraph, "langgraph", false, "the three tables of LangGraph's PostgreSQL saver, by thread_id")
	cmd.Flags().StringVar(&f.schema, "schema", "", "the `SCHEMA` of LangGraph's tables (default the search path)")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case f.langGraph && len(args) > 0, !f.langGraph && len(args) != 1:
			return fmt.Errorf("%s takes one TABLE, or --langgraph", cmd.Name())
		case !f.langGraph && f.schema != "":
			return errors.New("--schema is for --langgraph: write SCHEMA.TABLE")
		}
		return nil
	}
}

// choose returns the tables, each with the settings of like, and their names.
func (f *tableFlags) choose(args []string, like sqlstore.Protection) (tables []sqlstore.Protection, names []string) {
	if f.langGraph {
		tables = sqlstore.LangGraph(f.schema, like.NamePrefix)
	} else {
		like.Table = args[0]
		tables = append(tables, like)
	}
	for i := range tables {
		tables[i].Strict = like.Strict
		names = append(names, tables[i].Table)
	}
	return tables, names
}

func (a *app) sqlProtectCommand() *cobra.Command {
	var (
		flags tableFlags
		like  sqlstore.Protection
	)
	cmd := &cobra.Command{
		Use:   "protect {TABLE --column COLUMN | --langgraph}",
		Short: "Have PostgreSQL refuse stale writers of a table, in any language",
		Long: `Have PostgreSQL refuse stale writers of a table, in any language. It is safe to repeat.

A row's name is --name-prefix followed by the value of its column. A write commits only if
its transaction's token equals that name's fence. 'leasectl run' and 'leasectl fleet work'
raise the fence, and put the token in their command's PGOPTIONS.`,
		Example: "  leasectl sql protect --langgraph\n  leasectl sql protect shop.orders --column id --name-prefix order/",
		RunE: func(cmd *cobra.Command, args []string) error {
			if !cmd.Flags().Changed("strict") {
				like.Strict = flags.langGraph
			}
			tables, names := flags.choose(args, like)
			return a.changeDatabase(cmd, sqlChange{
				script: func(prefix string) (string, error) { return sqlstore.ProtectSQL(prefix, tables...) },
				apply:  func(ctx context.Context, db *database.Database) error { return db.Store.Protect(ctx, tables...) },
				result: "protected", tables: names,
			})
		},
	}
	flags.declare(cmd)
	cmd.Flags().StringVar(&like.Column, "column", "", "the `COLUMN` that names a row's lease")
	cmd.Flags().StringVar(&like.NamePrefix, "name-prefix", "", "`TEXT` that comes before the column's value in the lease's name")
	cmd.Flags().BoolVar(&like.Strict, "strict", false, "refuse a write with no token even if its name has never been fenced (default true with --langgraph)")
	cmd.MarkFlagsOneRequired("column", "langgraph")
	cmd.MarkFlagsMutuallyExclusive("column", "langgraph")
	return cmd
}

func (a *app) sqlUnprotectCommand() *cobra.Command {
	var flags tableFlags
	cmd := &cobra.Command{
		Use:   "unprotect {TABLE | --langgraph}",
		Short: "Take the triggers off a table; its names keep their fences",
		RunE: func(cmd *cobra.Command, args []string) error {
			_, names := flags.choose(args, sqlstore.Protection{})
			return a.changeDatabase(cmd, sqlChange{
				script: func(prefix string) (string, error) { return sqlstore.UnprotectSQL(prefix, names...) },
				apply:  func(ctx context.Context, db *database.Database) error { return db.Store.Unprotect(ctx, names...) },
				result: "unprotected", tables: names,
			})
		},
	}
	flags.declare(cmd)
	return cmd
}

// openDatabase does not connect. The caller closes the database.
func (a *app) openDatabase(s *configuration, mode database.Mode) (*database.Database, error) {
	if s.SQLURL() == "" {
		return nil, usageError(errors.New("no database: pass --sql URL, set FENCEPOST_SQL_URL, or put sql.url in the file that --config names"))
	}
	db, err := database.Open(s.SQLURL(), mode, a.timeout, s.Store)
	if err != nil {
		return nil, usageError(err)
	}
	return db, nil
}

// openDatabaseIfSet returns nil if there is no sql.url.
func (a *app) openDatabaseIfSet(s *configuration) (*database.Database, error) {
	if s.SQLURL() == "" {
		return nil, nil
	}
	return a.openDatabase(s, database.Existing)
}

// askDatabase asks the database a few questions, within --timeout.
func (a *app) askDatabase(ctx context.Context, s *configuration, mode database.Mode, ask func(context.Context, *database.Database) error) error {
	db, err := a.openDatabase(s, mode)
	if err != nil {
		return err
	}
	defer db.Close()
	return a.ask(ctx, db.Address, func(ctx context.Context) error { return ask(ctx, db) })
}
