package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fencepost/fencepost/cmd/leasectl/internal/guard"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

// escapees outlive SIGTERM: an orphan with a session of its own and no environment,
// and a step in the process group of its timeout.
const escapees = `
	(env -i "$(command -v setsid)" /bin/sh -c 'trap "" TERM; echo ready; read x <&4' &)
	timeout 600 sh -c 'trap "" TERM; echo ready; read x <&4'; echo next`

func (p *process) guards() []int { return guard.Children(p.Pid()) }

func TestEveryDescendantHasStoppedBeforeASuccessor(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*process, *redislease.Client) error{
		"SIGTERM": func(p *process, _ *redislease.Client) error { return p.Signal(syscall.SIGTERM) },
		"SIGKILL": func(p *process, _ *redislease.Client) error { return p.Signal(syscall.SIGKILL) },
		"SIGSTOP": func(p *process, _ *redislease.Client) error { return p.Signal(syscall.SIGSTOP) },
		"revoke": func(p *process, leases *redislease.Client) error {
			return leases.Revoke(p.t.Context(), "job", inspect(p.t, leases).Token)
		},
		"a frozen guard": func(p *process, leases *redislease.Client) error {
			_ = syscall.Kill(p.guards()[0], syscall.SIGSTOP)
			return leases.Revoke(p.t.Context(), "job", inspect(p.t, leases).Token)
		},
		"a dead guard": func(p *process, _ *redislease.Client) error {
			defer p.wantExit(1, "the guard process died")
			return syscall.Kill(p.guards()[0], syscall.SIGKILL)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := servertest.Real(t)
			p, leases := startRun(t, s.Addr(), escapees, "--ttl=6s", renewOften, "--grace=300ms"), leasesOn(t, s)
			p.expect("ready")
			p.expect("ready")
			if err := stop(p, leases); err != nil {
				t.Fatal(err)
			}
			succeed(t, leases, p)
		})
	}
}

func TestRunTellsAStepInAnotherGroupToStop(t *testing.T) {
	t.Parallel()
	p := startRun(t, servertest.Real(t).Addr(), `trap : TERM; setsid sh -c 'trap "exit 7" TERM; echo ready; while kill -0 $PPID; do sleep 0.05; done'; exit $?`)
	p.expect("ready")
	p.signal(syscall.SIGTERM)
	p.wantExit(7, "")
}

func TestWorkStopsOneNamesDescendantsAndNoOthers(t *testing.T) {
	c := newCrew(t, "job", "other")
	p := c.start(`[ "$LEASE_NAME" = other ] && exec 3>&-
		(env -i "$(command -v setsid)" /bin/sh -c 'echo ready; while :; do /bin/sleep 0.05; done' &)
		sleep 600`)
	p.expect("ready")
	p.expect("ready")
	if err := c.Cancel(t.Context(), "job", ""); err != nil {
		t.Fatal(err)
	}
	succeed(t, leasesOn(t, c.server), p)
	c.await("other", fleet.Running)
	servertest.Eventually(t, "one guard, with the other's command and orphan", func() bool {
		return len(p.guards()) == 1 && len(guard.Children(p.guards()[0])) == 2
	})
}

// A service manager signals the worker, and at once every process below it.
func TestSignalToAWholeUnitFinishesNoName(t *testing.T) {
	c := newCrew(t, strings.Split("0123456789", "")...)
	for range 3 {
		p := c.start(`trap 'exit 0' TERM; sh -c 'echo ready; exec sleep 600' & wait`)
		for range 10 {
			p.expect("ready")
		}
		for _, pid := range append([]int{p.Pid()}, guard.Descendants(p.Pid())...) {
			_ = syscall.Kill(pid, syscall.SIGTERM)
		}
		p.wantExit(0, "")
		if stats, err := c.Stats(t.Context()); stats.Waiting != 10 {
			t.Fatalf("got %+v, %v", stats, err)
		}
	}
}

func TestWorkerOutOfDescriptorsCostsNoAttempts(t *testing.T) {
	c := newCrew(t, "first")
	sick := c.start("true", "--max-attempts=1")
	c.awaitEmpty()
	// Enough for new connections to Redis, and too few for ten commands at once.
	open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", sick.Pid()))
	limit := uint64(len(open) + 3)
	if err := unix.Prlimit(sick.Pid(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: limit}, nil); err != nil {
		t.Fatal(err)
	}
	if err := c.Add(t.Context(), strings.Split("abcdefghijklmnopqrstuvwxyz", "")...); err != nil {
		t.Fatal(err)
	}
	servertest.Hear(t, &sick.Stderr, "too many open files")
	c.start("true")
	c.awaitEmpty()
}

func TestGuardsAreSmall(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector has memory of its own")
	}
	p := newCrew(t, "a", "b", "c").start("echo ready; sleep 600")
	for range 3 {
		p.expect("ready")
	}
	for _, pid := range p.guards() {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		if err != nil {
			t.Fatal(err)
		}
		if kB, _ := strconv.Atoi(string(regexp.MustCompile(`RssAnon:\s*(\d+)`).FindSubmatch(status)[1])); kB > 1900 {
			t.Errorf("a guard has %d kB of its own", kB)
		}
	}
}

// A throttle such as cpulimit stops a command over and over, and the guard reports each stop.
func TestGuardKeepsTimeThoughNobodyReadsItsReports(t *testing.T) {
	t.Parallel()
	s := servertest.Real(t)
	p := startRun(t, s.Addr(), `echo ready; while kill -CONT $$; do sleep 0.001; done &
		while :; do kill -STOP $$; done`, "--ttl=6s", "--grace=300ms")
	p.expect("ready")
	p.signal(syscall.SIGSTOP)
	succeed(t, leasesOn(t, s), p)
}
