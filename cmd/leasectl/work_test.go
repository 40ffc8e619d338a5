//go:build unix

package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fencepost/fencepost/internal/testbed/relay"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

// A crew is the fleet "f" on a server of its own.
type crew struct {
	*fleet.Fleet
	t      *testing.T
	server *servers.Server
}

func newCrew(t *testing.T, names ...string) crew {
	t.Parallel()
	s := servertest.Real(t)
	f, err := fleet.New(servertest.Client(t, s), nil, "f", fleet.Options{})
	if err == nil {
		err = f.Add(t.Context(), names...)
	}
	if err != nil {
		t.Fatal(err)
	}
	return crew{f, t, s}
}

// start starts a worker that runs a shell script for each name.
func (c crew) start(script string, settings ...string) *process {
	return startCommand(c.t, []string{"fleet", "work", "f"}, c.server.Addr(), script, settings)
}

func (c crew) await(name string, state fleet.State) (entry fleet.Entry) {
	c.t.Helper()
	servertest.Eventually(c.t, fmt.Sprint(name, " is ", state), func() bool {
		entry, _ = c.Inspect(c.t.Context(), name)
		return entry.Name == name && entry.State == state
	})
	return entry
}

func (c crew) awaitEmpty() {
	c.t.Helper()
	servertest.Eventually(c.t, "every name has finished", func() bool {
		stats, err := c.Stats(c.t.Context())
		return err == nil && stats.Waiting+stats.Running+stats.Parked == 0
	})
}

// The commands all end at once, so each one's status is often collected by another.
func TestWorkGivesEachNameItsOwnCommandsOutcome(t *testing.T) {
	c := newCrew(t, "0", "1", "2", "3", "4", "5")
	p := c.start(`touch "$DIR/$LEASE_NAME"; until set -- "$DIR"/*; [ $# = 6 ]; do sleep 0.02; done
		read x && exit 99
		head -c 100000 /dev/zero | tr '\0' x >&2; printf '\377 last words of %s\n' "$LEASE_NAME" >&2; exit "$LEASE_NAME"`,
		"--max-attempts=1", "--metrics=127.0.0.1:0", "DIR="+t.TempDir())
	for _, name := range []string{"1", "2", "3", "4", "5"} {
		got := c.await(name, fleet.Parked).LastError
		if !strings.HasPrefix(got, "the command ended with status "+name+": xxx") || !strings.HasSuffix(got, "x? last words of "+name) {
			t.Errorf("the error of %s is %q", name, got)
		}
	}

	address := regexp.MustCompile(`serving metrics.* address=(\S+)`).FindStringSubmatch(p.Stderr.String())
	servertest.Eventually(t, "the metrics count the runs", func() bool {
		response, err := http.Get("http://" + address[1] + "/metrics")
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return regexp.MustCompile(`(?s)outcome="failed"} 5\n.*outcome="finished"} 1\n`).Match(body)
	})
	p.signal(syscall.SIGTERM)
	p.wantExit(0, "last words of 0")
}

// The command exits 0, as one does that shuts down gracefully.
func TestWorkDrainsOnSIGTERM(t *testing.T) {
	c := newCrew(t, "job")
	p := c.start(`trap '[ -e "$FLEET_CANCELLED" ] || echo saving; sleep 0.5; echo saved; exit 0' TERM; echo ready; while :; do sleep 0.05; done`)
	p.expect("ready")
	p.signal(syscall.SIGTERM)
	p.expect("saving")
	p.expect("saved")
	p.wantExit(0, "")
	if entry := c.await("job", fleet.Waiting); entry.Attempts != 0 {
		t.Errorf("the drain cost %d attempts", entry.Attempts)
	}
	c.start("true")
	c.awaitEmpty()
}

const deaf = `trap '' TERM; sleep 600 & echo ready; wait`

func TestWorkKillsACommandThatOutlastsItsGrace(t *testing.T) {
	c := newCrew(t, "job")
	p := c.start(deaf, "FENCEPOST_FLEET_GRACE=500ms")
	p.expect("ready")
	p.signal(syscall.SIGTERM)
	servertest.Receive(t, "the worker's exit", p.Exited())
	servertest.Eventually(t, "the command is gone", p.groupGone)
}

func TestWorkStopsTheCommandOfARemovedName(t *testing.T) {
	c := newCrew(t, "job")
	p := c.start(deaf, "--grace=100ms", "--ttl=6s")
	p.expect("ready")
	if err := c.Remove(t.Context(), "job"); err != nil {
		t.Fatal(err)
	}
	servertest.Eventually(t, "the command is gone", p.groupGone)
}

// If one command inherited the pipe to another's guard, that guard would not see the worker die.
func TestWorkersCommandsDieWithIt(t *testing.T) {
	c := newCrew(t, "a", "b", "c", "d")
	p := c.start(deaf, "--ttl=1h")
	for range 4 {
		p.expect("ready")
	}
	p.signal(syscall.SIGKILL)
	servertest.Eventually(t, "the commands are gone", p.groupGone)
}

func TestFrozenWorkersCommandIsKilledBeforeASuccessor(t *testing.T) {
	c := newCrew(t, "job")
	p := c.start(deaf, "--ttl=8s", renewOften, "FENCEPOST_LEASE_TAKEOVER_DELAY=none")
	p.expect("ready")
	p.signal(syscall.SIGSTOP)
	succeed(t, leasesOn(t, c.server), p)
}

func TestWorkCountsAStallAsAnAttempt(t *testing.T) {
	c := newCrew(t, "job")
	c.start(`echo hung >&2; kill -STOP $$; sleep 600`, "--stall-limit=3s", "--max-attempts=1")
	if got := c.await("job", fleet.Parked).LastError; !strings.Contains(got, "no progress for 3s") || !strings.HasSuffix(got, "hung") {
		t.Errorf("the error is %q", got)
	}
}

func TestWorkLetsACommandSleep(t *testing.T) {
	c := newCrew(t, "2h", "soon", "failed", "swept")
	tmp := t.TempDir()
	p := c.start(`cd /; [ "$LEASE_NAME" = failed ] && { echo 2h >"$FLEET_SLEEP"; exit 1; }; echo "$LEASE_NAME" >"$FLEET_SLEEP"
		[ "$LEASE_NAME" != swept ] || rm -r "${FLEET_SLEEP%/*}"`,
		"FENCEPOST_FLEET_MAX_ATTEMPTS=1", "TMPDIR="+tmp)
	if entry := c.await("2h", fleet.Sleeping); entry.Attempts != 0 || entry.DueIn < time.Hour || entry.DueIn > 2*time.Hour {
		t.Errorf("got %+v", entry)
	}
	if got := c.await("soon", fleet.Parked).LastError; !strings.Contains(got, `$FLEET_SLEEP: "soon" is not a duration`) {
		t.Errorf("the error is %q", got)
	}
	c.await("failed", fleet.Parked)
	c.await("swept", fleet.Parked)
	p.signal(syscall.SIGTERM)
	p.wantExit(0, "parked a name")
	if left, err := os.ReadDir(tmp); len(left) > 0 || err != nil {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestWorkGivesAttemptsBackForProgressAlone(t *testing.T) {
	c := newCrew(t, "alive", "progressing")
	c.start(`echo >>"$DIR/$LEASE_NAME"; touch "$LEASE_PROGRESS"
		[ "$LEASE_NAME" = alive ] && exit 1
		touch "$FLEET_PROGRESS"
		[ $(wc -l <"$DIR/$LEASE_NAME") -lt 4 ] && exit 1
		sleep 600`,
		"--max-attempts=2", "FENCEPOST_FLEET_MAX_ATTEMPTS=1000000", "--backoff=1ms", "--stall-limit=1h", "DIR="+t.TempDir())
	c.await("alive", fleet.Parked)
	servertest.Eventually(t, "a later run has its attempts back while it lasts", func() bool {
		entry, _ := c.Inspect(t.Context(), "progressing")
		return entry.State == fleet.Running && entry.Attempts == 0 && entry.LastError != ""
	})
}

func TestWorkTellsACommandOfACancel(t *testing.T) {
	c := newCrew(t, "job")
	p := c.start(`trap 'cat "$FLEET_CANCELLED"; sleep 0.5; echo saved; exit 1' TERM; echo ready; while :; do sleep 0.05; done`, "--ttl=1h")
	p.expect("ready")
	if out, err := exec.Command("leasectl", "fleet", "cancel", "f", "job", "--reason", "$(enough)", "--redis", c.server.Addr()).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	p.expect("$(enough)")
	p.expect("saved")
	c.awaitEmpty()
}

func TestWorkRefusesToStartWithoutATemporaryDirectory(t *testing.T) {
	c := newCrew(t, "job")
	c.start("true", "TMPDIR="+t.TempDir()+"/absent").wantExit(1, "$TMPDIR")
	if entry := c.await("job", fleet.Waiting); entry.Attempts != 0 {
		t.Errorf("got %+v", entry)
	}
}

func TestWorkerThatCannotStartCommandsCostsNoAttempts(t *testing.T) {
	t.Parallel()
	for _, missing := range []string{"tmp", "program"} {
		t.Run(missing, func(t *testing.T) {
			c, dir := newCrew(t, "first"), t.TempDir()
			if err := errors.Join(os.Mkdir(dir+"/tmp", 0o700), os.Symlink("/bin/sh", dir+"/program")); err != nil {
				t.Fatal(err)
			}
			worker := exec.Command("leasectl", "fleet", "work", "f", "--max-attempts=1", "--redis", c.server.Addr(), "--", dir+"/program", "-c", "true")
			worker.Env = append(os.Environ(), "TMPDIR="+dir+"/tmp")
			sick := servertest.Child(t, worker)
			c.awaitEmpty()
			if err := errors.Join(os.RemoveAll(dir+"/"+missing), c.Add(t.Context(), strings.Split("abcdefghijklmnopqrstuvwxyz", "")...)); err != nil {
				t.Fatal(err)
			}
			servertest.Hear(t, &sick.Stderr, "takes one a second")
			c.start("true")
			c.awaitEmpty()
		})
	}
}

func TestWorkParksANameWithNULAtOnce(t *testing.T) {
	c := newCrew(t, "a\x00b")
	c.start("true")
	if entry := c.await("a\x00b", fleet.Parked); entry.Attempts != 1 || !strings.Contains(entry.LastError, "NUL byte") {
		t.Errorf("got %+v", entry)
	}
}

func TestLargeListIsStreamedAndCancelsShareRoundTrips(t *testing.T) {
	names := make([]string, 20_000)
	for i := range names {
		names[i] = fmt.Sprint("thread/", i)
	}
	c := newCrew(t, names...)
	link := servertest.Relay(t, c.server)
	link.Delay(relay.Both, time.Millisecond)

	// Nobody reads the list after its first byte, so the pipe fills before most of it is fetched.
	list := exec.Command("leasectl", "fleet", "list", "f", "--redis", link.Addr())
	out, err := list.StdoutPipe()
	if err == nil {
		err = list.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	_, _ = out.Read(make([]byte, 1))
	early := link.RoundTrips()
	rest, _ := io.ReadAll(out)
	if err := list.Wait(); err != nil || strings.Count(string(rest), "\n") != len(names)+1 || early > link.RoundTrips()/2 {
		t.Errorf("%d lines and %v, the first after %d of %d round trips", strings.Count(string(rest), "\n"), err, early, link.RoundTrips())
	}

	link.ResetCounts()
	text, err := exec.Command("leasectl", append([]string{"fleet", "cancel", "f", "--redis", link.Addr()}, names[:1000]...)...).Output()
	if want := "cancelled " + strings.Join(names[:1000], "\ncancelled ") + "\n"; err != nil || string(text) != want || link.RoundTrips() > 200 {
		t.Errorf("1,000 cancels took %d round trips, and gave %v", link.RoundTrips(), err)
	}
}

func TestCommandsRunOnThroughARestartOfRedis(t *testing.T) {
	const script = `trap 'echo told' TERM; echo ready; until [ -e "$DIR/go" ]; do sleep 0.05; done; echo done`
	c, dir := newCrew(t, "thread"), t.TempDir()
	run, work := startRun(t, c.server.Addr(), script, "DIR="+dir), c.start(script, "DIR="+dir)
	run.expect("ready")
	work.expect("ready")
	leases := leasesOn(t, c.server)
	job, thread := inspect(t, leases).Token, c.await("thread", fleet.Running).Token

	if err := c.server.RestartEmpty(); err != nil {
		t.Fatal(err)
	}
	servertest.Eventually(t, "the lease is taken back", func() bool {
		status, _ := leases.Inspect(t.Context(), "job")
		return status.State == redislease.Held && status.Token == job
	})
	if entry := c.await("thread", fleet.Running); entry.Token != thread {
		t.Errorf("got %+v, want the token %d", entry, thread)
	}
	if err := os.WriteFile(dir+"/go", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	run.expect("done")
	run.wantExit(0, "")
	work.expect("done")
	c.awaitEmpty()
}
