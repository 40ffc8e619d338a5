package config_test

import (
	"bytes"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/fencepost/fencepost/config"
	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/settings"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

func setEnv(t *testing.T, values map[string]string) {
	t.Helper()
	for key, value := range values {
		t.Setenv("FENCEPOST_"+strings.ToUpper(strings.ReplaceAll(key, ".", "_")), value)
	}
}

func TestEveryKeyTakesEffectFromTheEnvironmentAlone(t *testing.T) {
	common := map[string]string{
		"prefix": "app", "redis.allow_eviction": "true", "redis.username": "worker", "redis.sentinel_username": "watcher", "redis.sentinel_password": "********",
		"redis.tls.enabled": "true", "redis.tls.ca_file": "ca", "redis.tls.cert_file": "cert", "redis.tls.key_file": "key", "redis.tls.server_name": "name",
		"sql.url": "postgres://db/app", "lease.owner": "me", "lease.ttl": "9s", "lease.renew_every": "2s", "lease.warn_before": "4s", "lease.takeover_delay": "5s",
		"lease.wait_limit": "6s", "lease.stall_limit": "7s", "lease.cohort": "20ms", "lease.tokens": "counter", "lease.replicas": "1",
		"store.max_size": "2KiB", "store.keep": "3", "store.keep_for": "1h", "store.fence_for": "2h", "store.replicas": "2",
		"fleet.concurrency": "4", "fleet.max_attempts": "3", "fleet.backoff": "10m", "fleet.max_backoff": "1h",
		"fleet.takeover_rate": "0.5", "fleet.grace": "7s", "fleet.poll_every": "2s", "fleet.replicas": "none",
		"log.level": "debug", "log.format": "json",
		"bench.scenario": "solo,zombie", "bench.workers": "7", "bench.clients": "6", "bench.names": "5", "bench.permits": "4", "bench.hold": "0s", "bench.cohort": "5ms", "bench.duration": "4s",
		"bench.payload": "3B", "bench.latency": "2ms", "bench.unfenced": "true", "bench.server": "miniredis", "bench.html": "a.html", "bench.json": "true",
	}
	setEnv(t, common)
	tried := map[string]bool{}
	for name, own := range map[string]map[string]string{
		"url":      {"redis.url": "redis://a:1", "redis.db": "4", "redis.password": "********"},
		"sentinel": {"redis.addrs": "a:1,b:2", "redis.master_name": "m", "redis.password_file": "file"},
		"cluster":  {"redis.addrs": "a:1,b:2", "redis.cluster": "true"},
	} {
		t.Run(name, func(t *testing.T) {
			setEnv(t, own)
			for _, path := range []string{"", file(t, "")} {
				c, err := config.Load(path)
				if err != nil {
					t.Fatal(err)
				}
				for _, set := range []map[string]string{common, own} {
					for key, want := range set {
						if tried[key] = true; inForce(c)[key] != want {
							t.Errorf("%s is %q; want %q", key, inForce(c)[key], want)
						}
					}
				}
				checkOptionsFromEnvironment(t, c)
			}
		})
	}
	_, s, err := config.ForCommand("")
	if err != nil {
		t.Fatal(err)
	}
	for _, setting := range s.All() {
		if !tried[setting.Key] {
			t.Errorf("%s is not tested", setting.Key)
		}
	}
	if bench := s.Bench(); len(bench) != 14 || bench[1] != (settings.Setting{Key: "workers", Value: "7", Layer: settings.FromEnv, Source: "FENCEPOST_BENCH_WORKERS"}) {
		t.Errorf("bench section: %#v", bench)
	}
}

func checkOptionsFromEnvironment(t *testing.T, c config.Config) {
	t.Helper()
	lease := redislease.Options{
		Prefix: "app", Owner: "me", TTL: 9 * time.Second, RenewEvery: 2 * time.Second, WarnBefore: 4 * time.Second,
		TakeoverDelay: 5 * time.Second, WaitLimit: 6 * time.Second, StallLimit: 7 * time.Second,
		Cohort: 20 * time.Millisecond, Tokens: redislease.TokensCounter, Replicas: 1, AllowEviction: true,
	}
	store := fencedstore.Options{Prefix: "app", MaxSize: 2048, Keep: 3, KeepFor: time.Hour, FenceFor: 2 * time.Hour, Replicas: 2, AllowEviction: true}
	if !reflect.DeepEqual(c.LeaseOptions(), lease) || !reflect.DeepEqual(c.StoreOptions(), store) {
		t.Errorf("got %+v and %+v", c.LeaseOptions(), c.StoreOptions())
	}
	workers := fleet.Options{AllowEviction: true, Replicas: redislease.NoReplicas,
		Prefix: "app", Concurrency: 4, MaxAttempts: 3, Backoff: 10 * time.Minute, MaxBackoff: time.Hour,
		TakeoverRate: 0.5, Grace: 7 * time.Second, PollEvery: 2 * time.Second,
	}
	if !reflect.DeepEqual(c.FleetOptions(), workers) {
		t.Errorf("got %+v", c.FleetOptions())
	}
	if got := c.SQLURL(); got != "postgres://db/app" {
		t.Errorf("got %q", got)
	}
	var log bytes.Buffer
	c.NewLogger(&log).Debug("hello")
	if !strings.Contains(log.String(), `"msg":"hello"`) {
		t.Errorf("the logger wrote %q", &log)
	}
}

func TestSecondsAreNeverReadAsNanoseconds(t *testing.T) {
	for text, valid := range map[string]bool{"30": false, `"30"`: false, "1.5": false, "30 s": true, "30S": true, "30s": true} {
		check := func(c config.Config, err error) {
			t.Helper()
			if !valid {
				wantError(t, err, "lease.ttl", "30s")
			} else if err != nil || c.LeaseOptions().TTL != 30*time.Second {
				t.Errorf("%s: got %v, %v", text, c.LeaseOptions().TTL, err)
			}
		}
		t.Setenv("FENCEPOST_LEASE_TTL", "")
		check(config.Load(file(t, "lease:\n  ttl: "+text)))
		t.Setenv("FENCEPOST_LEASE_TTL", text)
		check(config.Load(file(t, "lease:\n  ttl: 5s")))
	}
}

func TestWordsForNoneAndForever(t *testing.T) {
	for _, none := range []string{"none", "None", "0s", "0"} {
		if got := load(t, "lease.takeover_delay: "+none).LeaseOptions().TakeoverDelay; got != redislease.NoDelay {
			t.Errorf("takeover_delay: %s gave %v", none, got)
		}
	}
	if got := load(t, "store: {keep_for: forever, fence_for: forever}").StoreOptions(); got.KeepFor != 0 || got.FenceFor != fencedstore.Forever {
		t.Errorf("got %+v", got)
	}
}

func TestAHigherLayerWinsEvenUnderAnotherKey(t *testing.T) {
	type keys = map[string]string
	for name, c := range map[string]struct {
		file      string
		env, want keys
	}{
		"same key":           {"prefix: a\nlog.level: warn", keys{"prefix": "b"}, keys{"prefix": "b", "log.level": "warn"}},
		"empty variable":     {"prefix: a", keys{"prefix": ""}, keys{"prefix": "a"}},
		"url over Sentinel":  {"redis: {addrs: ['a:1', 'b:1'], master_name: m}", keys{"redis.url": "c:1"}, keys{"redis.url": "redis://c:1", "redis.addrs": "", "redis.master_name": ""}},
		"url over Cluster":   {"redis: {addrs: ['a:1'], cluster: true}", keys{"redis.url": "c:1"}, keys{"redis.addrs": "", "redis.cluster": ""}},
		"url into Cluster":   {"redis: {cluster: true}", keys{"redis.url": "c:1"}, keys{"redis.cluster": "true"}},
		"addrs over url":     {"redis.url: redis://u:p@a/3", keys{"redis.addrs": "b:1, c:2 ", "redis.cluster": "yes"}, keys{"redis.url": "", "redis.addrs": "b:1,c:2", "redis.db": "0", "redis.password": ""}},
		"db over url":        {"redis.url: redis://a/3", keys{"redis.db": "0"}, keys{"redis.db": "0"}},
		"url over db":        {"redis.db: 5", keys{"redis.url": "redis://a/0"}, keys{"redis.db": "0"}},
		"url without db":     {"redis.db: 5", keys{"redis.url": "redis://a"}, keys{"redis.db": "5"}},
		"url over file":      {"redis.password_file: f", keys{"redis.url": "redis://:p@a"}, keys{"redis.password_file": "", "redis.password": "********"}},
		"file over password": {"redis.password: p", keys{"redis.password_file": "f"}, keys{"redis.password_file": "f", "redis.password": ""}},
		"TLS stays on":       {"redis.tls.server_name: a", keys{"redis.url": "redis://b"}, keys{"redis.tls.enabled": "true"}},
		"TLS turned off":     {"redis.url: rediss://a", keys{"redis.tls.enabled": "false"}, keys{"redis.tls.enabled": "false"}},
	} {
		t.Run(name, func(t *testing.T) {
			setEnv(t, c.env)
			got := inForce(load(t, c.file))
			for key, want := range c.want {
				if got[key] != want {
					t.Errorf("%s is %q; want %q", key, got[key], want)
				}
			}
		})
	}
}

func TestAnUnknownVariableOnlyWarns(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	setEnv(t, map[string]string{"redis.pasword": "hunter2", "redis.port": "tcp://10.0.0.1:6379", "test.anything": "1"})
	load(t, "lease.owner: ${HOSTNAME}")
	got := log.String()
	for _, want := range []string{"FENCEPOST_REDIS_PASWORD is not a setting and is ignored; did you mean FENCEPOST_REDIS_PASSWORD?", "FENCEPOST_REDIS_PORT", "not expanded"} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in %s", want, got)
		}
	}
	if strings.Count(got, "level=WARN") != 3 || strings.Contains(got, "hunter2") {
		t.Errorf("logged %s", got)
	}
}
