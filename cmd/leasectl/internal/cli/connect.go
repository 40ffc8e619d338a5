package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"github.com/fencepost/fencepost/config"
	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/settings"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

// A configuration is the settings, with options that a command may change.
type configuration struct {
	*settings.Settings
	Lease redislease.Options
	Store fencedstore.Options
	Fleet fleet.Options
}

// A connection is what a command needs to talk to Redis.
type connection struct {
	settings *configuration // its Lease and Store options carry the logger
	logger   *slog.Logger
	rdb      redis.UniversalClient
	leases   *redislease.Client
}

// load reads the configuration, and prints its warnings.
func (a *app) load(cmd *cobra.Command) (*configuration, error) {
	// --config "$UNSET" must not fall back on another Redis or prefix, where every lease would be free.
	for _, name := range []string{"config", "redis", "sql", "prefix"} {
		if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
			return nil, usageError(fmt.Errorf("--%s is empty", name))
		}
	}
	c, s, err := config.ForCommand(a.configPath,
		settings.Flag{Key: "redis.url", Name: "--redis", Value: a.redisURL},
		settings.Flag{Key: "sql.url", Name: "--sql", Value: a.sqlURL},
		settings.Flag{Key: "prefix", Name: "--prefix", Value: a.prefix})
	if err != nil {
		return nil, usageError(err)
	}
	for _, warning := range s.Warnings {
		a.warn(warning)
	}
	return &configuration{s, c.LeaseOptions(), c.StoreOptions(), c.FleetOptions()}, nil
}

// connect does no I/O to Redis. The caller closes the connection.
func (a *app) connect(cmd *cobra.Command, edits ...func(*redislease.Options)) (*connection, error) {
	s, err := a.load(cmd)
	if err != nil {
		return nil, err
	}
	return a.connectTo(s, edits...)
}

func (a *app) connectTo(s *configuration, edits ...func(*redislease.Options)) (_ *connection, err error) {
	if !s.HasRedis() {
		return nil, usageError(errors.New("no Redis address: pass --redis URL, set FENCEPOST_REDIS_URL, or put redis.url in the file that --config names"))
	}
	logging.Disable() // go-redis would print each failed dial, and we report the outcome
	s.LogJSON = s.LogJSON || a.json
	c := &connection{settings: s, logger: s.NewLogger(a.stderr)}
	s.Lease.Logger, s.Store.Logger = c.logger, c.logger
	for _, edit := range edits {
		edit(&s.Lease)
	}
	if c.rdb, err = s.NewRedis(); err != nil {
		return nil, usageError(err)
	}
	if c.leases, err = redislease.New(c.rdb, s.Lease); err != nil {
		return nil, usageError(errors.Join(err, c.rdb.Close()))
	}
	return c, nil
}

func (c *connection) close() {
	_ = c.leases.Close()
	_ = c.rdb.Close()
}

// bounded returns a context that ends after --timeout.
func (a *app) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	if a.timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, a.timeout)
}

// once makes a RunE of a command that asks Redis a few questions, within --timeout.
func (a *app) once(run func(ctx context.Context, c *connection, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := a.connect(cmd)
		if err != nil {
			return err
		}
		defer c.close()
		return a.askRedis(cmd.Context(), c, func(ctx context.Context) error { return run(ctx, c, args) })
	}
}

func (a *app) askRedis(ctx context.Context, c *connection, ask func(context.Context) error) error {
	return a.ask(ctx, c.settings.RedisAddress(), func(ctx context.Context) error {
		// go-redis does not interrupt a read when its context ends, but closing does.
		defer context.AfterFunc(ctx, func() { _ = c.rdb.Close() })()
		return ask(ctx)
	})
}

// ask gives the server at address --timeout to answer.
func (a *app) ask(ctx context.Context, address string, ask func(context.Context) error) error {
	ctx, cancel := a.bounded(ctx)
	defer cancel()
	err := ask(ctx)
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("no answer from %s within %v: %w", address, a.timeout, err)
	}
	return err
}

// reach fails early, before a long command, if Redis is silent or refuses us,
// or if it is one node of a Cluster and so has only some of the names.
func (a *app) reach(cmd *cobra.Command, c *connection) error {
	ctx, cancel := a.bounded(cmd.Context())
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = c.rdb.Close() })()

	info, err := c.rdb.Info(ctx, "cluster").Result()
	var refusal redis.Error
	_, clustered := c.rdb.(*redis.ClusterClient)
	switch {
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("no answer from %s within %v", c.settings.RedisAddress(), a.timeout)
	case err != nil && !errors.As(err, &refusal): // INFO may be denied
		return fmt.Errorf("%s: %w", c.settings.RedisAddress(), err)
	case !clustered && strings.Contains(info, "cluster_enabled:1"):
		return usageError(fmt.Errorf("%s is a node of a Cluster: set redis.cluster: true, or FENCEPOST_REDIS_CLUSTER=true", c.settings.RedisAddress()))
	}
	return nil
}
