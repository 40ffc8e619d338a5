// Bench puts load on leases and fenced checkpoints, and checks that their
// promises hold. Run it with --help, or see docs/bench.md.
package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/fencepost/fencepost/cmd/bench/internal/report"
	"github.com/fencepost/fencepost/cmd/bench/internal/scenario"
	"github.com/fencepost/fencepost/cmd/bench/internal/target"
	"github.com/fencepost/fencepost/internal/safetext"
	"github.com/fencepost/fencepost/internal/settings"
	"github.com/fencepost/fencepost/internal/version"
)

const (
	exitOK = iota
	exitFailure
	exitUsage
)

// leftoversLast is how long checkpoints and fences stay if bench is killed before it cleans up.
const leftoversLast = time.Hour

func main() {
	logging.Disable() // go-redis would print each failed dial, which the results report anyway
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second Ctrl-C ends it at once
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// A job is a run that has passed every check on its flags and configuration.
type job struct {
	*flags
	settings *settings.Settings
	plan     []scenario.Scenario
	env      scenario.Env
	console  *report.Console
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	j := job{console: report.NewConsole(stderr)}
	var err error
	switch j.flags, err = parseFlags(args); {
	case errors.Is(err, flag.ErrHelp):
		_, err = io.WriteString(stdout, usage)
		return j.exit(exitFailure, err)
	case err != nil:
		return j.exit(exitUsage, fmt.Errorf("%w (see bench --help)", err))
	case j.version:
		_, err = fmt.Fprintln(stdout, "bench", version.String())
		return j.exit(exitFailure, err)
	}
	if err := j.prepare(); err != nil {
		return j.exit(exitUsage, err)
	}
	server, err := j.open(ctx)
	if err != nil {
		return j.exit(exitFailure, err)
	}
	r := j.measure(ctx, server)
	// Cleaning up comes first, since writing to a closed pipe ends the process.
	if err := errors.Join(server.Close(j.env.Lease.Prefix), j.write(r, stdout)); err != nil || !r.Passed() {
		j.exit(exitFailure, err)
		return exitFailure
	}
	return exitOK
}

// exit returns code if there is an error to print, and otherwise exitOK.
func (j *job) exit(code int, err error) int {
	if err == nil {
		return exitOK
	}
	j.console.Printf("%s", safetext.Message(err.Error()))
	return code
}

func (j *job) private() bool { return j.server != target.Auto || !j.settings.HasRedis() }

func (j *job) prepare() error {
	c, s, err := j.load()
	if err != nil {
		return err
	}
	j.settings = s
	lease, store := c.LeaseOptions(), c.StoreOptions()
	lease.WaitLimit, lease.StallLimit = 0, 0 // a service's limits would end the scenarios' own waits and holds
	for _, warning := range j.settings.Warnings {
		j.console.Printf("%s", safetext.Message(warning))
	}
	j.SlowServer = j.private() && target.IsMiniredis(j.server)
	if j.plan, err = scenario.Plan(j.scenarios, j.Options, store.MaxSize); err != nil {
		return err
	}
	if j.Unfenced && !slices.ContainsFunc(j.plan, func(s scenario.Scenario) bool { return s.Name == "zombie" }) {
		j.console.Printf("only the zombie scenario makes the stale writes that --unfenced lets through")
	}

	lease.Prefix, lease.Logger = target.NewPrefix(lease.Prefix), j.settings.NewLogger(j.console)
	lease.Cohort = *cmp.Or(j.cohort, &lease.Cohort)
	store.Prefix, store.Logger = lease.Prefix, lease.Logger
	store.KeepFor, store.FenceFor = leftoversLast, leftoversLast
	if j.private() {
		lease.Replicas, store.Replicas = 0, 0 // it has none
	} else if rdb, err := j.settings.NewRedis(); err != nil {
		return err
	} else if err := rdb.Close(); err != nil {
		return err
	}
	j.env = scenario.Env{Lease: lease, Store: store}
	if err := lease.Validate(); err != nil {
		return fmt.Errorf("with bench's own ending on the prefix: %w", err)
	}
	return checkWritable(j.html)
}

// checkWritable keeps a wrong path from costing a whole run. It leaves the path as it was.
func checkWritable(path string) error {
	if path == "" {
		return nil
	}
	_, statErr := os.Lstat(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return fmt.Errorf("--html: %w", err)
	}
	if err = file.Close(); errors.Is(statErr, os.ErrNotExist) {
		err = os.Remove(path)
	}
	return err
}

func (j *job) open(ctx context.Context) (*target.Target, error) {
	if j.private() {
		server, err := target.Start(j.server)
		if err != nil {
			return nil, err
		}
		j.console.Printf("started a private server: %s", server.Server)
		if j.SlowServer {
			j.console.Printf("miniredis shows the checks, but its speed is not that of Redis")
		}
		return server, nil
	}
	// An address from the environment or a file may be a surprise, so this comes before the first command.
	j.console.Printf("about to load %s, which %s names, under the prefix %s; --server redis-server or miniredis starts a private one instead",
		safetext.Message(j.settings.RedisAddress()), safetext.Message(j.settings.RedisSource()), safetext.Value(j.env.Lease.Prefix))
	server, err := target.Connect(ctx, j.settings.NewRedis)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", j.settings.RedisAddress(), err)
	}
	return server, nil
}

func (j *job) measure(ctx context.Context, server *target.Target) report.Report {
	r := report.Report{Server: server.Server, Version: version.String(), Results: []scenario.Result{}}
	r.LatencyMS = float64(j.Latency) / float64(time.Millisecond)
	dial, stopRelay := server.DialWithLatency(j.Latency)
	defer stopRelay()
	j.env.Dial = dial
	for _, s := range j.plan {
		if ctx.Err() != nil {
			break
		}
		var progress scenario.Progress
		stop := j.console.Follow(s, &progress)
		r.Results = append(r.Results, s.Run(ctx, j.env, &progress))
		stop()
	}
	r.Interrupted = ctx.Err() != nil
	return r
}

func (j *job) write(r report.Report, stdout io.Writer) error {
	var pageErr error
	if j.html != "" {
		var page bytes.Buffer
		if pageErr = r.WriteHTML(&page); pageErr == nil {
			pageErr = os.WriteFile(j.html, page.Bytes(), 0o666)
		}
	}
	if !j.json {
		return errors.Join(pageErr, r.WriteTable(stdout))
	}
	if !r.Passed() {
		j.console.Printf("%s", r.Verdict())
	}
	return errors.Join(pageErr, r.WriteJSON(stdout))
}
