// Package config turns a YAML file and FENCEPOST_ environment variables into a
// Redis client, lease, store and fleet options, and a logger.
//
// The environment beats the file, and every key has a variable: lease.ttl is
// FENCEPOST_LEASE_TTL. The keys are listed in docs/configuration.md.
package config

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/settings"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

// Config is a checked configuration. It is safe to print, log or marshal:
// passwords are masked. The zero value has the defaults and no Redis address.
type Config struct {
	settings settings.Settings
	lease    redislease.Options
	store    fencedstore.Options
	fleet    fleet.Options
}

// Load reads the YAML file at path and lays the environment over it. An empty
// path means $FENCEPOST_CONFIG or, if that is not set, the environment alone.
//
// An unknown key or a bad value is an error that says where it was set. An
// unknown FENCEPOST_ variable is only a warning, logged to [slog.Default].
func Load(path string) (Config, error) {
	c, s, err := ForCommand(path)
	if err != nil {
		return Config{}, fmt.Errorf("config: %w", err)
	}
	for _, warning := range s.Warnings {
		slog.Warn("config: " + warning)
	}
	return c, nil
}

// ForCommand is [Load] for fencepost's own commands, which have flags, and say
// where each value came from. Other programs have no use for it.
func ForCommand(path string, flags ...settings.Flag) (Config, *settings.Settings, error) {
	var c Config
	s, err := settings.Load(path, c.keys(), flags...)
	if err != nil {
		return Config{}, nil, err
	}
	c.settings, c.store.Prefix, c.fleet.Prefix = *s, c.lease.Prefix, c.lease.Prefix
	c.store.AllowEviction, c.fleet.AllowEviction = c.lease.AllowEviction, c.lease.AllowEviction
	return c, s, nil
}

// NewRedis returns a new client for one server, Sentinel or Cluster, which the
// caller must close. It does not wait for a connection. It reads the password
// and TLS files now, and again for each new connection.
//
// It fails if no address is set. There is no default, because two hosts that
// each fell back to a Redis of their own would both hold every lease.
func (c Config) NewRedis() (redis.UniversalClient, error) {
	rdb, err := c.settings.NewRedis()
	if err != nil {
		return nil, fmt.Errorf("config: %w", err)
	}
	return rdb, nil
}

// LeaseOptions returns options for [redislease.New], with no Logger or OnEvent.
func (c Config) LeaseOptions() redislease.Options { return c.lease }

// StoreOptions returns options for [fencedstore.NewRedis] or a SQL store, with
// no Logger or OnEvent.
func (c Config) StoreOptions() fencedstore.Options { return c.store }

// FleetOptions returns options for [fleet.New], with no LeaseOptions, Logger or OnEvent.
func (c Config) FleetOptions() fleet.Options { return c.fleet }

// SQLURL returns sql.url as it was given, or "". It may hold a password, so do not log it.
func (c Config) SQLURL() string { return c.settings.SQLURL() }

// NewLogger returns a logger that writes to w at the configured level and format.
func (c Config) NewLogger(w io.Writer) *slog.Logger { return c.settings.NewLogger(w) }

// LogValue gives the keys that have a value, with passwords masked.
func (c Config) LogValue() slog.Value {
	var attrs []slog.Attr
	for _, s := range c.settings.All() {
		if s.Value != "" {
			attrs = append(attrs, slog.String(s.Key, s.Value))
		}
	}
	return slog.GroupValue(attrs...)
}

// String gives the same as [Config.LogValue], on one line.
func (c Config) String() string { return c.LogValue().String() }

// MarshalJSON gives the same as [Config.LogValue], as an object of strings.
func (c Config) MarshalJSON() ([]byte, error) {
	object := map[string]string{}
	for _, attr := range c.LogValue().Group() {
		object[attr.Key] = attr.Value.String()
	}
	return json.Marshal(object)
}
