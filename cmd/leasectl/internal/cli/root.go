// Package cli is leasectl's command line. Each command has a file, and a line in [Main]'s tree.
package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fencepost/fencepost/internal/units"
	"github.com/fencepost/fencepost/internal/version"
)

// An app holds the flags and streams that all commands share.
type app struct {
	stdout, stderr io.Writer

	configPath string
	redisURL   string
	sqlURL     string
	prefix     string
	json       bool
	timeout    time.Duration
}

// Main runs leasectl with args, and returns its exit status.
func Main(args []string, stdout, stderr io.Writer) int {
	a := &app{stdout: stdout, stderr: stderr, timeout: 10 * time.Second}
	root := a.rootCommand()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(context.Background())
	return a.exit(cmd, err)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "leasectl",
		Short: "Inspect leases and checkpoints, check a Redis, and run commands under a lease",
		Long: `Inspect leases and checkpoints, check a Redis, and run commands under a lease.

Flags beat FENCEPOST_ variables, which beat the configuration file.
Exit status: 0 success, 1 failure, 2 bad usage or configuration; run has more.`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetVersionTemplate("leasectl {{.Version}}\n")

	flags := root.PersistentFlags()
	flags.StringVar(&a.configPath, "config", "", "YAML configuration `FILE` (default $FENCEPOST_CONFIG)")
	flags.StringVar(&a.redisURL, "redis", "", "Redis `URL`, or host:port")
	flags.StringVar(&a.sqlURL, "sql", "", "`URL` of the SQL database")
	flags.StringVar(&a.prefix, "prefix", "", "`PREFIX` of the Redis keys, and of the SQL tables and functions (default fencepost)")
	flags.BoolVar(&a.json, "json", false, "print JSON, one object a line")
	flags.Var((*units.Duration)(&a.timeout), "timeout", "how long to wait for Redis or the database to answer; 0 for no limit")
	_ = root.MarkPersistentFlagFilename("config", "yaml", "yml") // the flag exists

	root.AddCommand(
		a.listCommand(),
		a.showCommand(),
		a.watchCommand(),
		a.revokeCommand(),
		a.runCommand(),
		a.serveCommand(),
		a.checkpointCommand(),
		a.fleetCommand(),
		a.sqlCommand(),
		a.doctorCommand(),
		a.configCommand(),
	)
	root.InitDefaultCompletionCmd()
	classifyErrors(root)
	hideZeroDefaults(root)
	return root
}

// hideZeroDefaults keeps "(default 0s)" out of the help of a duration whose own text says what its absence means.
func hideZeroDefaults(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if f.DefValue == units.Duration(0).String() {
			f.DefValue = "0" // which pflag leaves out
		}
	})
	for _, child := range cmd.Commands() {
		hideZeroDefaults(child)
	}
}

// classifyErrors marks the errors of commands that got as far as running, so
// that every other error is known to be bad usage. It also makes a missing or
// misspelt subcommand an error, where cobra would print help and succeed.
func classifyErrors(cmd *cobra.Command) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error { return classify(run(cmd, args)) }
	} else if cmd.HasSubCommands() {
		cmd.Args, cmd.RunE = cobra.ArbitraryArgs, needSubcommand
	}
	for _, child := range cmd.Commands() {
		classifyErrors(child)
	}
}

func needSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		cmd.PrintErr(cmd.UsageString())
		return &exitError{status: statusUsage}
	}
	cmd.SuggestionsMinimumDistance = 2
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %q; did you mean %s?", args[0], near[0])
	}
	return fmt.Errorf("unknown command %q", args[0])
}
