package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fencepost/fencepost/config"
	"github.com/fencepost/fencepost/internal/settings"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
)

func TestAnotherClientsAddressGetsTheRightAdvice(t *testing.T) {
	for address, want := range map[string]string{
		"redis+sentinel://:hunter2@a:26379,b:26379/main":    "redis.master_name",
		"rediss+sentinel://a/main/0":                        "redis.master_name",
		"redis-sentinel://hunter2@a,b/0#main":               "redis.master_name",
		"redis://a:26379?master_name=main":                  "redis.master_name",
		"a:26379,serviceName=main,password=hunter2":         "redis.master_name",
		"a:6380,password=hunter2,ssl=True,abortConnect=off": "rediss://host:port, and set redis.password",
		"a:6380,password=p@hunter2":                         "rediss://host:port, and set redis.password",
		"a:6380, b:6380, password=hunter2":                  "rediss://host:port, and set redis.password",
		"redis+cluster://:hunter2@a:1":                      "redis.cluster: true",
		"redis://a?ssl=true&password=hunter2":               "rediss://user:password@host:port",
		"/run/redis.sock":                                   "unix:///run/redis.sock",
		"redis+unix:///run/redis.sock":                      "unix:///run/redis.sock",
	} {
		for _, key := range []string{"redis.url", "redis.addrs"} {
			_, err := config.Load(file(t, key+": '"+address+"'"))
			if wantError(t, err, key, want); err != nil && strings.Contains(err.Error(), "hunter2") {
				t.Errorf("the password is in %v", err)
			}
		}
	}
	_, err := config.Load(file(t, "redis.url: redis://:hunter2@a:1,b:2/0"))
	wantError(t, err, "list several in redis.addrs")
}

func TestAWildOptionIsRefusedByName(t *testing.T) {
	s := servertest.Mini(t)
	for _, option := range strings.Fields(`pool_size pipeline_pool_size min_idle_conns pipeline_min_idle_conns max_idle_conns
		max_active_conns max_concurrent_dials read_buffer_size write_buffer_size pipeline_read_buffer_size pipeline_write_buffer_size`) {
		url := fmt.Sprintf("redis.url: redis://%s?%s=", s.Addr(), option)
		for _, wild := range []string{"99999999999", "2000000000", "%39999999999", "1&" + option + "=2000000000", "-99999999999"} {
			for _, cluster := range []string{"", "\nredis.cluster: true"} {
				_, err := config.Load(file(t, url+wild+cluster))
				wantError(t, err, "redis.url", option)
			}
		}
		if c, err := config.Load(file(t, url+"-1")); err != nil {
			wantError(t, err, option)
		} else if err := newRedis(t, c).Ping(t.Context()).Err(); err != nil {
			t.Errorf("%s=-1: %v", option, err)
		}
	}
}

func TestAHugeValueGetsAShortRefusal(t *testing.T) {
	_, s, err := config.ForCommand("")
	if err != nil {
		t.Fatal(err)
	}
	for _, setting := range s.All() {
		if strings.HasSuffix(setting.Key, "password") || setting.Key == "sql.url" || setting.Key == "bench.scenario" {
			continue // any text will do, as far as Load knows
		}
		size := 8 << 10
		if setting.Key == "lease.ttl" {
			size = 1 << 20 // for one key only, since the race detector makes it slow
		}
		for _, filler := range []string{"9", "x"} {
			_, _, err := config.ForCommand("", settings.Flag{Key: setting.Key, Name: "--flag", Value: strings.Repeat(filler, size)})
			if err == nil || len(err.Error()) > 200 {
				t.Errorf("%s: got error %.300v", setting.Key, err)
			}
		}
	}
}
