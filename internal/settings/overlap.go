package settings

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// settleRedis decides between keys that say the same thing in different ways.
// The higher layer wins, and within one layer a contradiction is an error.
// below holds the values without the flags, and then without the environment.
func (vs values) settleRedis(keys []Key, below ...values) error {
	url, addrs := vs["redis.url"], vs["redis.addrs"]
	for _, name := range []string{"redis.master_name", "redis.cluster"} {
		if addrs.text != "" && url.Layer > max(addrs.Layer, vs[name].Layer) {
			vs.unset(name) // it described the addresses that the URL replaces
		}
	}

	// An address without a scheme says nothing of TLS, so the URL that it replaces still counts.
	implied, withScheme := []value(nil), url
	for _, lower := range below {
		if !strings.Contains(withScheme.text, "://") {
			withScheme = lower["redis.url"]
		}
	}
	if scheme, _, found := strings.Cut(withScheme.text, "://"); found && is(scheme, "rediss") {
		implied = append(implied, withScheme.as("redis.tls.enabled", "true"))
	}

	if err := vs.keepOne("redis.url", "redis.addrs"); err != nil {
		return err
	}
	if vs["redis.url"].text != "" {
		u, err := parseURL(url.text)
		if err != nil {
			return fmt.Errorf("%s: %w", url.Setting, err)
		}
		password, _ := u.User.Password()
		db := databaseInPath(u)
		if options, err := redis.ParseURL(u.String()); err == nil && u.Query().Has("db") {
			db = strconv.Itoa(options.DB)
		}
		implied = append(implied, url.as("redis.username", u.User.Username()), url.as("redis.password", password), url.as("redis.db", db))
	}
	for _, v := range implied {
		switch own := vs[v.Key]; {
		case v.text == "":
		case v.Layer > own.Layer:
			vs[v.Key] = v
		case v.Layer == own.Layer && !agree(keys, v, own):
			return fmt.Errorf("redis.url (%s) and %s disagree: keep one", v.Source, own.Setting)
		}
	}

	for _, name := range []string{"ca_file", "cert_file", "key_file", "server_name"} {
		if v := vs["redis.tls."+name]; v.Layer > vs["redis.tls.enabled"].Layer {
			vs["redis.tls.enabled"] = v.as("redis.tls.enabled", "true")
		}
	}
	return vs.keepOne("redis.password", "redis.password_file")
}

// as returns a value for another key, with v's layer and source.
func (v value) as(name, text string) value {
	v.Key, v.text = name, text
	return v
}

// agree reports whether two values of one key differ at most in their spelling.
func agree(keys []Key, a, b value) bool {
	k := keys[slices.IndexFunc(keys, func(k Key) bool { return k.name == a.Key })]
	first, _ := k.set(a.text)
	second, err := k.set(b.text)
	return a.text == b.text || !k.secret && err == nil && first == second
}

func (vs values) unset(name string) { vs[name] = value{Setting: Setting{Key: name}} }

func (vs values) keepOne(first, second string) error {
	switch a, b := vs[first], vs[second]; {
	case a.text == "" || b.text == "":
	case a.Layer > b.Layer:
		vs.unset(second)
	case a.Layer < b.Layer:
		vs.unset(first)
	default:
		return fmt.Errorf("%s and %s are both set: keep one", a.Setting, b.Setting)
	}
	return nil
}

// clash finds a key that makes no sense beside the others.
func (c connection) clash() (key, problem string) {
	switch {
	case c.masterName != "" && c.cluster:
		return "redis.master_name", "is for Sentinel, and cannot go with redis.cluster"
	case c.masterName != "" && c.url != "":
		return "redis.master_name", "needs the Sentinels in redis.addrs, not redis.url"
	case len(c.addrs) > 1 && c.masterName == "" && !c.cluster:
		return "redis.addrs", "several addresses need redis.master_name for Sentinel, or redis.cluster: true"
	case c.cluster && c.db != 0:
		return "redis.db", "a Cluster has only database 0"
	case strings.HasPrefix(c.url, "unix:") && (c.cluster || c.tls):
		return "redis.url", "a Unix socket cannot go with Cluster or TLS"
	case c.url != "" && c.cluster && !forCluster(c.url):
		return "redis.url", "has an option that go-redis takes only for one server, not with redis.cluster"
	case c.url != "" && !c.cluster && !forOneServer(c.url):
		return "redis.url", "has an option that is only for a Cluster, such as addr or max_redirects: set redis.cluster: true"
	case c.certFile != "" && c.keyFile == "":
		return "redis.tls.cert_file", "needs redis.tls.key_file too"
	case c.keyFile != "" && c.certFile == "":
		return "redis.tls.key_file", "needs redis.tls.cert_file too"
	}
	return "", ""
}
