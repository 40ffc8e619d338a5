package config_test

import (
	"maps"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/fencepost/fencepost/config"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

func TestTheExampleFileShowsTheDefaults(t *testing.T) {
	got, want := inForce(load(t, read(t, "../fencepost.example.yaml"))), inForce(load(t, ""))
	want["redis.url"] = "redis://cache.internal:6379/0"
	if !maps.Equal(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
}

func TestTheExampleFileAndTheManualHaveEveryKey(t *testing.T) {
	example, manual := read(t, "../fencepost.example.yaml"), read(t, "../docs/configuration.md")
	_, s, err := config.ForCommand("")
	if err != nil {
		t.Fatal(err)
	}
	for _, setting := range s.All() {
		last := setting.Key[strings.LastIndex(setting.Key, ".")+1:]
		if !regexp.MustCompile(`(?m)^[ #]*` + last + `: `).MatchString(example) {
			t.Errorf("the example file lacks %s", setting.Key)
		}
		if !strings.Contains(manual, "`"+setting.Key+"`") {
			t.Errorf("the manual lacks %s", setting.Key)
		}
	}
}

func TestTheExampleFilesCommentedKeysWork(t *testing.T) {
	all := regexp.MustCompile(`(?m)^  # ( *[a-z_]+:( .*)?)$`).ReplaceAllString(read(t, "../fencepost.example.yaml"), "  $1")
	for key, others := range map[string]string{
		"redis.url":         `addrs:|master_name:|cluster:|password_file:`,
		"redis.master_name": `url:|addrs: \[node|cluster:|password:`,
		"redis.cluster":     `url:|addrs: \[sentinel|master_name:|password:`,
	} {
		got := inForce(load(t, regexp.MustCompile(`(?m)^  (`+others+`).*$`).ReplaceAllString(all, "")))
		if got[key] == "" || got[key] == "false" || got["bench.scenario"] != "contend,zombie" || got["redis.tls.enabled"] != "true" {
			t.Errorf("with %s: %v", key, got)
		}
	}
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "prefix: größe\nlease:\n  ttl: 9s\n  renew_every: 2s\n"
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	want := load(t, clean).LeaseOptions()
	if want.Prefix != "größe" || want.TTL.Seconds() != 9 || want.RenewEvery.Seconds() != 2 {
		t.Fatalf("the clean file gave %+v", want)
	}
	for name, text := range map[string]string{
		"BOM":            "\ufeff" + clean,
		"CRLF":           strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":             strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16LE":       utf16(unicode.LittleEndian),
		"UTF-16BE":       utf16(unicode.BigEndian),
		"letter case":    "Prefix: größe\nLEASE:\n  TTL: 9s\n  renewEvery: 2s\n",
		"dotted keys":    "prefix: größe\nlease.ttl: 9s\nlease.renew-every: 2s",
		"JSON":           `{"prefix": "größe", "lease": {"ttl": "9s", "renew_every": "2s"}}`,
		"document marks": "---\n" + clean + "---\n",
		"an alias":       "bench: {hold: &short 2s}\nprefix: größe\nlease: {ttl: 9s, renew_every: *short}",
		"empty sections": clean + "store:\nlog: {}\nredis: {url: ~}",
		"exactly 1 MiB":  clean + "#" + strings.Repeat("x", 1<<20-len(clean)-1),
	} {
		if got := load(t, text).LeaseOptions(); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestABadFileIsRefusedWithItsCause(t *testing.T) {
	for yaml, want := range map[string]string{
		"lease:\n  tll: 9s":                           `f.yaml:2: unknown key "lease.tll"; did you mean lease.ttl?`,
		"leases: {ttl: 9s}":                           "did you mean lease?",
		"lease:\nttl: 9s":                             "did you mean lease.ttl? Check the indentation",
		"lease: {colour: red}":                        "leasectl config lists the keys",
		"lease:\n  ttl: 9s\n  TTL: 8s":                "f.yaml:3: lease.ttl is already set on line 2",
		"lease: {ttl: 9s}\nlease.ttl: 8s":             "lease.ttl is already set",
		"log: {}\nlog: {}":                            "log is already set",
		"lease: 30s":                                  "for the keys lease.*",
		"redis: {tls: true}":                          "for the keys redis.tls.*",
		"- prefix: a":                                 `f.yaml:1: expected "key: value" lines`,
		"prefix:":                                     "prefix has no value",
		"prefix:\u00a0a\nlog: {}":                     "no-break space",
		"```yaml\nprefix: a\n```":                     "f.yaml: yaml:",
		"prefix: [a]":                                 "prefix takes one value",
		"prefix: a\n---\nprefix: b":                   "second YAML document",
		"lease:\n\tttl: 9s":                           "line 2",
		"prefix: a\nlease: {owner: \xe9}":             "save it as UTF-8",
		"\ufeffprefix: \xe9":                          "save it as UTF-8",
		"a\x00:\x00":                                  "save it as UTF-8",
		"lease: &a {owner: *a}":                       "takes one value",
		"prefix: 'a '":                                "white space",
		"prefix: a\u200bb":                            "invisible",
		"prefix: “a”":                                 "quotation marks",
		"lease: {ttl: 0s}":                            "lease.ttl",
		"lease: {ttl: 1ms}":                           "lease.ttl",
		"lease: {ttl: 25h}":                           "lease.ttl",
		"lease: {renew_every: 30s}":                   "lease.renew_every",
		"lease: {takeover_delay: -1s}":                "negative",
		"lease: {tokens: random}":                     "clock, counter",
		"lease: {replicas: 1.5}":                      "whole number",
		"fleet: {takeover_rate: 0}":                   "not a number above 0",
		"fleet: {takeover_rate: NaN}":                 "fleet.takeover_rate",
		"fleet: {backoff: 1m, max_backoff: 1s}":       "fleet.max_backoff",
		"store: {keep: 0}":                            "from 1 to",
		"store: {max_size: 0}":                        "too small",
		"store: {max_size: 1GiB}":                     "store.max_size",
		"store: {keep_for: 6M}":                       "minutes or months",
		"store: {fence_for: 0s}":                      "or forever",
		"log: {level: loud}":                          "debug, error, info, warn",
		"bench: {hold: 5}":                            "needs a unit",
		"redis: {url: 'redis://:6379'}":               "needs a host",
		"redis: {url: 'http://a'}":                    "must begin with redis://",
		"redis: {url: 'a:1,b:2'}":                     "redis.addrs",
		"redis: {url: 'a:99999'}":                     "port",
		"redis: {url: 'redis://a/x'}":                 "database",
		"redis: {url: 'redis://a/1', db: 2}":          "disagree",
		"redis: {url: 'a:1', addrs: ['b:1']}":         "both set",
		"redis: {url: 'a:1', master_name: m}":         "Sentinels in redis.addrs",
		"redis: {url: 'a:1/2', cluster: true}":        "only database 0",
		"redis: {addrs: ['a:1', 'b:1']}":              "several addresses need",
		"redis: {addrs: [a]}":                         "address 1 is not host:port",
		"redis: {master_name: m, cluster: true}":      "cannot go with",
		"redis: {password: a, password_file: b}":      "both set",
		"redis: {tls: {cert_file: a}}":                "needs redis.tls.key_file",
		"#" + strings.Repeat("x", 1<<20):              "larger than 1 MiB",
		"prefix: " + strings.Repeat("x", 1000):        "prefix",
		"redis: {url: 'rediss://a', tls.enabled: no}": "disagree",
	} {
		_, err := config.Load(file(t, yaml))
		wantError(t, err, want)
	}
}

func TestEveryBadValueIsReportedAtOnce(t *testing.T) {
	_, err := config.Load(file(t, "lease: {ttl: 1ms}\nlog: {format: xml}"))
	wantError(t, err, "lease.ttl (", "log.format (")
	if lines := strings.Count(err.Error(), "\n") + 1; lines != 2 {
		t.Errorf("%d faults; want 2: %v", lines, err)
	}
}

func TestAMissingFileIsAnError(t *testing.T) {
	t.Setenv("FENCEPOST_CONFIG", "no-such.yaml")
	_, err := config.Load("")
	wantError(t, err, "no-such.yaml")
}
