package settings

import (
	"cmp"
	"slices"
	"strings"
)

// A Key is one thing that can be set.
type Key struct {
	name     string
	fallback string // the default, unless it depends on another key
	set      setter
	secret   bool // may hold a password, so its text is never quoted
	list     bool // may be a YAML sequence
	path     bool // a file's name, relative to the configuration file
}

func (k Key) variable() string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(k.name, ".", "_"))
}

// A setter parses a key's text, which is never empty, and stores the value. It
// returns the value as it is shown to people.
type setter func(text string) (shown string, err error)

func into[T any](field *T, parse Parser[T]) setter {
	return func(text string) (shown string, err error) {
		*field, shown, err = parse(text)
		return shown, err
	}
}

func check[T any](parse Parser[T]) setter { return into(new(T), parse) }

// Option returns a key that sets field. Validate is called after each, so that a
// library's own limits are blamed on the right key, and a refused value is undone.
func Option[T any](name, fallback string, field *T, parse Parser[T], validate func() error) Key {
	return Key{name: name, fallback: fallback, set: func(text string) (shown string, err error) {
		before := *field
		*field, shown, err = parse(text)
		if err = cmp.Or(err, validate()); err != nil {
			*field = before
		}
		return shown, err
	}}
}

// schema lists every key in the order of the manual, with this package's own bound to s.
func (s *Settings) schema(options []Key) []Key {
	r := &s.redis
	return slices.Concat(options[:1], []Key{
		{name: "redis.url", secret: true, set: into(&r.url, redisURL)},
		{name: "redis.addrs", list: true, set: into(&r.addrs, addresses)},
		{name: "redis.master_name", set: into(&r.masterName, Word)},
		{name: "redis.cluster", fallback: "false", set: into(&r.cluster, Boolean)},
		{name: "redis.db", fallback: "0", set: into(&r.db, Count(0))},
		{name: "redis.username", set: into(&r.username, userName)},
		{name: "redis.password", secret: true, set: into(&r.password, password)},
		{name: "redis.password_file", path: true, set: into(&r.passwordFile, Word)},
		{name: "redis.sentinel_username", set: into(&r.sentinelUsername, userName)},
		{name: "redis.sentinel_password", secret: true, set: into(&r.sentinelPassword, password)},
		{name: "redis.tls.enabled", fallback: "false", set: into(&r.tls, Boolean)},
		{name: "redis.tls.ca_file", path: true, set: into(&r.caFile, Word)},
		{name: "redis.tls.cert_file", path: true, set: into(&r.certFile, Word)},
		{name: "redis.tls.key_file", path: true, set: into(&r.keyFile, Word)},
		{name: "redis.tls.server_name", set: into(&r.serverName, Word)},

		{name: "sql.url", secret: true, set: into(&s.sqlURL, sqlURL)},
	}, options[1:], []Key{
		{name: "log.level", fallback: "info", set: into(&s.logLevel, logLevel)},
		{name: "log.format", fallback: "text", set: into(&s.LogJSON, OneOf(map[string]bool{"text": false, "json": true}))},

		// cmd/bench owns these defaults, and takes the values as its flags' text.
		{name: "bench.scenario", list: true, set: check(lowerCaseList)},
		{name: "bench.workers", set: check(Count(1))},
		{name: "bench.clients", set: check(Count(1))},
		{name: "bench.names", set: check(Count(1))},
		{name: "bench.permits", set: check(Count(1))},
		{name: "bench.hold", set: check(Duration)},
		{name: "bench.cohort", set: check(Duration)},
		{name: "bench.duration", set: check(Period)},
		{name: "bench.payload", set: check(Size(0))},
		{name: "bench.latency", set: check(Duration)},
		{name: "bench.unfenced", set: check(Boolean)},
		{name: "bench.server", set: check(OneOf(map[string]struct{}{"auto": {}, "miniredis": {}, "redis-server": {}}))},
		{name: "bench.html", set: check(Word)},
		{name: "bench.json", set: check(Boolean)},
	})
}
