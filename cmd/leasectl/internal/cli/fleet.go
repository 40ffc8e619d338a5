package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/internal/units"
	"github.com/fencepost/fencepost/redislease/fleet"
)

func (a *app) fleetCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "fleet", Short: "Run a fleet's worker, or inspect and steer its set of unfinished names"}
	cmd.AddCommand(a.fleetListCommand(), a.fleetAddCommand(), a.fleetRetryCommand(), a.fleetCancelCommand(), a.fleetRemoveCommand(), a.fleetWorkCommand())
	return cmd
}

func openFleet(c *connection, name string) (*fleet.Fleet, error) {
	return fleet.New(c.rdb, nil, name, fleet.Options{Prefix: c.settings.Lease.Prefix, Logger: c.logger})
}

// fleetAndNames accepts a fleet and at least one name, all valid, so that a bad
// one is refused before any is acted on.
func fleetAndNames(cmd *cobra.Command, args []string) error {
	if len(args) < 2 {
		return fmt.Errorf("%s takes a FLEET and at least one NAME", cmd.Name())
	}
	for i, name := range args {
		if err := keys.CheckName(name); err != nil {
			return fmt.Errorf("argument %d: %w", i+1, err)
		}
	}
	return nil
}

func (a *app) fleetAddCommand() *cobra.Command {
	var after time.Duration
	cmd := &cobra.Command{
		Use:   "add FLEET NAME...",
		Short: "Add names for the workers to run",
		Long: `Add names for the workers to run. It is safe to repeat: a name that is waiting keeps its place,
one that is sleeping wakes, one that is running runs once more, and one that is parked stays parked.`,
		Example: `  leasectl fleet add threads thread/42
  leasectl fleet add threads thread/42 --after 2h
  xargs leasectl fleet add threads -- < names.txt`,
		Args:              fleetAndNames,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.once(func(ctx context.Context, c *connection, args []string) error {
			return a.add(ctx, c, args[0], after, args[1:])
		}),
	}
	cmd.Flags().Var((*units.Duration)(&after), "after", "run the names after this long, unless they are due sooner")
	return cmd
}

func (a *app) add(ctx context.Context, c *connection, fleetName string, after time.Duration, names []string) error {
	f, err := openFleet(c, fleetName)
	if err != nil {
		return err
	}
	found, err := f.Offer(ctx, after, names...)
	if err != nil {
		return err
	}
	parked := map[string]bool{}
	for _, name := range found {
		parked[name] = true
	}
	for _, name := range names {
		result := "added"
		if parked[name] {
			result = "parked"
			a.warn(fmt.Sprintf("%q stays parked until 'leasectl fleet retry'", name))
		}
		if err := a.writeResult(name, result); err != nil {
			return err
		}
	}
	// The names are in, so a failure of this look is no failure of the command.
	if worked, err := f.Worked(ctx); err == nil && !worked {
		a.warn(fmt.Sprintf("the fleet %q under the key prefix %q has no known worker: if that is a typing mistake, 'leasectl fleet list' shows the fleets",
			fleetName, c.settings.Lease.Prefix))
	}
	return nil
}

func (a *app) fleetRetryCommand() *cobra.Command {
	var parked bool
	cmd := &cobra.Command{
		Use:     "retry FLEET {NAME... | --parked}",
		Short:   "Give parked or waiting names all their attempts back, and run them now",
		Example: "  leasectl fleet retry threads thread/42\n  leasectl fleet retry threads --parked",
		Args: func(cmd *cobra.Command, args []string) error {
			if !parked {
				return fleetAndNames(cmd, args)
			}
			if len(args) != 1 {
				return errors.New("retry --parked takes a FLEET and no NAME")
			}
			return keys.CheckName(args[0])
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withFleet(cmd, args[0], func(_ *connection, f *fleet.Fleet) error {
				names := args[1:]
				if parked {
					err := a.eachPage(cmd.Context(), f, fleet.Parked, func(entries []fleet.Entry) error {
						for _, entry := range entries {
							names = append(names, entry.Name)
						}
						return nil
					})
					if err != nil {
						return err
					}
					if len(names) == 0 && !a.json {
						fmt.Fprintln(a.stderr, "No names are parked.")
					}
				}
				return a.changeEach(cmd.Context(), names, f.Retry, "retried")
			})
		},
	}
	cmd.Flags().BoolVar(&parked, "parked", false, "retry every parked name")
	return cmd
}

func (a *app) fleetCancelCommand() *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:   "cancel FLEET NAME...",
		Short: "Take names out of the set, and tell their handlers why",
		Long: `Take names out of the set, in any state. Their checkpoints stay. A handler that is running
is told at once, and keeps its lease for the grace period, for a last save. This does not wait for it.`,
		Example:           "  leasectl fleet cancel threads thread/42 --reason 'the user pressed stop'",
		Args:              fleetAndNames,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withFleet(cmd, args[0], func(_ *connection, f *fleet.Fleet) error {
				cancel := func(ctx context.Context, name string) error { return f.Cancel(ctx, name, reason) }
				return a.changeEach(cmd.Context(), args[1:], cancel, "cancelled")
			})
		},
	}
	cmd.Flags().StringVar(&reason, "reason", "", "`TEXT` for a handler that is running")
	return cmd
}

func (a *app) fleetRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "remove FLEET NAME...",
		Short: "Take names out of the set",
		Long: `Take names out of the set, in any state. Their checkpoints stay.
A handler that is running is told to stop. Unlike cancel, this gives it no reason and no time limit.`,
		Args:              fleetAndNames,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withFleet(cmd, args[0], func(_ *connection, f *fleet.Fleet) error {
				return a.changeEach(cmd.Context(), args[1:], f.Remove, "removed")
			})
		},
	}
}

// withFleet is for commands that make any number of calls, each within --timeout.
func (a *app) withFleet(cmd *cobra.Command, name string, run func(*connection, *fleet.Fleet) error) error {
	c, err := a.connect(cmd)
	if err != nil {
		return err
	}
	defer c.close()
	if err := a.reach(cmd, c); err != nil {
		return err
	}
	f, err := openFleet(c, name)
	if err != nil {
		return err
	}
	return run(c, f)
}

// callsAtOnce is how many calls a command makes together, so that they share round trips.
const callsAtOnce = 500

// together calls do with each index below n, each call within --timeout, and returns their errors.
func (a *app) together(ctx context.Context, n int, do func(ctx context.Context, i int) error) []error {
	errs := make([]error, n)
	pause.Together(n, func(i int) {
		call, cancel := a.bounded(ctx)
		defer cancel()
		errs[i] = do(call, i)
	})
	return errs
}

// changeEach goes on past a name that is refused, and stops at any other error.
func (a *app) changeEach(ctx context.Context, names []string, change func(context.Context, string) error, result string) error {
	var refused []error
	for some := range slices.Chunk(names, callsAtOnce) {
		var fault error
		for i, err := range a.together(ctx, len(some), func(ctx context.Context, i int) error { return change(ctx, some[i]) }) {
			switch {
			case err == nil:
				fault = cmp.Or(fault, a.writeResult(some[i], result))
			case errors.Is(err, fleet.ErrNotFound), errors.Is(err, fleet.ErrRunning):
				refused = append(refused, err)
			default:
				fault = cmp.Or(fault, err)
			}
		}
		if fault != nil {
			return errors.Join(append(refused, fault)...)
		}
	}
	return errors.Join(refused...)
}
