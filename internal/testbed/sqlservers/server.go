// Package sqlservers starts private PostgreSQL, PgBouncer, MariaDB and MySQL
// servers for tests, and etcd for the comparison.
//
// Each server has a folder of its own, listens on a free loopback port, and
// if it speaks SQL admits one user with a random password. It ends, and its
// folder goes, when Stop is called or the process that started it dies. Commits
// are as durable as the server's defaults make them. The package imports no driver.
package sqlservers

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// ErrNotInstalled means that this machine cannot run the server.
var ErrNotInstalled = errors.New("not installed")

var errPortTaken = errors.New("port taken")

const (
	user       = "fencepost"
	startLimit = 2 * time.Minute
)

// An engine is what differs between the kinds of server.
type engine struct {
	name   string
	driver string
	ready  string         // logged once connections are accepted
	crash  syscall.Signal // ends the server and its children with no clean shutdown

	password string // random if empty
	asCaller bool   // even as root

	install   func(*Server) error
	configure func(*Server) error // once the port is chosen; may be nil
	command   func(*Server) []string
	dsn       func(password, addr string) string
}

// A Server is one running database server. It is safe for concurrent use.
type Server struct {
	engine   engine
	account  account
	dir      string
	password string
	port     int

	mu      sync.Mutex
	process *process // nil while down
}

func start(e engine) (*Server, error) {
	s := &Server{engine: e, password: cmp.Or(e.password, rand.Text())}
	if err := s.create(); err != nil {
		s.Stop()
		return nil, fmt.Errorf("sqlservers: start %s: %w", e.name, err)
	}
	return s, nil
}

func (s *Server) create() (err error) {
	if s.account, err = serverAccount(); err != nil {
		return err
	}
	if s.engine.asCaller {
		s.account = account{}
	}
	if s.dir, err = s.account.tempDir(); err != nil {
		return err
	}
	if err = s.engine.install(s); err != nil {
		return err
	}
	// Another process can take a free port before the server binds it.
	for range 5 {
		if s.port, err = freePort(); err != nil {
			return err
		}
		if err = s.launch(); !errors.Is(err, errPortTaken) {
			break
		}
	}
	return err
}

// Addr returns the server's host and port.
func (s *Server) Addr() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(s.port)) }

// Driver returns the database/sql driver name that DSN is written for: "pgx" or "mysql".
func (s *Server) Driver() string { return s.engine.driver }

// DSN returns the data source name of a database in which the user may do
// anything. It has a query string, so further settings can follow an "&".
func (s *Server) DSN() string { return s.DSNVia(s.Addr()) }

// DSNVia is DSN for a relay at addr that forwards to the server.
func (s *Server) DSNVia(addr string) string { return s.engine.dsn(s.password, addr) }

// Kill crashes the server and keeps its data.
func (s *Server) Kill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kill()
}

// Restart crashes the server if it is up, and starts it on the same data and port.
func (s *Server) Restart() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kill()
	if err := s.launch(); err != nil {
		return fmt.Errorf("sqlservers: restart %s: %w", s.engine.name, err)
	}
	return nil
}

// Stop ends the server and removes its data. It may be called twice.
func (s *Server) Stop() {
	s.Kill()
	_ = os.RemoveAll(s.dir) // a leftover temporary folder fails no test
}

func (s *Server) kill() {
	if s.process != nil {
		s.process.end()
		s.process = nil
	}
}

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }

func (s *Server) command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = s.dir
	// The caller's PGPORT, MYSQL_HOME or locale must not reach the server.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir, "TMPDIR=" + s.dir, "LC_ALL=C"}
	s.account.runAs(cmd)
	return cmd
}

// run runs a set-up program to its end.
func (s *Server) run(argv ...string) error {
	if out, err := s.command(argv...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", argv[0], err, out)
	}
	return nil
}

func (s *Server) writeFile(name, content string) error {
	if err := os.WriteFile(s.path(name), []byte(content), 0o600); err != nil {
		return err
	}
	return s.account.own(s.path(name))
}

// launch starts the server's process and waits until it accepts connections.
func (s *Server) launch() error {
	if s.engine.configure != nil {
		if err := s.engine.configure(s); err != nil {
			return err
		}
	}
	p, err := startProcess(s.command(s.engine.command(s)...), s.engine.crash, s.dir)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), startLimit)
	defer cancel()
	if _, err := p.Stderr.Until(ctx, s.engine.ready); err != nil {
		if p.end(); strings.Contains(strings.ToLower(p.Output()), "address already in use") {
			err = errPortTaken
		}
		return fmt.Errorf("the server did not get ready: %w\n%s", err, p.Output())
	}
	s.process = p
	return nil
}

func freePort() (int, error) {
	l, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	return l.Addr().(*net.TCPAddr).Port, l.Close()
}

// lookDaemon finds a program that may be in /usr/sbin, which is not on an ordinary user's PATH.
func lookDaemon(name string) (string, error) {
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	return exec.LookPath("/usr/sbin/" + name)
}
