package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/fencepost/fencepost/cmd/leasectl/internal/supervise"
	"github.com/fencepost/fencepost/internal/units"
	"github.com/fencepost/fencepost/redislease"
)

type runFlags struct {
	commandFlags
	wait, minHold time.Duration
	shared        bool
	permits       int
	heldStatus    uint8
}

// kindOptions passes on what was typed, for redislease to check.
func (f runFlags) kindOptions(cmd *cobra.Command) (options []redislease.Option) {
	if f.shared {
		options = append(options, redislease.WithShared())
	}
	if cmd.Flags().Changed("permits") {
		options = append(options, redislease.WithPermits(f.permits))
	}
	if cmd.Flags().Changed("min-hold") {
		options = append(options, redislease.WithMinHold(f.minHold))
	}
	return options
}

func (a *app) runCommand() *cobra.Command {
	flags := runFlags{commandFlags: commandFlags{grace: 10 * time.Second}}
	cmd := &cobra.Command{
		Use:   "run NAME [flags] -- COMMAND [ARG...]",
		Short: "Run a command while holding a lease, like flock across machines",
		Long: `Wait in line for NAME, run COMMAND with LEASE_NAME, LEASE_TOKEN and LEASE_SLOT set, and
release when it and the processes that it started have ended. Signals pass through.

If the lease is lost, they get SIGTERM, and then SIGKILL before the name can be
granted again. They are also killed if leasectl is.

` + commandHelp + `

Exit status: the command's own, or 128 plus the signal that ended it; otherwise
  69   Redis or the database could not be reached, or refused: the command did not run
  75   no lease: the name was still held when --wait ran out (see --conflict-exit-code)
  76   the lease was lost, or the command stalled
  126  the command cannot be run
  127  the command was not found`,
		Example: "  leasectl run nightly-report --wait 0 --min-hold 10m -E 0 -- ./report.sh --all\n  leasectl run encoders --permits 4 -- ./encode.sh",
		Args:    oneAndCommand("NAME"),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveDefault
			}
			return a.completeName(cmd, args, typed)
		},
		RunE: func(cmd *cobra.Command, args []string) error { return a.run(cmd, flags, args[0], args[1:]) },
	}
	flags.declare(cmd)
	cmd.Flags().Var((*units.Duration)(&flags.wait), "wait", "give up after waiting this long; 0 tries once (default lease.wait_limit)")
	cmd.Flags().Var((*units.Duration)(&flags.minHold), "min-hold", "keep the name from others for this long after the grant; with --wait 0, a scheduled job runs once")
	cmd.Flags().Uint8VarP(&flags.heldStatus, "conflict-exit-code", "E", statusHeld, "exit with status `N` if the name is still held when --wait runs out; 0 also prints nothing")
	cmd.Flags().BoolVar(&flags.shared, "shared", false, "hold the name with other readers, and never with a writer; raises no fence")
	cmd.Flags().IntVar(&flags.permits, "permits", 1, "be one of at most `N` holders; above 1, raises no fence")
	return cmd
}

func (a *app) run(cmd *cobra.Command, flags runFlags, name string, command []string) error {
	r, err := a.newRunner(cmd, flags.commandFlags, command, nil)
	if err != nil {
		return err
	}
	defer r.close()

	signals, stopSignals := supervise.Notify()
	defer stopSignals()
	lease, err := a.acquire(cmd, r, flags, name, signals)
	if err != nil {
		return err
	}
	a.tell("granted", lease)

	result, err := r.run(lease, supervise.Job{
		Signals:   signals,
		Lingering: func() { a.warn(lingering) },
	}, nil)
	defer result.PassOnInterrupt()
	return a.finish(cmd.Context(), lease, result, err)
}

// finish releases the lease, but only if the work has surely stopped.
func (a *app) finish(ctx context.Context, lease *redislease.Lease, result supervise.Result, runErr error) error {
	lost := lease.Err()
	if lost == nil && result.Stopped && runErr == nil {
		lost = notRenewed(lease)
	}
	if !result.Gone {
		return &exitError{statusLost, errors.Join(lost, runErr, errors.New("the lease is left to expire"))}
	}
	if lost != nil {
		ctx = lease.Context() // Redis may well be away: wait for it only briefly
	}
	ctx, cancel := a.bounded(ctx)
	defer cancel()
	release := lease.Release
	if !result.Started {
		release = lease.Decline // so that another machine can do a scheduled job
	}
	switch err := release(ctx); {
	case err == nil:
		a.tell("released", lease)
	case lost != nil:
	case errors.Is(err, redislease.ErrLost):
		lost = err
	default:
		a.warn(fmt.Sprintf("the lease is left to expire: %v", err))
	}
	switch {
	case lost != nil && runErr != nil:
		return &exitError{statusLost, errors.Join(lost, runErr)}
	case lost != nil:
		return &exitError{statusLost, fmt.Errorf("%w; the command ended with status %d", lost, result.Status)}
	case runErr != nil && !result.Started && result.Status != 0:
		return &exitError{result.Status, runErr}
	case runErr != nil:
		return runErr
	case result.Status != 0:
		return &exitError{status: result.Status}
	}
	return nil
}

// tell reports a step under --json. It uses stderr, since stdout is the command's.
func (a *app) tell(event string, lease *redislease.Lease) {
	if a.json {
		_ = writeJSON(a.stderr, struct {
			Event string `json:"event"`
			jsonName
			Token int64 `json:"token"`
		}{event, newJSONName(lease.Name()), lease.Token()})
	}
}
