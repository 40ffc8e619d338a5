package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fencepost/fencepost/cmd/bench/internal/scenario"
	"github.com/fencepost/fencepost/cmd/bench/internal/target"
	"github.com/fencepost/fencepost/config"
	"github.com/fencepost/fencepost/internal/settings"
	"github.com/fencepost/fencepost/internal/units"
	"github.com/fencepost/fencepost/redislease"
)

const usage = `Usage: bench [flags]

bench puts load on leases and fenced checkpoints, and checks that their promises
hold. It loads the Redis that --redis, $FENCEPOST_REDIS_URL or a configuration
file names. Without one it starts a server of its own.

Scenarios:
  solo     one worker acquires and releases
  spread   each worker acquires and releases its own name
  contend  workers fight over names, and each holder adds one to a checkpoint
  update   the same with fencepost.Update, on own names unless --names is given
  readers  workers share a name, and one in eight takes it alone
  permits  workers take turns at the permits of a name
  zombie   holders are cut off past their lease, and then write
  renew    many leases are held, at rest and then during large saves
  store    each worker saves its own checkpoint as fast as it can

Flags:
  --scenario LIST  scenarios, separated by commas (contend,zombie)
  --workers N      goroutines (64; zombie 4)
  --clients N      clients that they share, each with its own connections
                   (1, or 8 where workers share names)
  --names N        names to fight over in contend (1) and update, or to hold in
                   renew (1000)
  --hold D         how long a holder keeps the name (0s; contend 1ms;
                   readers and permits 5ms)
  --cohort D       the turn in which a client's waiters share a grant, up to 1s
                   (lease.cohort, or 0s)
  --permits N      holders of a name in permits (8)
  --duration D     the length of each scenario (3s)
  --payload SIZE   the size of a checkpoint (8B; store 4KiB, renew 1MiB)
  --latency D      delay all traffic by this much each way, up to 200ms (0s)
  --unfenced       the control: use plain writes, so that zombie fails
  --server KIND    start a private server: auto, miniredis or redis-server (auto)
  --redis URL      use this Redis, under a key prefix that is cleaned up
  --config FILE    read settings from this file ($FENCEPOST_CONFIG)
  --json           print one JSON object in place of the table
  --html FILE      also write a page with plots
  --version        print the version

The exit status is 0 if every check held, 1 after a broken promise or a failed
call, and 2 for bad usage or configuration.
`

// flags holds the command line, laid over the configuration's bench section.
type flags struct {
	scenario.Options
	scenarios, server, html string
	config, redis           string
	json, version           bool
	cohort                  *time.Duration

	set   *flag.FlagSet
	given map[string]bool // on the command line
}

func parseFlags(args []string) (*flags, error) {
	f := &flags{set: flag.NewFlagSet("bench", flag.ContinueOnError), server: target.Auto, given: map[string]bool{}}
	f.set.SetOutput(io.Discard)
	f.set.StringVar(&f.scenarios, "scenario", "contend,zombie", "")
	f.set.Func("workers", "", count(&f.Workers))
	f.set.Func("clients", "", count(&f.Clients))
	f.set.Func("names", "", count(&f.Names))
	f.set.Func("permits", "", count(&f.Permits))
	f.set.Func("hold", "", func(text string) error {
		f.Hold = new(time.Duration)
		return (*units.Duration)(f.Hold).Set(text)
	})
	f.set.Func("cohort", "", func(text string) error {
		f.cohort = new(time.Duration)
		if err := (*units.Duration)(f.cohort).Set(text); err != nil {
			return err
		}
		return redislease.Options{Cohort: *f.cohort}.Validate()
	})
	f.set.Func("duration", "", func(text string) (err error) {
		if f.Duration, err = units.ParseDuration(text); err == nil && f.Duration <= 0 {
			err = errors.New("it must be above zero")
		}
		return err
	})
	f.set.Func("payload", "", func(text string) error {
		size, err := units.ParseSize(text)
		f.Payload = max(size, 1) // zero would ask for the default, not for the least
		return err
	})
	f.set.Var((*units.Duration)(&f.Latency), "latency", "")
	f.set.BoolVar(&f.Unfenced, "unfenced", false, "")
	f.set.Func("server", "", func(text string) error {
		kinds := []string{target.Auto, target.Miniredis, target.Real}
		if f.server = strings.ToLower(text); !slices.Contains(kinds, f.server) {
			return fmt.Errorf("choose from %s", strings.Join(kinds, ", "))
		}
		return nil
	})
	f.set.StringVar(&f.redis, "redis", "", "")
	f.set.StringVar(&f.config, "config", "", "")
	f.set.BoolVar(&f.json, "json", false, "")
	f.set.StringVar(&f.html, "html", "", "")
	f.set.BoolVar(&f.version, "version", false, "")

	if err := f.set.Parse(args); err != nil {
		return nil, err
	}
	f.set.Visit(func(given *flag.Flag) { f.given[given.Name] = true })
	// --config "$UNSET" must not pass for a flag left out. The other flags' parsers refuse "".
	for _, name := range []string{"scenario", "redis", "config", "html"} {
		if f.given[name] && f.set.Lookup(name).Value.String() == "" {
			return nil, fmt.Errorf("--%s is empty", name)
		}
	}
	switch {
	case f.set.NArg() > 0:
		// It is not echoed, since it may be a URL with a password.
		return nil, errors.New("there is an argument without a flag: scenarios follow --scenario, and an address --redis")
	case f.given["redis"] && f.server != target.Auto:
		return nil, errors.New("--server starts a private server, so it cannot go with --redis")
	}
	return f, nil
}

func count(into *int) func(string) error {
	return func(text string) (err error) {
		if *into, err = strconv.Atoi(text); err != nil || *into < 1 {
			return errors.New("it must be a whole number, 1 or more")
		}
		return nil
	}
}

// load reads the configuration, and takes from it each flag that was not given.
func (f *flags) load() (config.Config, *settings.Settings, error) {
	c, s, err := config.ForCommand(f.config, settings.Flag{Key: "redis.url", Name: "--redis", Value: f.redis})
	if err != nil {
		return c, nil, err
	}
	for _, setting := range s.Bench() {
		if f.given[setting.Key] || setting.Key == "server" && f.given["redis"] {
			continue
		}
		if err := f.set.Set(setting.Key, setting.Value); err != nil {
			return c, nil, fmt.Errorf("%s: %w", setting, err)
		}
	}
	return c, s, nil
}
