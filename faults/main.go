package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9/logging"

	"github.com/fencepost/fencepost/faults/internal/suite"
	"github.com/fencepost/fencepost/faults/internal/worker"
)

func main() {
	worker.Main()
	logging.Disable() // go-redis would log each fault as news

	opts := suite.Options{Strict: os.Getenv("CI") == "true", Results: os.Stdout, Progress: os.Stderr}
	flag.Uint64Var(&opts.Seed, "seed", 1, "fixes the schedule of faults")
	flag.BoolVar(&opts.Long, "long", false, "run at least 1,000 faults and 1,000,000 operations, and a million idle names")
	flag.IntVar(&opts.Passes, "passes", 1, "times through the table of faults")
	flag.IntVar(&opts.Lanes, "lanes", 0, "parts that run at once (default 4, or 3 with -long)")
	flag.StringVar(&opts.Dir, "dir", "", "`folder` for the timelines of failures (default: the temporary folder)")
	flag.Func("only", "run only these parts: `NAME[,NAME...]`", func(list string) error {
		opts.Only = append(opts.Only, strings.Split(list, ",")...)
		return nil
	})
	flag.Parse()
	if flag.NArg() > 0 {
		exit(2, fmt.Errorf("unexpected argument %q: choose parts with -only", flag.Arg(0)))
	}
	if opts.Lanes == 0 {
		// Three rounds about fill two cores. In the short run, idle-names waits in a fourth lane.
		if opts.Lanes = 4; opts.Long {
			opts.Lanes = 3
		}
	}
	exit(2, opts.Validate())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	exit(1, suite.Run(ctx, opts))
}

// exit ends the program if there is an error.
func exit(code int, err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "faults:", err)
		os.Exit(code)
	}
}
