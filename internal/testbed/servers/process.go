package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fencepost/fencepost/internal/testbed/child"
)

// readyLine in the log tells when a server is ready, because an answer on its port
// could come from some other program that won the race for it.
func readyLine(c Config) string {
	if c.sentinel != "" {
		return "Sentinel ID is"
	}
	return "Ready to accept connections"
}

var versionLine = regexp.MustCompile(`(Redis|Valkey) version=([^,]+),`)

// process runs a redis-server, again and again, in one directory.
type process struct {
	binary, dir, ready string
	args, env          []string
	latest             atomic.Pointer[child.Process]
}

func newProcess(binary string, port int, c Config) (*process, error) {
	binary, err := filepath.Abs(binary)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "fencepost-redis-")
	if err != nil {
		return nil, err
	}
	p := &process{binary: binary, dir: dir, ready: readyLine(c), env: c.Env}
	if err := p.configure(port, c); err != nil {
		p.remove()
		return nil, err
	}
	return p, nil
}

// configure puts the defaults in a file, which the server may rewrite to
// remember its role, and leaves the command line to the caller.
func (p *process) configure(port int, c Config) error {
	lines := []string{"bind " + host, "port " + strconv.Itoa(port)}
	if c.TLS != nil {
		files, err := c.TLS.WriteFiles(p.dir)
		if err != nil {
			return err
		}
		lines = append(lines, "port 0", "tls-port "+strconv.Itoa(port),
			"tls-replication yes", "tls-cluster yes", "tls-auth-clients optional",
			"tls-ca-cert-file "+quote(files.CA), "tls-cert-file "+quote(files.Cert), "tls-key-file "+quote(files.Key))
	}
	if c.Password != "" {
		lines = append(lines, "requirepass "+quote(c.Password), "masterauth "+quote(c.Password))
	}
	p.args = []string{filepath.Join(p.dir, "redis.conf")}
	if c.sentinel != "" {
		lines = append(lines, c.sentinel)
		p.args = append(p.args, "--sentinel")
	} else {
		lines = append(lines, `save ""`, "appendonly no", "repl-diskless-sync-delay 0")
	}
	p.args = append(p.args, c.Args...)
	return os.WriteFile(p.args[0], []byte(strings.Join(lines, "\n")+"\n"), 0o600)
}

// quote makes any text one argument of a directive.
func quote(text string) string {
	var b strings.Builder
	for _, c := range []byte(text) {
		fmt.Fprintf(&b, `\x%02x`, c)
	}
	return `"` + b.String() + `"`
}

func (p *process) start() error {
	cmd := exec.Command(p.binary, p.args...)
	cmd.Dir, cmd.Env = p.dir, append(os.Environ(), p.env...)
	cmd.WaitDelay = time.Second // a fork that writes a snapshot can outlive it
	run, err := child.Start(cmd)
	if err != nil {
		return err
	}
	p.latest.Store(run)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if _, err = run.Stdout.Until(ctx, p.ready); err == nil {
		return nil
	}
	if run.Kill(); run.LineWith("Address already in use") != "" {
		return errPortTaken
	}
	return fmt.Errorf("%s did not get ready: %w\n%s", p.binary, err, run.Output())
}

func (p *process) kill() {
	if run := p.latest.Load(); run != nil {
		run.Kill()
	}
}

func (p *process) wipe() error {
	var errs []error
	for _, name := range []string{"dump.rdb", "appendonly.aof", "appendonlydir"} {
		errs = append(errs, os.RemoveAll(filepath.Join(p.dir, name)))
	}
	return errors.Join(errs...)
}

func (p *process) freeze(frozen bool) error {
	switch {
	case p.pid() == 0:
		return errNotRunning
	case frozen:
		return p.latest.Load().Freeze()
	}
	return p.latest.Load().Thaw()
}

func (p *process) pid() int {
	if run := p.latest.Load(); run != nil && !run.HasExited() {
		return run.Pid()
	}
	return 0
}

func (p *process) version() string {
	if m := versionLine.FindStringSubmatch(p.log()); m != nil {
		return strings.ToLower(m[1]) + " " + m[2]
	}
	return "redis"
}

func (p *process) log() string {
	if run := p.latest.Load(); run != nil {
		return run.Output()
	}
	return ""
}

func (p *process) remove() { _ = os.RemoveAll(p.dir) }
