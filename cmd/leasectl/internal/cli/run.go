package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fencepost/fencepost/cmd/leasectl/internal/supervise"
	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/internal/units"
	"github.com/fencepost/fencepost/redislease"
)

type runFlags struct {
	ttl, wait, grace time.Duration
	label            string
}

func (a *app) runCommand() *cobra.Command {
	flags := runFlags{grace: 10 * time.Second}
	cmd := &cobra.Command{
		Use:   "run NAME [flags] -- COMMAND [ARG...]",
		Short: "Run a command while holding a lease, like flock across machines",
		Long: `Wait in line for NAME, run COMMAND with LEASE_NAME and LEASE_TOKEN set, and release
when nothing of its process group is left. Signals pass through.

If the lease is lost, the group gets SIGTERM, and then SIGKILL before the name
can be granted again. It is also killed if leasectl is.

Exit status: the command's own, or 128 plus the signal that ended it; otherwise
  69   no lease: Redis could not be reached, or refused
  75   no lease: the name was still held when --wait ran out
  76   the lease was lost while the command ran
  126  the command cannot be run
  127  the command was not found`,
		Example: "  leasectl run nightly-report --wait 0 -- ./report.sh --all",
		Args:    nameAndCommand,
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveDefault
			}
			return a.completeName(cmd, args, typed)
		},
		RunE: func(cmd *cobra.Command, args []string) error { return a.run(cmd, flags, args[0], args[1:]) },
	}
	cmd.Flags().Var((*units.Duration)(&flags.ttl), "ttl", "the lease's TTL (default lease.ttl)")
	cmd.Flags().Var((*units.Duration)(&flags.wait), "wait", "give up after waiting this long; 0 tries once (default no limit)")
	cmd.Flags().Var((*units.Duration)(&flags.grace), "grace", "the most time between SIGTERM and SIGKILL")
	cmd.Flags().StringVar(&flags.label, "label", "", "`TEXT` that list and show print while the lease is held")
	return cmd
}

func nameAndCommand(cmd *cobra.Command, args []string) error {
	switch {
	case cmd.ArgsLenAtDash() != 1 || len(args) < 2:
		return errors.New("run takes one NAME, then --, then the command")
	case cmd.Flags().Changed("ttl") && cmd.Flag("ttl").Value.String() == "0s":
		return errors.New("--ttl cannot be 0")
	}
	return keys.CheckName(args[0])
}

func (a *app) run(cmd *cobra.Command, flags runFlags, name string, command []string) error {
	if !supervise.Supported {
		return usageError(errors.New("run needs Unix process groups, which this system does not have"))
	}
	changed := make(chan struct{}, 1)
	notify := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	c, err := a.connect(cmd, func(o *redislease.Options) {
		scaleToTTL(o, flags.ttl)
		o.OnEvent = func(redislease.Event) { notify() }
	})
	if err != nil {
		return err
	}
	defer c.close()
	path, err := findCommand(command[0])
	if err != nil {
		return err
	}

	signals, stopSignals := supervise.Notify()
	defer stopSignals()
	lease, err := a.acquire(cmd, c, flags, name, signals)
	if err != nil {
		return err
	}
	defer context.AfterFunc(lease.Context(), notify)()
	a.tell("granted", lease)

	plan := stopPlan{slack: slack(c.settings.Lease), delay: lease.TakeoverDelay(), grace: flags.grace}
	result, err := supervise.Run(supervise.Job{
		Path: path, Args: command, Env: leaseEnv(lease),
		Schedule: func() supervise.Schedule { return plan.schedule(time.Now(), lease.Deadline(), lease.Err()) },
		Changed:  changed, Signals: signals, Grace: flags.grace,
		Lingering: func() {
			a.warn("the command has exited, but the lease is kept until the rest of its process group has too")
		},
	})
	defer result.PassOnInterrupt()
	return a.finish(cmd.Context(), lease, result, err)
}

// findCommand runs before the wait, so that a typing error costs no place in line.
func findCommand(name string) (string, error) {
	path, err := exec.LookPath(name)
	switch {
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return "", &exitError{supervise.StatusNotFound, err}
	case err != nil:
		return "", &exitError{supervise.StatusCannotRun, err}
	}
	return path, nil
}

func leaseEnv(lease *redislease.Lease) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "LEASE_NAME=") || strings.HasPrefix(entry, "LEASE_TOKEN=")
	})
	return append(env, "LEASE_NAME="+lease.Name(), "LEASE_TOKEN="+strconv.FormatInt(lease.Token(), 10))
}

// finish releases the lease, but only if the work has surely stopped.
func (a *app) finish(ctx context.Context, lease *redislease.Lease, result supervise.Result, runErr error) error {
	lost := lease.Err()
	if lost == nil && result.Stopped && runErr == nil {
		lost = fmt.Errorf("the lease on %q was not renewed in time", lease.Name())
	}
	if !result.Gone {
		return &exitError{statusLost, errors.Join(lost, runErr, errors.New("the lease is left to expire"))}
	}
	if lost != nil {
		ctx = lease.Context() // Redis may well be away: wait for it only briefly
	}
	ctx, cancel := a.bounded(ctx)
	defer cancel()
	switch err := lease.Release(ctx); {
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
