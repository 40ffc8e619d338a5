package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/fencepost/fencepost/cmd/leasectl/internal/serve"
	"github.com/fencepost/fencepost/metrics"
	"github.com/fencepost/fencepost/redislease"
)

func (a *app) serveCommand() *cobra.Command {
	var address string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Hold leases for a parent process, which speaks JSON lines on stdin and stdout",
		Long: `Hold leases, and be a fleet's worker, for a parent process in any language. The Python
package starts this itself. docs/serve.md has the protocol.

It renews only while the parent answers. With sql.url, it raises each name's fence before
it tells of the grant. It ignores SIGINT, SIGTERM and SIGHUP, and exits when stdin ends.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// A supervisor signals us together with the parent, which needs its leases while it drains.
			if !term.IsTerminal(int(os.Stdin.Fd())) {
				signal.Ignore(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
			}
			started := false
			err := a.prepareToServe(cmd, address, func(config serve.Config) error {
				started = true
				return serve.Run(os.Stdin, a.stdout, config)
			})
			if !started {
				serve.Refuse(a.stdout, kindOfRefusal(err))
			}
			return err
		},
	}
	cmd.Flags().StringVar(&address, "metrics", "", "serve Prometheus metrics at /metrics on this `HOST:PORT`")
	return cmd
}

// prepareToServe calls run once Redis and the database have answered.
func (a *app) prepareToServe(cmd *cobra.Command, metricsAddress string, run func(serve.Config) error) error {
	counts, fleets := metrics.NewCollector(), prometheus.NewRegistry()
	c, err := a.connect(cmd, func(o *redislease.Options) {
		o.OnEvent = counts.OnLeaseEvent
		if host, err := os.Hostname(); o.Owner == "" && err == nil {
			o.Owner = fmt.Sprintf("%s:%d", host, os.Getppid())
		}
	})
	if err != nil {
		return err
	}
	defer c.close()
	c.settings.Store.OnEvent, c.settings.Fleet.Logger = counts.OnStoreEvent, c.logger
	db, err := a.openDatabaseIfSet(c.settings)
	if err != nil {
		return err
	}
	defer db.Close()
	if err = a.reach(cmd, c); err == nil && db != nil {
		err = a.ask(cmd.Context(), db.Address, func(ctx context.Context) error { return db.ForFences(ctx, c.logger) })
	}
	if err != nil {
		return err
	}
	if metricsAddress != "" {
		stop, err := c.serveMetrics(metricsAddress, counts, fleets)
		if err != nil {
			return err
		}
		defer stop()
	}
	return run(serve.Config{
		Redis: c.rdb, Leases: c.leases, Lease: c.settings.Lease, Fleet: c.settings.Fleet, Database: db, Metrics: fleets, Bounded: a.bounded,
	})
}

// kindOfRefusal lets the parent tell a bad setting from a server that may come back.
func kindOfRefusal(err error) error {
	if exit, ok := errors.AsType[*exitError](classify(err)); ok && exit.status == statusUsage {
		return fmt.Errorf("%w: %w", redislease.ErrInvalid, err)
	}
	return fmt.Errorf("%w: %w", redislease.ErrUnavailable, err)
}
