// Package settings reads fencepost's configuration from flags, the environment
// and a YAML file, and remembers where each value came from.
//
// It owns the keys for Redis, the database, logs and bench. Package config adds
// those of the library's options, which this package knows nothing of.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/fencepost/fencepost/internal/safetext"
)

// Settings is a checked configuration. The zero value is the defaults.
type Settings struct {
	LogJSON  bool
	Warnings []string

	redis    connection
	sqlURL   secret
	logLevel slog.Level
	all      []Setting
}

// Load reads the file at path, or else at $FENCEPOST_CONFIG, or else none, and
// lays the environment and then flags over it. Its error lists every bad value.
// The first of the options is the prefix.
func Load(path string, options []Key, flags ...Flag) (*Settings, error) {
	s := new(Settings)
	keys := s.schema(options)
	file, err := readFile(cmp.Or(path, os.Getenv(configVariable)), keys)
	if err != nil {
		return nil, err
	}
	given := layer(keys, file, flags)
	if err := given.settleRedis(keys, layer(keys, file, nil), file); err != nil {
		return nil, err
	}

	var faults []error
	for _, k := range keys {
		v := given[k.name]
		if v.text != "" {
			if v.Value, err = k.set(v.text); err != nil {
				faults = append(faults, fmt.Errorf("%s: %w", v.Setting, err))
			}
		}
		s.all = append(s.all, v.Setting)
	}
	if len(faults) > 0 {
		return nil, errors.Join(faults...)
	}
	if key, problem := s.redis.clash(); problem != "" {
		return nil, fmt.Errorf("%s: %s", given[key].Setting, problem)
	}
	s.Warnings = warnings(keys, given)
	return s, nil
}

// All lists every key, set or not, in the order of the manual.
func (s *Settings) All() []Setting { return s.all }

// Bench lists the keys of the bench section that are set, by their flags' names.
func (s *Settings) Bench() []Setting {
	var set []Setting
	for _, setting := range s.all {
		if flag, ok := strings.CutPrefix(setting.Key, "bench."); ok && setting.Layer != FromDefault {
			setting.Key = flag
			set = append(set, setting)
		}
	}
	return set
}

// RedisSource says where the Redis address was set, as in [Setting.Source].
func (s *Settings) RedisSource() string {
	i := slices.IndexFunc(s.all, func(s Setting) bool { return (s.Key == "redis.url" || s.Key == "redis.addrs") && s.Value != "" })
	if i < 0 {
		return ""
	}
	return s.all[i].Source
}

// SQLURL returns sql.url as it was given, password included, or "". Whoever
// opens the database checks its form, and must not quote it in an error.
func (s *Settings) SQLURL() string { return s.sqlURL.reveal() }

// NewLogger returns a logger that writes to w at the configured level and format.
func (s *Settings) NewLogger(w io.Writer) *slog.Logger {
	opts := &slog.HandlerOptions{Level: s.logLevel}
	if s.LogJSON {
		return slog.New(slog.NewJSONHandler(safeJSON{w}, opts))
	}
	return slog.New(slog.NewTextHandler(w, opts))
}

// safeJSON escapes what slog's JSON handler leaves raw. Each write is a whole record.
type safeJSON struct{ w io.Writer }

func (s safeJSON) Write(record []byte) (int, error) {
	if _, err := s.w.Write(safetext.JSON(record)); err != nil {
		return 0, err
	}
	return len(record), nil
}
