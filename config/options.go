package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/internal/settings"
	"github.com/fencepost/fencepost/redislease"
)

// keys binds a key to each option of c. A key comes after those that its limits depend on.
func (c *Config) keys() []settings.Key {
	valid := func() error { return cmp.Or(c.lease.Validate(), c.store.Validate(), c.fleet.Validate()) }
	return []settings.Key{
		settings.Option("prefix", keys.DefaultPrefix, &c.lease.Prefix, settings.Word, valid),
		settings.Option("redis.allow_eviction", "false", &c.lease.AllowEviction, settings.Boolean, valid),

		settings.Option("lease.owner", "", &c.lease.Owner, settings.Word, valid),
		settings.Option("lease.ttl", "30s", &c.lease.TTL, settings.Period, valid),
		settings.Option("lease.renew_every", "", &c.lease.RenewEvery, settings.Period, valid),
		settings.Option("lease.warn_before", "", &c.lease.WarnBefore, settings.Period, valid),
		settings.Option("lease.takeover_delay", "", &c.lease.TakeoverDelay, takeoverDelay, valid),
		settings.Option("lease.wait_limit", "", &c.lease.WaitLimit, settings.Period, valid),
		settings.Option("lease.stall_limit", "", &c.lease.StallLimit, settings.Period, valid),
		settings.Option("lease.cohort", "0s", &c.lease.Cohort, settings.Duration, valid),
		settings.Option("lease.tokens", "clock", &c.lease.Tokens, settings.OneOf(map[string]redislease.TokenMode{"clock": redislease.TokensClock, "counter": redislease.TokensCounter}), valid),
		settings.Option("lease.replicas", "0", &c.lease.Replicas, replicas, valid),

		settings.Option("store.max_size", "8MiB", &c.store.MaxSize, settings.Size(1), valid),
		settings.Option("store.keep", "", &c.store.Keep, settings.Count(1), valid),
		settings.Option("store.keep_for", "0s", &c.store.KeepFor, keepFor, valid),
		settings.Option("store.fence_for", "720h", &c.store.FenceFor, fenceFor, valid),
		settings.Option("store.replicas", "", &c.store.Replicas, replicas, valid),

		settings.Option("fleet.concurrency", "10", &c.fleet.Concurrency, settings.Count(1), valid),
		settings.Option("fleet.max_attempts", "5", &c.fleet.MaxAttempts, settings.Count(1), valid),
		settings.Option("fleet.backoff", "", &c.fleet.Backoff, settings.Period, valid),
		settings.Option("fleet.max_backoff", "", &c.fleet.MaxBackoff, settings.Period, valid),
		settings.Option("fleet.takeover_rate", "20", &c.fleet.TakeoverRate, settings.Rate, valid),
		settings.Option("fleet.grace", "20s", &c.fleet.Grace, settings.Period, valid),
		settings.Option("fleet.poll_every", "1s", &c.fleet.PollEvery, settings.Period, valid),
		settings.Option("fleet.replicas", "", &c.fleet.Replicas, replicas, valid),
	}
}

func is(text, word string) bool { return strings.EqualFold(strings.TrimSpace(text), word) }

func replicas(text string) (int, string, error) {
	if is(text, "none") {
		return redislease.NoReplicas, "none", nil
	}
	n, shown, err := settings.Count(0)(text)
	if err != nil {
		err = fmt.Errorf("%w (or write none)", err)
	}
	return n, shown, err
}

func takeoverDelay(text string) (time.Duration, string, error) {
	switch d, shown, err := settings.Duration(text); {
	case is(text, "none"), err == nil && d == 0:
		return redislease.NoDelay, "none", nil
	case err != nil:
		return 0, "", fmt.Errorf("%w (or write none)", err)
	default:
		return d, shown, nil
	}
}

// keepFor refuses "6M", since months read as minutes would delete data.
func keepFor(text string) (time.Duration, string, error) {
	number, inMonths := strings.CutSuffix(strings.TrimSpace(text), "M")
	switch d, shown, err := settings.Duration(text); {
	case is(text, "forever"):
		return 0, "0s", nil
	case err != nil:
		return 0, "", fmt.Errorf("%w (or write forever)", err)
	case inMonths && strings.Trim(number, "0123456789. ") == "":
		return 0, "", fmt.Errorf("%.40q could be minutes or months: write m for minutes, or days as in 30d", text)
	default:
		return d, shown, nil
	}
}

func fenceFor(text string) (time.Duration, string, error) {
	if is(text, "forever") {
		return fencedstore.Forever, "forever", nil
	}
	d, shown, err := keepFor(text)
	if err == nil && d == 0 {
		err = errors.New("a fence must outlive its data: write a duration such as 720h, or forever")
	}
	return d, shown, err
}
