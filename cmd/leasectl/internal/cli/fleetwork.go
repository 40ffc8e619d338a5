package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fencepost/fencepost/cmd/leasectl/internal/supervise"
	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/units"
	"github.com/fencepost/fencepost/metrics"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

type workFlags struct {
	commandFlags
	options                  fleet.Options
	concurrency, maxAttempts int64
	metrics                  string
}

func (a *app) fleetWorkCommand() *cobra.Command {
	var flags workFlags
	cmd := &cobra.Command{
		Use:   "work FLEET [flags] -- COMMAND [ARG...]",
		Short: "Be a worker of the fleet: run a command for each name",
		Long: `Be a worker of the fleet. For each name, run COMMAND under its lease as 'leasectl run' does,
with LEASE_NAME and LEASE_TOKEN set.

Status 0 finishes the name. Any other is a failed attempt, whose error ends with the last of
the command's stderr. On SIGTERM the worker takes no more names, and passes the signal on.
The name of a command that is stopped goes to another worker, whatever its status.

To sleep, COMMAND writes a duration such as 10m to the file $FLEET_SLEEP, and exits 0.
Touching $FLEET_PROGRESS gives the name all its attempts back. A cancel makes the file
$FLEET_CANCELLED, with the reason, and then sends SIGTERM.

` + commandHelp,
		Example: "  leasectl fleet work threads --concurrency 4 --stall-limit 5m -- node worker.js",
		Args: cobra.MatchAll(oneAndCommand("FLEET"), func(cmd *cobra.Command, _ []string) error {
			// To a fleet, zero is the default.
			for _, name := range []string{"concurrency", "max-attempts", "backoff", "max-backoff", "takeover-rate", "poll-every", "grace"} {
				if value := cmd.Flag(name).Value.String(); cmd.Flags().Changed(name) && (value == "0" || value == "0s") {
					return fmt.Errorf("--%s cannot be 0", name)
				}
			}
			return nil
		}),
		RunE: func(cmd *cobra.Command, args []string) error { return a.work(cmd, flags, args[0], args[1:]) },
	}
	flags.declare(cmd)
	set := cmd.Flags()
	set.Lookup("grace").Usage += " (default fleet.grace)"
	set.Var((*decimal)(&flags.concurrency), "concurrency", "how many commands run at once (default fleet.concurrency)")
	set.Var((*decimal)(&flags.maxAttempts), "max-attempts", "how many failures and crashes park a name (default fleet.max_attempts)")
	set.Var((*units.Duration)(&flags.options.Backoff), "backoff", "the longest wait after a first failure, which then doubles (default fleet.backoff)")
	set.Var((*units.Duration)(&flags.options.MaxBackoff), "max-backoff", "the longest wait after any failure (default fleet.max_backoff)")
	set.Float64Var(&flags.options.TakeoverRate, "takeover-rate", 0, "how many takeovers begin each second in the whole fleet (default fleet.takeover_rate)")
	set.Var((*units.Duration)(&flags.options.PollEvery), "poll-every", "how often to look for names without Pub/Sub (default fleet.poll_every)")
	set.StringVar(&flags.metrics, "metrics", "", "serve Prometheus metrics at /metrics on this `HOST:PORT`")
	return cmd
}

// over lays the flags that were given over the configured options.
func (f workFlags) over(o fleet.Options) fleet.Options {
	o.Concurrency = cmp.Or(int(min(f.concurrency, math.MaxInt32)), o.Concurrency)
	o.MaxAttempts = cmp.Or(int(min(f.maxAttempts, math.MaxInt32)), o.MaxAttempts)
	o.Backoff = cmp.Or(f.options.Backoff, o.Backoff)
	o.MaxBackoff = cmp.Or(f.options.MaxBackoff, o.MaxBackoff)
	o.TakeoverRate = cmp.Or(f.options.TakeoverRate, o.TakeoverRate)
	o.PollEvery = cmp.Or(f.options.PollEvery, o.PollEvery)
	o.Grace = cmp.Or(f.grace, o.Grace)
	o.LeaseOptions = f.leaseOptions()
	return o
}

func (a *app) work(cmd *cobra.Command, flags workFlags, name string, command []string) error {
	leaseMetrics, fleetMetrics := metrics.NewCollector(), metrics.NewFleetCollector(name)
	r, err := a.newRunner(cmd, flags.commandFlags, command, leaseMetrics)
	if err != nil {
		return err
	}
	defer r.close()
	if err := a.reach(cmd, r.connection); err != nil {
		return err
	}
	files, err := newFleetFiles() // a worker that could run nothing should fail at once
	if err != nil {
		return err
	}
	files.remove()
	options := flags.over(r.settings.Fleet)
	r.flags.grace = options.Grace
	options.Logger, options.OnEvent = r.logger, fleetMetrics.OnEvent
	f, err := fleet.New(r.rdb, r.leases, name, options)
	if err != nil {
		return err
	}
	if flags.metrics != "" {
		stop, err := r.serveMetrics(flags.metrics, leaseMetrics, fleetMetrics, metrics.NewFleetObserver(f))
		if err != nil {
			return err
		}
		defer stop()
	}

	ctx, drain := context.WithCancel(cmd.Context())
	defer drain()
	flushSignals, stopSignals := supervise.OnEnding(drain)
	defer stopSignals()
	return f.Run(ctx, func(run context.Context, lease *redislease.Lease) error {
		err := a.workOn(run, r, lease)
		if flushSignals(); ctx.Err() != nil { // the command may have had the same signal
			<-run.Done()
			return cmp.Or(err, run.Err())
		}
		return err
	})
}

// workOn is the fleet's handler. It returns only when nothing of the command is left.
func (a *app) workOn(ctx context.Context, r *runner, lease *redislease.Lease) error {
	if strings.ContainsRune(lease.Name(), 0) {
		return fmt.Errorf("%w: it has a NUL byte, which $LEASE_NAME cannot carry; take it out with Fleet.Remove", fleet.ErrNoRetry)
	}
	switch err := r.raiseFence(ctx, lease); {
	case ctx.Err() != nil && !errors.Is(err, fencedstore.ErrFenced):
		return ctx.Err()
	case errors.Is(err, fencedstore.ErrInvalid):
		return fmt.Errorf("%w: %w", fleet.ErrNoRetry, err)
	case err != nil:
		return workerFault(err)
	}
	files, err := newFleetFiles()
	if err != nil {
		return workerFault(err)
	}
	defer files.remove()
	stderr, err := newTail(a.stderr)
	if err != nil {
		return workerFault(err)
	}
	stopping, done := files.watch(ctx, r.flags.stallLimit)
	defer done()
	result, err := r.run(lease, supervise.Job{
		Stop: stopping, Background: &supervise.Background{Stderr: stderr.input},
		Lingering: func() { r.logger.Warn(lingering, "name", lease.Name()) },
	}, files.variables())
	lastWords := stderr.close()
	switch {
	case !result.Started:
		return workerFault(err)
	case err != nil:
		return fmt.Errorf("run the command: %w", err)
	case result.Stopped && ctx.Err() == nil:
		return workerFault(notRenewed(lease))
	case result.Status == 0 && ctx.Err() != nil: // it was told to stop, so its sleep may be no more true than its status
		return ctx.Err()
	case result.Status == 0:
		return files.outcome()
	case lastWords == "":
		return fmt.Errorf("the command ended with status %d", result.Status)
	}
	return fmt.Errorf("the command ended with status %d: %s", result.Status, lastWords)
}

func workerFault(err error) error { return fmt.Errorf("%w: %w", fleet.ErrWorkerFault, err) }
