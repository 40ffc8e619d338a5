package settings

import (
	"fmt"
	"strconv"
	"strings"
)

// settleRedis decides between keys that say the same thing in different ways.
// The higher layer wins, and within one layer a contradiction is an error.
func settleRedis(values map[string]value) error {
	if addrs := values["redis.addrs"]; addrs.text != "" && values["redis.url"].Layer > addrs.Layer {
		// These described the addresses that the URL replaces.
		for _, name := range []string{"redis.master_name", "redis.cluster"} {
			if values[name].Layer < values["redis.url"].Layer {
				unset(values, name)
			}
		}
	}
	if err := settleTLS(values); err != nil {
		return err
	}
	if err := keepOne(values, "redis.url", "redis.addrs"); err != nil {
		return err
	}
	if err := spreadURL(values); err != nil {
		return err
	}
	return keepOne(values, "redis.password", "redis.password_file")
}

// settleTLS turns TLS on for a rediss:// URL or a tls key, unless tls.enabled is
// set as high. An address without a scheme says nothing of TLS, so the URL that
// it replaces still counts.
func settleTLS(values map[string]value) error {
	const enabled = "redis.tls.enabled"
	turnOn := func(by value) {
		if by.text != "" && by.Layer > values[enabled].Layer {
			values[enabled] = value{Setting: Setting{Key: enabled, Layer: by.Layer, Source: by.Source}, text: "true"}
		}
	}
	url := values["redis.url"]
	for url.below != nil && !strings.Contains(url.text, "://") {
		url = *url.below
	}
	if scheme, _, found := strings.Cut(url.text, "://"); found && is(scheme, "rediss") {
		own := values[enabled]
		if on, _, _ := boolean(own.text); !on && own.Layer == url.Layer {
			return fmt.Errorf("%s and %s disagree: keep one", url.Setting, own.Setting)
		}
		turnOn(url)
	}
	for _, name := range []string{"ca_file", "cert_file", "key_file", "server_name"} {
		turnOn(values["redis.tls."+name])
	}
	return nil
}

func unset(values map[string]value, name string) { values[name] = value{Setting: Setting{Key: name}} }

func keepOne(values map[string]value, first, second string) error {
	switch a, b := values[first], values[second]; {
	case a.text == "" || b.text == "":
	case a.Layer > b.Layer:
		unset(values, second)
	case a.Layer < b.Layer:
		unset(values, first)
	default:
		return fmt.Errorf("%s and %s are both set: keep one", a.Setting, b.Setting)
	}
	return nil
}

// spreadURL gives the URL's user, password and database to their keys, at the URL's layer.
func spreadURL(values map[string]value) error {
	from := values["redis.url"]
	if from.text == "" {
		return nil
	}
	u, err := parseURL(from.text)
	if err != nil {
		return fmt.Errorf("%s: %w", from.Setting, err)
	}
	parts := map[string]string{"redis.username": u.options.Username, "redis.password": u.options.Password}
	if u.hasDB {
		parts["redis.db"] = strconv.Itoa(u.options.DB)
	}
	for _, k := range schema() {
		switch part, own := parts[k.name], values[k.name]; {
		case part == "":
		case own.Layer < from.Layer:
			values[k.name] = value{Setting: Setting{Key: k.name, Layer: from.Layer, Source: from.Source}, text: part}
		case own.Layer == from.Layer && !k.means(own.text, part):
			return fmt.Errorf("%s and %s disagree: keep one", from.Setting, own.Setting)
		}
	}
	return nil
}

// means reports whether text is a spelling of normal.
func (k key) means(text, normal string) bool {
	if k.secret {
		return text == normal
	}
	shown, err := k.set(new(Settings), text)
	return err == nil && shown == normal
}

// checkRedis refuses keys that make no sense together.
func (s *Settings) checkRedis(values map[string]value) error {
	clash := func(name, problem string) error {
		return fmt.Errorf("%s: %s", values["redis."+name].Setting, problem)
	}
	switch c := s.redis; {
	case c.masterName != "" && c.cluster:
		return clash("master_name", "is for Sentinel, and cannot go with redis.cluster")
	case c.masterName != "" && c.url != "":
		return clash("master_name", "needs the Sentinels in redis.addrs, not redis.url")
	case len(c.addrs) > 1 && c.masterName == "" && !c.cluster:
		return clash("addrs", "several addresses need redis.master_name for Sentinel, or redis.cluster: true")
	case c.cluster && c.db != 0:
		return clash("db", "a Cluster has only database 0")
	case c.onSocket() && (c.cluster || c.tls.enabled):
		return clash("url", "a Unix socket cannot go with Cluster or TLS")
	case c.tls.certFile != "" && c.tls.keyFile == "":
		return clash("tls.cert_file", "needs redis.tls.key_file too")
	case c.tls.keyFile != "" && c.tls.certFile == "":
		return clash("tls.key_file", "needs redis.tls.cert_file too")
	}
	return nil
}
