package sqlservers

import (
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	"go.uber.org/goleak"

	"github.com/fencepost/fencepost/internal/testbed/child"
)

var starters = map[string]func(...string) (*Server, error){"postgres": StartPostgres, "mariadb": StartMariaDB}

func TestMain(m *testing.M) {
	if kind := os.Getenv("SQLSERVERS_PARENT"); kind != "" {
		s, err := starters[kind]()
		if err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		fmt.Println(s.Addr(), s.dir)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	goleak.VerifyTestMain(m)
}

func open(t *testing.T, s *Server, dsn string) *sql.DB {
	t.Helper()
	db, err := sql.Open(s.Driver(), dsn)
	if err != nil {
		t.Fatal(err)
	}
	db.SetMaxIdleConns(0)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func TestServer(t *testing.T) {
	for kind, start := range starters {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s, err := start()
			Require(t, err)
			defer s.Stop()
			t.Run("refuses a wrong password", func(t *testing.T) {
				if open(t, s, strings.Replace(s.DSN(), s.password, "wrong", 1)).Ping() == nil {
					t.Error("connected")
				}
			})
			t.Run("keeps its data through a crash", func(t *testing.T) { testCrash(t, s) })
			t.Run("leaves nothing after Stop", func(t *testing.T) {
				s.Stop()
				if !gone(s.Addr(), s.dir) {
					t.Error("the port or the folder is still there")
				}
			})
			t.Run("dies with its parent", func(t *testing.T) { testOrphan(t, kind) })
		})
	}
}

func TestPgBouncerSharesOneServerConnection(t *testing.T) {
	t.Parallel()
	s := PgBouncer(t, Postgres(t), "default_pool_size=1")
	db := open(t, s, s.DSN()+"&default_query_exec_mode=exec")
	var first, second int
	for _, pid := range []*int{&first, &second} {
		if err := db.QueryRow("SELECT pg_backend_pid()").Scan(pid); err != nil {
			t.Fatal(err)
		}
	}
	if first != second {
		t.Errorf("two clients reached the backends %d and %d", first, second)
	}
}

func testCrash(t *testing.T, s *Server) {
	db := open(t, s, s.DSN())
	for _, q := range []string{"CREATE TABLE t (n INT)", "INSERT INTO t VALUES (7)"} {
		if _, err := db.Exec(q); err != nil {
			t.Fatal(err)
		}
	}
	s.Kill()
	if db.Ping() == nil {
		t.Fatal("the server answers after Kill")
	}
	if err := s.Restart(); err != nil {
		t.Fatal(err)
	}
	var n int
	if err := db.QueryRow("SELECT n FROM t").Scan(&n); err != nil || n != 7 {
		t.Fatalf("read %d, %v; want 7", n, err)
	}
}

func testOrphan(t *testing.T, kind string) {
	parent, err := child.Start(child.Self("SQLSERVERS_PARENT=" + kind))
	Require(t, err)
	line, _ := parent.Stdout.Line(t.Context())
	addr, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
	_, err = os.Stat(dir)
	parent.Kill()
	if err != nil {
		t.Fatalf("the parent said %q: %v", line, err)
	}
	for limit := time.Now().Add(time.Minute); !gone(addr, dir); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatal("the server or its folder outlived its parent")
		}
	}
}

func gone(addr, dir string) bool {
	if _, err := os.Stat(dir); err == nil {
		return false
	}
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		_ = conn.Close()
	}
	return err != nil
}

func TestNewestVersionedFolderIsFound(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Debian's layout")
	}
	root := t.TempDir()
	t.Setenv("PATH", root)
	if _, err := postgresFolder(root); !errors.Is(err, ErrNotInstalled) {
		t.Fatalf("with nothing installed: %v", err)
	}
	for _, file := range []string{"9.6/bin/postgres", "9.6/bin/initdb", "15/bin/postgres", "15/bin/initdb", "16/bin/psql"} {
		path := filepath.Join(root, file)
		Require(t, os.MkdirAll(filepath.Dir(path), 0o755))
		Require(t, os.WriteFile(path, nil, 0o755))
	}
	if got, err := postgresFolder(root); got != filepath.Join(root, "15", "bin") {
		t.Fatalf("found %q, %v; want version 15", got, err)
	}
}

type verdict struct {
	testing.TB
	got string
}

func (v *verdict) Skip(...any)  { v.got = "skip" }
func (v *verdict) Fatal(...any) { v.got = "fail" }

func TestMissingServerSkipsExceptInCI(t *testing.T) {
	for _, c := range []struct {
		ci   string
		err  error
		want string
	}{
		{"", nil, ""},
		{"", ErrNotInstalled, "skip"},
		{"true", ErrNotInstalled, "fail"},
		{"", errPortTaken, "fail"},
	} {
		t.Setenv("CI", c.ci)
		v := &verdict{TB: t}
		if Require(v, c.err); v.got != c.want {
			t.Errorf("CI=%q, %v: got %q, want %q", c.ci, c.err, v.got, c.want)
		}
	}
}
