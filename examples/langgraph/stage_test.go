//go:build unix

package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // the "pgx" driver

	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/sqlservers"
)

// These tests install LangGraph from npm and keep two cores busy, so they run
// only when asked, in a step of their own.
const asked = "FENCEPOST_TEST_LANGGRAPH"

var (
	// interrupted ends at a signal, so that scenes wake and end what they have started.
	interrupted context.Context
	shared      stage
	// python has LangGraph, psycopg with its pools, Starlette, uvicorn and pytest.
	python   = cmp.Or(os.Getenv("FENCEPOST_TEST_PYTHON"), "python3")
	prepared = sync.OnceValue(func() error { return shared.prepare("fsync=off") })
)

func TestMain(m *testing.M) {
	var stop context.CancelFunc
	interrupted, stop = signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	defer shared.close()
	m.Run()
}

func onStage(t *testing.T) *stage {
	t.Helper()
	if os.Getenv(asked) == "" {
		t.Skipf("set %s=1 to run LangGraph", asked)
	}
	t.Parallel()
	if err := prepared(); err != nil {
		t.Fatal(err)
	}
	return &shared
}

func TestSaysWhatToInstall(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	var s stage
	defer s.close()
	if err := s.prepare(); err == nil || !strings.Contains(err.Error(), "install Node.js") {
		t.Errorf("got %v", err)
	}
}

// A stage is what every scene shares: leasectl, the app, and a PostgreSQL server.
type stage struct {
	bin      string // a temporary folder, with leasectl in it
	postgres *sqlservers.Server
	admin    *sql.DB
	scenes   atomic.Int64
}

// template is a database with LangGraph's tables, of which each scene gets a copy.
const template = "app"

func (s *stage) prepare(postgresSettings ...string) (err error) {
	ctx := interrupted
	_, noRedis := servers.Binary()
	s.postgres, err = sqlservers.StartPostgres(postgresSettings...)
	if err = errors.Join(need("node", "Node.js 20 or later"), need("npm", "npm"), noRedis, err); err != nil {
		return err
	}
	if _, err := os.Stat("node_modules/.package-lock.json"); err != nil {
		fmt.Println("Installing LangGraph with npm ci.")
		if _, err := output(exec.CommandContext(ctx, "npm", "ci", "--ignore-scripts")); err != nil {
			return err
		}
	}
	if s.bin, err = os.MkdirTemp("", "fencepost-langgraph-"); err != nil {
		return err
	}
	if _, err := output(exec.CommandContext(ctx, "go", "build", "-o", s.bin, "../../cmd/leasectl")); err != nil {
		return err
	}

	if s.admin, err = sql.Open("pgx", s.postgres.DSN()); err != nil {
		return err
	}
	for _, create := range []string{"CREATE ROLE app LOGIN PASSWORD 'app'", "CREATE DATABASE " + template + " OWNER app"} {
		if _, err := s.admin.ExecContext(ctx, create); err != nil {
			return err
		}
	}
	setup := exec.CommandContext(ctx, "node", "setup.js")
	setup.Env = s.environment(s.databaseURL(template))
	_, err = output(setup)
	return err
}

func (s *stage) close() {
	if s.admin != nil {
		_ = s.admin.Close()
	}
	if s.postgres != nil {
		s.postgres.Stop()
	}
	_ = os.RemoveAll(s.bin)
}

// databaseURL is for an ordinary role, which owns the database.
func (s *stage) databaseURL(name string) string {
	return "postgres://app:app@" + s.postgres.Addr() + "/" + name + "?sslmode=disable"
}

// environment leaves out the user's own settings, which could name other servers.
func (s *stage) environment(databaseURL string) []string {
	return []string{"PATH=" + s.bin + ":" + os.Getenv("PATH"), "HOME=" + s.bin, "TMPDIR=" + s.bin, "DATABASE_URL=" + databaseURL, pythonPath()}
}

func need(program, what string) error {
	if _, err := exec.LookPath(program); err != nil {
		return fmt.Errorf("%s is not on PATH: install %s", program, what)
	}
	return nil
}

// output runs cmd to its end.
func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(stdout)), err
}
