package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/fencepost/fencepost/cmd/leasectl/internal/database"
	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/safetext"
)

func (a *app) checkpointCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "checkpoint", Short: "Read the checkpoints that Redis or a SQL database keeps"}
	cmd.PersistentFlags().String("store", "", "where to look: redis or sql (default sql if sql.url is set)")
	cmd.AddCommand(a.checkpointGetCommand(), a.checkpointHistoryCommand())
	return cmd
}

// inStore makes a RunE of a command that reads a name's checkpoints.
func (a *app) inStore(read func(ctx context.Context, store fencedstore.Store, name string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		s, err := a.load(cmd)
		if err != nil {
			return err
		}
		readFrom := func(ctx context.Context, store fencedstore.Store, where, otherwise string) error {
			err := read(ctx, store, args[0])
			if errors.Is(err, fencedstore.ErrNotFound) {
				return fmt.Errorf("%q has no checkpoint under the prefix %q in %s: %s", args[0], s.Store.Prefix, where, otherwise)
			}
			return err
		}
		switch choice := cmd.Flag("store").Value.String(); {
		case choice == "sql", choice == "" && s.SQLURL() != "":
			const inRedis = "--store redis looks in Redis"
			return a.askDatabase(cmd.Context(), s, database.Existing, func(ctx context.Context, db *database.Database) error {
				if err := db.Reach(ctx); err != nil {
					return fmt.Errorf("%w; %s", err, inRedis)
				}
				return readFrom(ctx, db.Store, db.Address, inRedis)
			})
		case choice != "redis" && choice != "":
			return usageError(fmt.Errorf("--store is %q: it must be redis or sql", choice))
		}
		c, err := a.connectTo(s)
		if err != nil {
			return err
		}
		defer c.close()
		store, err := fencedstore.NewRedis(c.rdb, s.Store)
		if err != nil {
			return err
		}
		return a.askRedis(cmd.Context(), c, func(ctx context.Context) error {
			return readFrom(ctx, store, "Redis", "--sql URL looks in a SQL database")
		})
	}
}

type jsonCheckpoint struct {
	jsonName
	Version int64     `json:"version"`
	Token   int64     `json:"token"`
	Fence   int64     `json:"fence"`
	SavedAt time.Time `json:"saved_at"`
}

func newJSONCheckpoint(c fencedstore.Checkpoint) jsonCheckpoint {
	return jsonCheckpoint{newJSONName(c.Name), c.Version, c.Token, c.Fence, c.SavedAt.UTC()}
}

func (a *app) checkpointGetCommand() *cobra.Command {
	var version int64
	cmd := &cobra.Command{
		Use:     "get NAME",
		Short:   "Write a checkpoint's bytes to stdout, untouched",
		Example: "  leasectl checkpoint get thread/42 > state.bin",
		Args: cobra.MatchAll(oneName, func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("version") && (version < 1 || version == math.MaxInt64) {
				return errors.New("--version is out of range: versions count from 1")
			}
			return nil
		}),
		ValidArgsFunction: a.completeName,
		RunE: a.inStore(func(ctx context.Context, store fencedstore.Store, name string) error {
			checkpoint, err := readCheckpoint(ctx, store, name, version)
			if err != nil {
				return err
			}
			return a.writeCheckpoint(checkpoint)
		}),
	}
	cmd.Flags().Var((*decimal)(&version), "version", "an earlier version, from history (default the last)")
	return cmd
}

func readCheckpoint(ctx context.Context, store fencedstore.Store, name string, version int64) (fencedstore.Checkpoint, error) {
	if version == 0 {
		return store.Get(ctx, name)
	}
	found, err := store.History(ctx, name, fencedstore.Query{Before: version + 1, Limit: 1})
	if err != nil {
		return fencedstore.Checkpoint{}, err
	}
	if len(found) == 0 || found[0].Version != version {
		return fencedstore.Checkpoint{}, fmt.Errorf("version %d of %q is not kept: 'leasectl checkpoint history' lists those that are", version, name)
	}
	return found[0], nil
}

func (a *app) writeCheckpoint(c fencedstore.Checkpoint) error {
	if a.json {
		return writeJSON(a.stdout, struct {
			jsonCheckpoint
			Size int    `json:"size"`
			Data []byte `json:"data_base64"`
		}{newJSONCheckpoint(c), len(c.Data), append([]byte{}, c.Data...)})
	}
	if isTerminal(a.stdout) && safetext.Message(string(c.Data)) != string(c.Data) {
		return fmt.Errorf("the checkpoint's %d bytes are not plain text, and could upset the terminal: send them to a file or a pipe", len(c.Data))
	}
	_, err := a.stdout.Write(c.Data)
	return err
}

func (a *app) checkpointHistoryCommand() *cobra.Command {
	var limit int64
	cmd := &cobra.Command{
		Use:               "history NAME",
		Short:             "List the versions that are kept, newest first",
		Args:              oneName,
		ValidArgsFunction: a.completeName,
		RunE: a.inStore(func(ctx context.Context, store fencedstore.Store, name string) error {
			history, err := store.History(ctx, name, fencedstore.Query{Limit: int(min(limit, math.MaxInt32)), NoData: true})
			if err != nil {
				return err
			}
			if len(history) == 0 {
				return fencedstore.ErrNotFound
			}
			return a.writeHistory(history)
		}),
	}
	cmd.Flags().Var((*decimal)(&limit), "limit", "at most this many versions (default all)")
	return cmd
}

func (a *app) writeHistory(history []fencedstore.Checkpoint) error {
	if a.json {
		for _, c := range history {
			if err := writeJSON(a.stdout, newJSONCheckpoint(c)); err != nil {
				return err
			}
		}
		return nil
	}
	table := newTable(a.stdout)
	fmt.Fprintln(table, "VERSION\tTOKEN\tFENCE NOW\tSAVED")
	for _, c := range history {
		fmt.Fprintf(table, "%d\t%d\t%d\t%s\n", c.Version, c.Token, c.Fence, c.SavedAt.UTC().Format("2006-01-02T15:04:05.000Z"))
	}
	return table.Flush()
}
