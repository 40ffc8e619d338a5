package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/fencepost/fencepost/cmd/leasectl/internal/database"
	"github.com/fencepost/fencepost/cmd/leasectl/internal/supervise"
	"github.com/fencepost/fencepost/fencedstore/sqlstore"
	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/internal/units"
	"github.com/fencepost/fencepost/metrics"
	"github.com/fencepost/fencepost/redislease"
)

const commandHelp = `With sql.url, the name's fence is raised before COMMAND starts, and on PostgreSQL the token
is added to its PGOPTIONS. For --stall-limit, COMMAND shows progress by touching the file
$LEASE_PROGRESS, or by committing to a protected table.`

const lingering = "the command has exited, but the lease is kept until the processes that it started have too"

// commandFlags are shared by run and fleet work.
type commandFlags struct {
	ttl, grace, stallLimit time.Duration
	label                  string
}

func (f *commandFlags) declare(cmd *cobra.Command) {
	cmd.Flags().Var((*units.Duration)(&f.ttl), "ttl", "the lease's TTL (default lease.ttl)")
	cmd.Flags().Var((*units.Duration)(&f.grace), "grace", "the most time between SIGTERM and SIGKILL")
	cmd.Flags().Var((*units.Duration)(&f.stallLimit), "stall-limit", "end the lease of a command that shows no progress for this long (default lease.stall_limit)")
	cmd.Flags().StringVar(&f.label, "label", "", "`TEXT` that list and show print while the lease is held")
}

func (f *commandFlags) leaseOptions() []redislease.Option {
	options := []redislease.Option{redislease.WithLabel(f.label)}
	if f.stallLimit > 0 {
		options = append(options, redislease.WithStallLimit(f.stallLimit))
	}
	return options
}

// oneAndCommand accepts a NAME or a FLEET, then --, then a command.
func oneAndCommand(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case cmd.ArgsLenAtDash() != 1 || len(args) < 2:
			return fmt.Errorf("%s takes one %s, then --, then the command", cmd.Name(), what)
		case cmd.Flags().Changed("ttl") && cmd.Flag("ttl").Value.String() == "0s":
			return errors.New("--ttl cannot be 0")
		}
		return keys.CheckName(args[0])
	}
}

// A runner runs one command under leases, any number of times at once.
type runner struct {
	*connection
	flags commandFlags
	path  string
	args  []string
	db    *database.Database // nil without sql.url
	// pgOptions says that a client can connect to db with PGOPTIONS.
	pgOptions bool

	supervisor supervise.Supervisor
	// watchers has a func() for each name that is running, which its events call.
	watchers sync.Map
}

// newRunner checks all that it can before a lease is asked for, so that a typing
// error costs no place in line. counts may be nil.
func (a *app) newRunner(cmd *cobra.Command, flags commandFlags, command []string, counts *metrics.Collector) (_ *runner, err error) {
	if !supervise.Supported {
		return nil, usageError(fmt.Errorf("%s needs Unix process groups, which this system does not have", cmd.Name()))
	}
	r := &runner{flags: flags, args: command}
	r.connection, err = a.connect(cmd, func(o *redislease.Options) {
		scaleToTTL(o, flags.ttl)
		o.OnEvent = func(e redislease.Event) {
			if notify, running := r.watchers.Load(e.Name); running {
				notify.(func())()
			}
			if counts != nil {
				counts.OnLeaseEvent(e)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	r.flags.stallLimit = cmp.Or(flags.stallLimit, r.settings.Lease.StallLimit)
	if counts != nil {
		r.settings.Store.OnEvent = counts.OnStoreEvent
	}
	if r.path, err = findCommand(command[0]); err == nil {
		r.db, err = a.openDatabaseIfSet(r.settings)
	}
	if r.db != nil {
		if err = a.ask(cmd.Context(), r.db.Address, func(ctx context.Context) (err error) {
			r.pgOptions, err = r.db.ForCommands(ctx, r.logger)
			return err
		}); err != nil {
			err = &exitError{statusUnavailable, err}
		}
	}
	if err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *runner) close() {
	r.db.Close()
	r.connection.close()
}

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

// raiseFence must come before run.
func (r *runner) raiseFence(ctx context.Context, lease *redislease.Lease) error {
	if !r.db.Fences(lease) {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(lease.Context(), cancel)()
	// Waiting for the last holder's transaction is no stall of ours.
	defer r.watchProgress(lease, func(context.Context) bool { return true })()
	return r.db.RaiseFence(ctx, lease)
}

// run runs the command under lease. job and more, which is for its environment,
// have what is particular to the caller.
func (r *runner) run(lease *redislease.Lease, job supervise.Job, more map[string]string) (supervise.Result, error) {
	progress, err := r.newProgressFile()
	if err != nil {
		return supervise.Result{Gone: true}, err
	}
	defer progress.remove()
	defer r.watchProgress(lease, progress.touched)()
	variables := map[string]string{
		"LEASE_NAME":     lease.Name(),
		"LEASE_TOKEN":    strconv.FormatInt(lease.Token(), 10),
		"LEASE_SLOT":     strconv.Itoa(lease.Slot()),
		"LEASE_PROGRESS": progress.path,
	}
	if r.db.Fences(lease) && r.db.Dialect == sqlstore.Postgres {
		if r.pgOptions {
			// Of two values for a setting, PostgreSQL takes the later.
			variables["PGOPTIONS"] = strings.TrimLeft(os.Getenv("PGOPTIONS")+" -c fencepost.token="+variables["LEASE_TOKEN"], " ")
		}
		defer r.watchProgress(lease, r.committed(lease.Name()))()
	}

	changed := make(chan struct{}, 1)
	notify := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	r.watchers.Store(lease.Name(), notify)
	defer r.watchers.Delete(lease.Name())
	defer context.AfterFunc(lease.Context(), notify)()

	plan := stopPlan{slack: slack(r.settings.Lease), delay: lease.TakeoverDelay(), grace: r.flags.grace}
	maps.Copy(variables, more)
	job.Path, job.Args, job.Env = r.path, r.args, environment(variables)
	job.Changed, job.Grace = changed, r.flags.grace
	job.Schedule = func() supervise.Schedule { return plan.schedule(time.Now(), lease.Deadline(), lease.Err()) }
	return r.supervisor.Run(job)
}

// environment is our own, with variables in place of any of the same names.
func environment(variables map[string]string) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		_, replaced := variables[name]
		return replaced
	})
	for name, value := range variables {
		env = append(env, name+"="+value)
	}
	return env
}

func notRenewed(lease *redislease.Lease) error {
	return fmt.Errorf("the lease on %q was not renewed in time", lease.Name())
}
