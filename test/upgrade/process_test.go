package upgrade_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/rpc"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/fencepost/fencepost/internal/testbed/child"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/test/upgrade/worker"
)

type none = worker.None

// A process is a worker on one version. Its test fails if it logs a warning,
// unless mayWarn is set.
type process struct {
	*child.Process
	t       *testing.T
	owner   string // "old" or "new"
	program string
	server  *servers.Server
	calls   *rpc.Client
	mayWarn bool
}

// sideBySide starts a Redis, and a process on each version.
func sideBySide(t *testing.T, c worker.Config) (released, current *process) {
	t.Helper()
	t.Parallel()
	servertest.NeedReal(t)
	program := releasedWorker(t)
	self, err := os.Executable()
	must(t, err)
	s := servertest.Real(t, "--user", deaf, "on", ">"+deaf, "~*", "+@all", "resetchannels")
	c.Addr = s.Addr()
	released, current = start(t, program, "old", c), start(t, self, "new", c)
	released.server, current.server = s, s
	return released, current
}

// deaf is the name and the password of a Redis user who may use no channel.
const deaf = "deaf"

// bothWays runs a scenario twice: a is the old version and b the new, then the reverse.
func bothWays(t *testing.T, c worker.Config, scenario func(t *testing.T, a, b *process)) {
	t.Helper()
	t.Run("old then new", func(t *testing.T) {
		released, current := sideBySide(t, c)
		scenario(t, released, current)
	})
	t.Run("new then old", func(t *testing.T) {
		released, current := sideBySide(t, c)
		scenario(t, current, released)
	})
}

func start(t *testing.T, program, owner string, c worker.Config) *process {
	t.Helper()
	c.Owner = owner
	config, err := json.Marshal(c)
	must(t, err)
	cmd := exec.Command(program)
	cmd.Env = append(os.Environ(), worker.ConfigVariable+"="+string(config))
	started, err := child.Start(cmd)
	must(t, err)
	p := &process{Process: started, t: t, owner: owner, program: program, calls: rpc.NewClient(struct {
		io.Reader
		io.WriteCloser
	}{&started.Stdout, started.Stdin})}
	t.Cleanup(func() {
		p.Kill()
		if warnings := p.Stderr.String(); warnings != "" && (!p.mayWarn || t.Failed() || strings.Contains(warnings, "DATA RACE")) {
			t.Errorf("the %s version logged:\n%s", owner, warnings)
		}
	})
	return p
}

// try calls a method of worker.Worker in p. Any goroutine may use it.
func try[Result, Argument any](p *process, method string, argument Argument) (result Result, err error) {
	reply := new(Result)
	select {
	case c := <-p.calls.Go("Worker."+method, argument, reply, nil).Done:
		result, err = *reply, worker.Received(c.Error)
	case <-time.After(2 * servertest.Patience):
		err = os.ErrDeadlineExceeded
	}
	if err != nil {
		err = fmt.Errorf("%s(%+v) on the %s version: %w", method, argument, p.owner, err)
	}
	return result, err
}

// call is try for a call that must succeed.
func call[Result, Argument any](p *process, method string, argument Argument) Result {
	p.t.Helper()
	result, err := try[Result](p, method, argument)
	must(p.t, err)
	return result
}

// refuse is try for a call that must fail with the given error.
func refuse[Result, Argument any](p *process, method string, argument Argument, want error) {
	p.t.Helper()
	_, err := try[Result](p, method, argument)
	wantErr(p.t, fmt.Sprintf("%s(%+v) on the %s version", method, argument, p.owner), err, want)
}

func (p *process) acquire(name string) worker.Grant {
	p.t.Helper()
	return call[worker.Grant](p, "Acquire", worker.Ask{Name: name})
}

func (p *process) release(g worker.Grant) {
	p.t.Helper()
	call[none](p, "Release", g)
}

func (p *process) inspect(name string) redislease.Status {
	p.t.Helper()
	return call[redislease.Status](p, "Inspect", name)
}
