package settings

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, variablePrefix) {
			_ = os.Unsetenv(name)
		}
	}
	goleak.VerifyTestMain(m)
}

var prefixOnly = []Key{{name: "prefix", set: check(Word)}}

func TestTLSIsOffOnlyWhenAskedFor(t *testing.T) {
	const secure = "{url: 'rediss://a', password: p}"
	for _, c := range []struct {
		file, env, flag string
		want            bool
	}{
		{secure, "ADDRS=b:1", "", true},
		{secure, "URL=b:1", "", true},
		{secure, "URL=b:1", "c:1", true},
		{"{}", "URL=REDISS://b", "c:1", true},
		{secure, "ADDRS=b:1 TLS_ENABLED=false", "", false},
		{secure, "", "redis://c", false},
		{secure, "", "unix:///c", false},
		{"{url: 'redis://a'}", "ADDRS=b:1", "", false},
		{"{tls.enabled: false}", "TLS_CA_FILE=ca", "", true},
		{"{tls.enabled: false}", "TLS_SERVER_NAME=b", "", true},
		{"{tls.enabled: false}", "URL=rediss://b", "", true},
		{"{tls.enabled: false, tls.ca_file: ca}", "", "", false},
		{"{tls.ca_file: ca}", "TLS_ENABLED=false", "", false},
	} {
		t.Run(c.file+" "+c.env+" "+c.flag, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "f.yaml")
			if err := os.WriteFile(path, []byte("redis: "+c.file), 0o600); err != nil {
				t.Fatal(err)
			}
			for entry := range strings.FieldsSeq(c.env) {
				name, text, _ := strings.Cut(entry, "=")
				t.Setenv("FENCEPOST_REDIS_"+name, text)
			}
			s, err := Load(path, prefixOnly, Flag{Key: "redis.url", Name: "--redis", Value: c.flag})
			if err != nil {
				t.Fatal(err)
			}
			if got := s.redis.tls; got != c.want {
				t.Errorf("TLS is %v; want %v", got, c.want)
			}
		})
	}
}

func TestLogsCannotControlATerminal(t *testing.T) {
	for _, asJSON := range []bool{false, true} {
		var log strings.Builder
		(&Settings{LogJSON: asJSON}).NewLogger(&log).Info("lost", "name", "é\u009b\u202e")
		if want := `"é\u009b\u202e"`; !strings.Contains(log.String(), want) || !strings.HasSuffix(log.String(), "\n") {
			t.Errorf("logged %q; want a line with %s", &log, want)
		}
	}
}

func TestTheSQLURLIsKeptWholeAndShownMasked(t *testing.T) {
	for text, want := range map[string]string{
		"postgres://me:hunter2@db:5432/app":       "postgres://me:********@db:5432/app",
		"postgres://me@db/app?password=hunter2":   "postgres://me@db/app?********",
		"sqlite:///var/lib/app.db":                "sqlite:///var/lib/app.db",
		"postgres://me:1/hunter2@db/app":          mask,
		"postgres://me:1?hunter2@db/app":          mask,
		"postgres://me:hunter2":                   mask,
		"host=db password=hunter2":                mask,
		"me:hunter2@tcp(db:3306)/app":             mask,
		"postgres://db/app;password=hunter2":      mask,
		"mysql://me:hunter2@tcp(db:3306)/app?a=b": mask,
	} {
		s, err := Load("", prefixOnly, Flag{Key: "sql.url", Name: "--sql", Value: text})
		if err != nil {
			t.Fatal(err)
		}
		shown := s.All()[slices.IndexFunc(s.All(), func(s Setting) bool { return s.Key == "sql.url" })].Value
		if s.SQLURL() != text || shown != want {
			t.Errorf("%s is kept as %s and shown as %s; want it shown as %s", text, s.SQLURL(), shown, want)
		}
	}
}
