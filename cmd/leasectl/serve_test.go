//go:build unix

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fencepost/fencepost/internal/testbed/child"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

// A served is a "leasectl serve" whose parent is the test, which answers only while it reads.
type served struct {
	*child.Process
	t      *testing.T
	redis  *servers.Server
	leases *redislease.Client
}

type message struct {
	Event      string
	ID, Worker int64
	Until      float64
	Parked     []string
	Leases     []struct {
		Name        string
		Token       int64
		Slot, Limit int
	}
	Error struct{ Code, Message, Reason string }
}

func startServe(t *testing.T, args ...string) *served {
	t.Helper()
	t.Parallel()
	s := &served{t: t, redis: servertest.Real(t)}
	s.leases = leasesOn(t, s.redis)
	s.Process = servertest.Child(t, exec.Command("leasectl", append(args, "serve", "--redis", s.redis.Addr())...))
	s.expect("hello", 0, "")
	return s
}

func (s *served) say(format string, args ...any) { fmt.Fprintf(s.Stdin, format+"\n", args...) }

// next returns the next message but for pings, which it answers.
func (s *served) next() (m message) {
	s.t.Helper()
	for m.Event == "" || m.Event == "ping" {
		if err := json.Unmarshal([]byte(servertest.Hear(s.t, &s.Stdout, "\n")), &m); err != nil {
			s.t.Fatal(err)
		}
		if m.Event == "ping" {
			s.say(`{"op":"pong"}`)
		}
	}
	return m
}

// expect passes over renewals, unless it is for one.
func (s *served) expect(event string, id int64, code string) message {
	s.t.Helper()
	m := s.next()
	for m.Event == "renewed" && event != m.Event {
		m = s.next()
	}
	if m.Event != event || m.ID != id || m.Error.Code != code {
		s.t.Fatalf("got %+v; want %s of %d, with the error %q", m, event, id, code)
	}
	return m
}

func (s *served) finish(id int64, outcome, code string) {
	s.t.Helper()
	s.say(`{"op":"finish","id":%d,"outcome":%q}`, id, outcome)
	s.expect("done", id, code)
}

func (s *served) state(name string) redislease.State {
	s.t.Helper()
	status, err := s.leases.Inspect(s.t.Context(), name)
	if err != nil {
		s.t.Fatal(err)
	}
	return status.State
}

func (s *served) acquire(name string) *redislease.Lease {
	s.t.Helper()
	lease, err := s.leases.Acquire(s.t.Context(), name, redislease.WithWaitLimit(servertest.Patience))
	if err != nil {
		s.t.Fatal(err)
	}
	return lease
}

func (s *served) exit() {
	s.t.Helper()
	_ = s.Stdin.Close()
	servertest.Receive(s.t, "serve's exit", s.Exited())
	if s.ExitCode() != 0 {
		s.t.Error("the exit status is", s.ExitCode())
	}
}

func (s *served) entry(name string) (fleet.Entry, error) {
	f, err := fleet.New(servertest.Client(s.t, s.redis), nil, "f", fleet.Options{Logger: quiet})
	if err != nil {
		s.t.Fatal(err)
	}
	return f.Inspect(s.t.Context(), name)
}

func TestServeGrantsEveryKind(t *testing.T) {
	s := startServe(t)
	s.say(`{"op":"hold","id":1,"names":["b","a","b"]}`)
	if group := s.expect("granted", 1, "").Leases; len(group) != 2 || group[0].Name != "a" || group[1].Token == 0 {
		t.Errorf("the group is %+v", group)
	}
	s.say(`{"op":"hold","id":2,"names":["a"],"wait":0.05}`)
	s.expect("done", 2, "held")
	s.say(`{"op":"hold","id":2,"names":["a"]}`)
	s.finish(2, "unused", "stopped")
	s.finish(1, "failed", "")

	for id, kind := range []string{`["a"],"shared":true`, `["a"],"shared":true`, `["b"],"permits":2`, `["b"],"permits":2`} {
		s.say(`{"op":"hold","id":%d,"wait":0,"names":%s}`, id+1, kind)
		if lease := s.expect("granted", int64(id+1), "").Leases[0]; lease.Slot != id%2 || lease.Limit < 2 {
			t.Errorf("%s: got %+v", kind, lease)
		}
	}
	for outcome, want := range map[string]redislease.State{"ok": redislease.Cooling, "unused": redislease.Free} {
		s.say(`{"op":"hold","id":5,"names":[%q],"min_hold":3600}`, outcome)
		s.expect("granted", 5, "")
		if s.finish(5, outcome, ""); s.state(outcome) != want {
			t.Errorf("after %s, a minimum hold leaves the name %v", outcome, s.state(outcome))
		}
	}
}

func TestServeTellsOfEachLoss(t *testing.T) {
	s := startServe(t)
	s.say(`{"op":"hold","id":1,"names":["job"],"ttl":3}`)
	if err := s.leases.Revoke(t.Context(), "job", s.expect("granted", 1, "").Leases[0].Token); err != nil {
		t.Fatal(err)
	}
	if m := s.expect("lost", 1, "lost"); m.Error.Reason != "revoked" || s.state("job") == redislease.Free {
		t.Errorf("got %+v, and the name is %v before the parent's word", m, s.state("job"))
	}
	s.finish(1, "ok", "lost")

	s.say(`{"op":"hold","id":1,"names":["job"],"wait":0,"ttl":3,"stall_limit":2.5}`)
	s.expect("granted", 1, "")
	for range 4 { // seconds
		s.say(`{"op":"progress","id":1}`)
		s.expect("renewed", 1, "")
	}
	if m := s.expect("lost", 1, "lost"); m.Error.Reason != "stalled" {
		t.Errorf("got %+v", m)
	}
	s.finish(1, "failed", "lost")

	s.say(`{"op":"hold","id":1,"names":["job"]}`)
	s.expect("granted", 1, "")
	s.redis.Do("FLUSHALL")
	s.finish(1, "ok", "lost")
}

func TestServeKeepsALeaseThroughARestart(t *testing.T) {
	s := startServe(t)
	s.say(`{"op":"hold","id":1,"names":["job"],"ttl":3600}`)
	token := s.expect("granted", 1, "").Leases[0].Token
	if err := s.redis.RestartEmpty(); err != nil {
		t.Fatal(err)
	}
	servertest.Eventually(t, "the taking back", func() bool { return inspect(t, s.leases).Token == token })
	s.finish(1, "ok", "")
}

func TestServeRenewsOnlyWhileTheParentAnswers(t *testing.T) {
	s := startServe(t)
	began := time.Now()
	s.say(`{"op":"hold","id":1,"names":["job"],"ttl":2,"now":1000}`)
	until := s.expect("granted", 1, "").Until
	for range 4 {
		next := s.expect("renewed", 1, "").Until
		if latest := 1000 + time.Since(began).Seconds() + 2; next <= until || next > latest {
			t.Errorf("the deadline went from %v to %v, and may be at most %v", until, next, latest)
		}
		until = next
	}
	s.acquire("job") // while nothing is read
	if now := 1000 + time.Since(began).Seconds(); now < until {
		t.Errorf("the name was granted again at %v, before the parent's deadline of %v", now, until)
	}
	s.expect("lost", 1, "lost")
}

func TestServePassesOnAGrantThatTheParentCannotUse(t *testing.T) {
	s := startServe(t)
	first := s.acquire("job")
	s.say(`{"op":"hold","id":1,"names":["job"],"ttl":3600}`)
	servertest.Eventually(t, "the wait", func() bool { return inspect(t, s.leases).Waiters == 1 })
	time.Sleep(100 * time.Millisecond) // of silence
	_ = first.Release(t.Context())
	second := s.acquire("job")
	_ = second.Release(t.Context())
	if token := s.expect("granted", 1, "").Leases[0].Token; token <= second.Token() {
		t.Errorf("the parent woke to the token %d, after %d", token, second.Token())
	}
}

func TestServeReleasesOnlyWhatWasFinished(t *testing.T) {
	s := startServe(t)
	s.say(`{"op":"add","id":1,"fleet":"f","names":["finished run","open run"]}`)
	s.expect("done", 1, "")
	s.say(`{"op":"work","id":1,"fleet":"f"}`)
	s.say(`{"op":"hold","id":2,"names":["finished"]}`)
	s.say(`{"op":"hold","id":3,"names":["job"]}`)
	ids := map[string]int64{}
	for range 4 {
		m := s.next()
		ids[m.Leases[0].Name] = m.ID
	}
	for _, sig := range []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP} {
		_ = s.Signal(sig)
	}
	s.say(`{"op":"hold","id":4,"names":["job"]}`)
	servertest.Eventually(t, "the wait", func() bool { return inspect(t, s.leases).Waiters == 1 })
	s.say(`{"op":"finish","id":2,"outcome":"ok"}`+"\n"+`{"op":"finish","id":%d,"outcome":"ok"}`+"\n"+
		`{"op":"add","id":5,"fleet":"f","names":["last"],"after":60}`, ids["finished run"])
	fmt.Fprint(s.Stdin, `{"op":"finish","id":3,"outcome":"ok"}`) // with no end
	s.exit()

	for name := range ids {
		if got := s.state(name); (got == redislease.Free) != strings.HasPrefix(name, "finished") {
			t.Errorf("%s is %v", name, got)
		}
	}
	_, finished := s.entry("finished run")
	_, last := s.entry("last")
	if open, _ := s.entry("open run"); !errors.Is(finished, fleet.ErrNotFound) || last != nil || open.State != fleet.Running || inspect(t, s.leases).Waiters > 0 {
		t.Errorf("the finished run: %v; the last add: %v; the open run: %+v; the line: %+v", finished, last, open, inspect(t, s.leases))
	}
}

func TestServeRefusesBadLinesAndHarmsNoLease(t *testing.T) {
	s := startServe(t)
	s.say(`{"op":"hold","id":1,"names":["job"]}`)
	s.expect("granted", 1, "")
	for _, c := range []struct {
		line, event string
		id          int64
	}{
		{`nonsense`, "error", 0},
		{`[]`, "error", 0},
		{`null`, "error", 0},
		{strings.Repeat("[", 1<<20), "error", 0},
		{`{"op":"finish","id":1,"outcome":"ok","reason":"` + strings.Repeat("x", 17<<20) + `"}`, "error", 0},
		{`{"op":"finish","id":1}`, "error", 1},
		{`{"op":"finish","id":1,"outcome":"ok"} 1`, "error", 1},
		{`{"op":"release","id":1}`, "error", 1},
		{`{"op":"hold","names":["a"]}`, "error", 0},
		{`{"op":"hold","id":1,"names":["a"]}`, "error", 1},
		{`{"op":"hold","id":2}`, "done", 2},
		{`{"op":"hold","id":2,"names":[""]}`, "done", 2},
		{`{"op":"hold","id":2,"names":[42]}`, "done", 2},
		{`{"op":"hold","id":2,"names":["` + "\xff" + `"]}`, "done", 2},
		{`{"op":"hold","id":2,"names":["a"],"wiat":1}`, "done", 2},
		{`{"op":"hold","id":2,"names":["a"],"wait":-1}`, "done", 2},
		{`{"op":"hold","id":2,"names":["a"],"ttl":1e300}`, "done", 2},
		{`{"op":"work","id":2,"fleet":"f","shared":true}`, "done", 2},
		{`{"op":"add","id":2,"names":["a"]}`, "done", 2},
		{`{"op":"cancel","id":2,"fleet":"f"}`, "done", 2},
	} {
		s.say("%s", c.line)
		if m := s.expect(c.event, c.id, "invalid"); len(m.Error.Message) > 400 {
			t.Errorf("%.60s: the error has %d bytes", c.line, len(m.Error.Message))
		}
	}
	if s.state("job") != redislease.Held {
		t.Error("the lease was harmed")
	}
	s.finish(1, "ok", "")
}

func TestServeBoundsWhatAParentCanAsk(t *testing.T) {
	s := startServe(t)
	s.acquire("job")
	padding := strings.Repeat(" ", 15<<20) // each counts as 7,681 requests
	for id := range 7 {
		s.say(`{"op":"hold","id":%d,"names":["job"]%s}`, id+1, padding)
	}
	s.expect("done", 7, "unavailable")
}

func TestServeStopsReadingFromAParentThatDoesNot(t *testing.T) {
	t.Parallel()
	replies, stdout, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("leasectl", "serve", "--redis", servertest.Real(t).Addr())
	cmd.Stdout = stdout
	p := servertest.Child(t, cmd)
	requests := p.Stdin.(*os.File)
	_, _ = stdout.Close(), replies.SetReadDeadline(time.Now().Add(servertest.Patience))
	_, _ = replies.Read(make([]byte, 1))
	for sent := 0; err == nil; sent += 1000 {
		if sent > 100_000 {
			t.Fatal("it goes on taking requests")
		}
		_ = requests.SetWriteDeadline(time.Now().Add(time.Second))
		_, err = requests.WriteString(strings.Repeat(`{"op":"ping"}`+"\n", 1000))
	}
	if _ = replies.Close(); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error(err)
	}
	servertest.Receive(t, "its exit, with nobody to answer", p.Exited())
}

func TestServeWorksForAFleet(t *testing.T) {
	s := startServe(t, "--metrics=127.0.0.1:0")
	s.say(`{"op":"work","id":1,"fleet":"f","concurrency":1}`)
	// run adds a name, and returns the id of its run.
	run := func(name string) int64 {
		s.say(`{"op":"add","id":2,"fleet":"f","names":[%q]}`, name)
		m := s.next()
		if other := s.next(); m.Event == "done" {
			m = other
		}
		if m.Event != "granted" || m.Worker != 1 || m.Leases[0].Name != name {
			t.Fatalf("got %+v; want a run of %s", m, name)
		}
		return m.ID
	}
	s.finish(run("ok"), "ok", "")
	s.finish(run("park"), "park", "")
	id := run("sleep")
	s.say(`{"op":"finish","id":%d,"outcome":"sleep","after":3600}`, id)
	s.expect("done", id, "")
	s.say(`{"op":"add","id":2,"fleet":"f","names":["park"]}`)
	if parked := s.expect("done", 2, "").Parked; len(parked) != 1 {
		t.Error("the parked names are", parked)
	}
	s.say(`{"op":"cancel","id":2,"fleet":"f","names":["ok"]}`)
	s.expect("done", 2, "not_found")

	id = run("cancel")
	s.say(`{"op":"cancel","id":2,"fleet":"f","names":["cancel"],"reason":"why"}`)
	if a, b := s.next(), s.next(); a.Error.Reason+b.Error.Reason != "why" {
		t.Errorf("got %+v and %+v", a, b)
	}
	s.finish(id, "interrupted", "")

	id = run("drain")
	s.say(`{"op":"finish","id":1,"outcome":"ok"}`)
	s.expect("stop", id, "stopped")
	s.say(`{"op":"finish","id":%d,"outcome":"ok"}`, id)
	if a, b := s.next(), s.next(); a.ID+b.ID != id+1 {
		t.Errorf("got %+v and %+v", a, b)
	}
	for name, want := range map[string]fleet.State{"sleep": fleet.Sleeping, "drain": fleet.Waiting} {
		if entry, err := s.entry(name); entry.State != want || entry.Attempts > 0 {
			t.Errorf("%s: got %+v, %v", name, entry, err)
		}
	}

	_, address, _ := strings.Cut(s.LineWith("serving metrics"), "address=")
	ctx, cancel := context.WithTimeout(t.Context(), servertest.Patience)
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/metrics", nil)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	page, _ := io.ReadAll(response.Body)
	for _, want := range []string{`runs_total{fleet="f",outcome="finished"} 1`, `fencepost_lease_wait_seconds_count 5`, `sleeping{fleet="f"} 1`} {
		if !strings.Contains(string(page), want) {
			t.Errorf("%s is not in:\n%s", want, page)
		}
	}
}
