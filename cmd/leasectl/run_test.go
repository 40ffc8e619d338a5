//go:build unix

package main

import (
	"syscall"
	"testing"
	"time"

	"github.com/fencepost/fencepost/internal/testbed/relay"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

// stubborn has a child, and both outlive SIGTERM; the child says when it gets one.
// Like every script here, it ends by itself once the test closes its stdin.
const stubborn = `
	(trap '' TERM; read x <&4) & reader=$!
	(trap 'echo told' TERM; echo ready; while kill -0 $reader; do sleep 0.05; done) &
	trap '' TERM; wait`

// renewOften leaves nearly the whole TTL as slack, so that the margins are wide on a busy machine.
const renewOften = "FENCEPOST_LEASE_RENEW_EVERY=1s"

func eachDelay(t *testing.T, test func(t *testing.T, delay string)) {
	t.Parallel()
	for _, delay := range []string{"2s", "none"} {
		t.Run("takeover delay "+delay, func(t *testing.T) {
			t.Parallel()
			test(t, "FENCEPOST_LEASE_TAKEOVER_DELAY="+delay)
		})
	}
}

func TestRunKillsTheGroupBeforeASuccessorWhenCutOff(t *testing.T) {
	eachDelay(t, func(t *testing.T, delay string) {
		s := servertest.Real(t)
		link := servertest.Relay(t, s)
		p := startRun(t, link.Addr(), stubborn, delay, "--ttl=8s", renewOften)
		p.expect("ready")
		link.BlackHole(relay.Requests)
		succeed(t, leasesOn(t, s), p)
		p.expect("told")
		p.wantExit(76, "the command ended with status 137")
	})
}

func TestRunKillsTheGroupBeforeASuccessorWhenFrozen(t *testing.T) {
	eachDelay(t, func(t *testing.T, delay string) {
		s := servertest.Real(t)
		p := startRun(t, s.Addr(), stubborn, delay, "--ttl=8s", renewOften)
		p.expect("ready")
		p.signal(syscall.SIGSTOP)
		leases := leasesOn(t, s)
		succeed(t, leases, p)
		p.expect("told")
		p.signal(syscall.SIGCONT)
		p.wantExit(76, "is lost")
		if inspect(t, leases).State != redislease.Held {
			t.Error("the successor lost its lease")
		}
	})
}

func TestRunKillsTheGroupBeforeASuccessorWhenRevoked(t *testing.T) {
	eachDelay(t, func(t *testing.T, delay string) {
		s := servertest.Real(t)
		p := startRun(t, s.Addr(), stubborn, delay, "--ttl=8s", renewOften)
		p.expect("ready")
		leases := leasesOn(t, s)
		if err := leases.Revoke(t.Context(), "job", inspect(t, leases).Token); err != nil {
			t.Fatal(err)
		}
		succeed(t, leases, p)
		p.expect("told")
		p.wantExit(76, "revoked")
	})
}

func TestRunGivesNoGraceWhenTheRecordVanishes(t *testing.T) {
	t.Parallel()
	s := servertest.Real(t)
	p := startRun(t, s.Addr(), stubborn, "FENCEPOST_LEASE_TTL=1h", "FENCEPOST_LEASE_RENEW_EVERY=50ms", "--grace=1h")
	p.expect("ready")
	if err := s.Do("FLUSHALL").Err(); err != nil {
		t.Fatal(err)
	}
	p.wantExit(76, "record is gone")
	if !p.groupGone() {
		t.Error("the command outlived leasectl")
	}
}

func TestRunReportsALossThatTheCommandTookCalmly(t *testing.T) {
	t.Parallel()
	s := servertest.Real(t)
	p := startRun(t, s.Addr(), `trap 'exit 0' TERM; read x <&4 & echo ready; wait`, "FENCEPOST_LEASE_TTL=1h", "FENCEPOST_LEASE_RENEW_EVERY=50ms")
	p.expect("ready")
	leases := leasesOn(t, s)
	if err := leases.Revoke(t.Context(), "job", inspect(t, leases).Token); err != nil {
		t.Fatal(err)
	}
	succeed(t, leases, p) // by its release, not an hour later
	p.wantExit(76, "ended with status 0")
}

func TestRunOutlastsItsTTL(t *testing.T) {
	t.Parallel()
	s := servertest.Real(t)
	p := startRun(t, s.Addr(), `echo ready; sleep 7`, "--ttl=6s", renewOften, "FENCEPOST_LEASE_TAKEOVER_DELAY=none")
	p.expect("ready")
	succeed(t, leasesOn(t, s), p)
	p.wantExit(0, "")
}

func TestRunTakesTheGroupWithItWhenKilled(t *testing.T) {
	t.Parallel()
	s := servertest.Real(t)
	p := startRun(t, s.Addr(), stubborn, "--ttl=1h")
	p.expect("ready")
	if err := syscall.Kill(-p.Pid(), syscall.SIGKILL); err != nil { // its whole group, as a job runner would
		t.Fatal(err)
	}
	servertest.Eventually(t, "the end of the group", p.groupGone)
}

func TestRunKeepsTheLeaseWhileAnyOfTheGroupRuns(t *testing.T) {
	t.Parallel()
	s := servertest.Real(t)
	p := startRun(t, s.Addr(), `(while kill -0 $$; do sleep 0.05; done; sleep 1.5; echo orphaned; read x <&4; echo finished) & exit 3`)
	p.expect("orphaned")
	leases := leasesOn(t, s)
	if state := inspect(t, leases).State; state != redislease.Held {
		t.Errorf("the name is %v", state)
	}
	_ = p.Stdin.Close()
	succeed(t, leases, p)
	p.expect("finished")
	p.wantExit(3, "")
}

func TestRunPassesSignalsOnAndHoldsTheLeaseMeanwhile(t *testing.T) {
	t.Parallel()
	s := servertest.Real(t)
	p := startRun(t, s.Addr(), `for s in HUP INT QUIT TERM USR1; do trap "echo $s" $s; done; trap 'exit 9' USR2; ulimit -c 0
		echo ready; while kill -0 $PPID; do sleep 0.05; done`)
	p.expect("ready")
	for name, sig := range map[string]syscall.Signal{"HUP": syscall.SIGHUP, "INT": syscall.SIGINT, "QUIT": syscall.SIGQUIT, "TERM": syscall.SIGTERM, "USR1": syscall.SIGUSR1} {
		p.signal(sig)
		p.expect(name)
	}
	leases := leasesOn(t, s)
	if state := inspect(t, leases).State; state != redislease.Held {
		t.Errorf("the name is %v", state)
	}
	p.signal(syscall.SIGUSR2)
	p.wantExit(9, "")
}

func TestRunIgnoresSIGTSTPWithoutATerminal(t *testing.T) {
	t.Parallel()
	p := startRun(t, servertest.Real(t).Addr(), `trap 'echo running' USR1; trap 'exit 9' USR2
		echo ready; while kill -0 $PPID; do sleep 0.05; done`)
	p.expect("ready")
	p.signal(syscall.SIGTSTP)
	for range 5 { // the first may overtake it
		p.signal(syscall.SIGUSR1)
		p.expect("running")
	}
	p.signal(syscall.SIGUSR2)
	p.wantExit(9, "")
}

func TestRunSweepsUpAfterAnInterruptedCommand(t *testing.T) {
	t.Parallel()
	s := servertest.Real(t)
	p := startRun(t, s.Addr(), `(trap '' TERM; echo ready; read x <&4) & wait`, "--grace=300ms", "--ttl=1h")
	p.expect("ready")
	p.signal(syscall.SIGTERM)
	succeed(t, leasesOn(t, s), p)
	p.wantExit(143, "")
}

func TestRunLeavesTheLineWhenInterrupted(t *testing.T) {
	t.Parallel()
	s := servertest.Real(t)
	leases := leasesOn(t, s)
	if _, err := leases.Acquire(t.Context(), "job", redislease.WithTTL(time.Hour)); err != nil {
		t.Fatal(err)
	}
	p := startRun(t, s.Addr(), `exit 1`)
	servertest.Eventually(t, "a waiter", func() bool { return inspect(t, leases).Waiters == 1 })
	p.signal(syscall.SIGTERM)
	p.wantExit(143, "")
	if waiters := inspect(t, leases).Waiters; waiters != 0 {
		t.Errorf("%d waiters are left", waiters)
	}
}
