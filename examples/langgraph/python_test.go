//go:build unix

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/internal/testbed/child"
)

// pythonPath has the package, and a saver that stands in for LangGraph's unless $PYTHONPATH has that.
func pythonPath() string {
	source, _ := filepath.Abs("../../python")
	return "PYTHONPATH=" + strings.TrimPrefix(os.Getenv("PYTHONPATH")+":", ":") + source + ":" + source + "/tests/standin"
}

func TestPythonPackage(t *testing.T) {
	c := onStage(t).scene(t)
	c.env = append(c.env, "POOLER_URL="+c.pooler())
	t.Log(c.do(python + " -m pytest -q -p no:cacheprovider ../../python/tests").LineWith("passed"))
}

const pythonThreads, racingTurns = 4, 1000

// Without protected tables, the pool alone has to fence.
func TestPythonServersRace(t *testing.T) {
	s := onStage(t)
	var running sync.WaitGroup
	for _, way := range []string{"directly to plain tables", "through PgBouncer to protected tables"} {
		running.Go(func() {
			t.Run(way, func(t *testing.T) {
				c := s.scene(t)
				c.env = append(c.env, "FENCEPOST_LEASE_TTL=2s", "FENCEPOST_LEASE_TAKEOVER_DELAY=200ms")
				if strings.Contains(way, "PgBouncer") {
					c.do(protect)
					c.env = append(c.env, "FENCEPOST_SQL_URL="+c.pooler())
				}
				(&chatRace{scene: c, dir: t.TempDir()}).run()
			})
		})
	}
	running.Wait()
}

// A chatRace has two servers, and for each thread a user on each of them.
type chatRace struct {
	*scene
	dir     string
	servers [2]*child.Process

	acknowledged sync.Map // the threads of turns, by their texts
	turns        [2][pythonThreads]atomic.Int64
}

func (r *chatRace) run() {
	r.serve(0)
	r.serve(1)
	ctx, stop := context.WithCancel(r.ctx)
	var users sync.WaitGroup
	defer users.Wait()
	defer stop()
	for user := range 2 * pythonThreads {
		users.Go(func() { r.chat(ctx, user%2, user/2) })
	}
	faults := []func(victim int){
		func(v int) { r.servers[v].Kill(); r.serve(v) },
		func(v int) { r.outlast(v, r.servers[v].Pid()) },
		func(v int) { r.outlast(v, r.servers[v].Pid(), r.leasectl(v)) },
		func(v int) { r.outlast(v, r.leasectl(v)) },
		func(v int) { r.must(syscall.Kill(r.leasectl(v), syscall.SIGKILL)) },
		func(int) { r.must(r.redis.RestartEmpty()) },
		func(int) { // so that live holders are overtaken
			for i := 0; i < 20 || !strings.Contains(r.servers[0].Output()+r.servers[1].Output(), refusal); i++ {
				r.flushRedis()
				r.awaitTurns(r.total() + 2)
			}
		},
	}
	for i, fault := range faults {
		r.awaitTurns(racingTurns * int64(i+1) / int64(len(faults)+1))
		r.awaitServer(i % 2)
		fault(i % 2)
	}
	r.awaitTurns(racingTurns)
	stop()
	users.Wait()
	for _, thread := range []string{"a%00b", strings.Repeat("a", 1100)} {
		if status, reply := r.ask(r.ctx, 1, http.MethodPost, thread, "x"); status != http.StatusBadRequest {
			r.t.Errorf("a bad id got %d: %s", status, reply)
		}
	}
	r.abandonTurns()

	saved := map[string]int{}
	for thread := range pythonThreads {
		for pair := range slices.Chunk(r.history(thread), 2) {
			if saved[pair[0]]++; pair[len(pair)-1] != "re: "+pair[0] {
				r.t.Errorf("thread %d has a torn turn: %q", thread, pair)
			}
		}
	}
	for text := range r.acknowledged.Range {
		if n := saved[text.(string)]; n != 1 {
			r.t.Errorf("the acknowledged turn %s is saved %d times", text, n)
		}
	}
	r.t.Logf("turns acknowledged: %d, saved: %d; %v", r.total(), len(saved), r.sound(0))
}

// abandonTurns kills a server in the middle of a turn on each thread, and leaves those to the fleet.
func (r *chatRace) abandonTurns() {
	const text = "abandoned"
	// Until now, the other server's worker could have a name that was added before.
	r.until(func() bool { return !strings.Contains(r.do("leasectl fleet list threads --json").Output(), `"name"`) })
	r.must(r.servers[0].Signal(syscall.SIGTERM))
	<-r.servers[0].Exited()
	r.serve(0, "MODEL_SECONDS=3600")
	var users sync.WaitGroup
	defer users.Wait()
	defer r.servers[0].Kill()
	lastIs := func(text string) func() bool {
		return func() bool {
			for thread := range pythonThreads {
				if messages := r.history(thread); messages[len(messages)-1] != text {
					return false
				}
			}
			return true
		}
	}
	for thread := range pythonThreads {
		users.Go(func() { r.ask(r.ctx, 0, http.MethodPost, thread, text) })
	}
	r.until(lastIs(text))
	r.servers[0].Kill()
	r.until(lastIs("re: " + text))
}

func (r *chatRace) socket(server int) string { return filepath.Join(r.dir, strconv.Itoa(server)) }

func (r *chatRace) serve(server int, env ...string) {
	p := r.start(python+` -m uvicorn server:app --no-access-log --uds "$SOCKET"`, append(env, "SOCKET="+r.socket(server))...)
	r.until(func() bool { return p.LineWith("running on") != "" || p.HasExited() })
	r.said(p, "running on")
	r.servers[server] = p
}

func (r *chatRace) leasectl(server int) int {
	text, err := output(exec.Command("pgrep", "-P", strconv.Itoa(r.servers[server].Pid())))
	r.must(err)
	pid, err := strconv.Atoi(text)
	r.must(err)
	return pid
}

// outlast keeps processes of the victim's frozen until the other server has had each thread.
func (r *chatRace) outlast(victim int, pids ...int) {
	defer r.freeze(pids...)()
	r.awaitServer(1 - victim)
}

func (r *chatRace) awaitServer(server int) {
	for thread := range pythonThreads {
		turns := &r.turns[server][thread]
		want := turns.Load() + 2
		r.until(func() bool { return turns.Load() >= want })
	}
}

func (r *chatRace) awaitTurns(n int64) { r.until(func() bool { return r.total() >= n }) }

func (r *chatRace) total() (n int64) {
	for user := range 2 * pythonThreads {
		n += r.turns[user%2][user/2].Load()
	}
	return n
}

func (r *chatRace) chat(ctx context.Context, server, thread int) {
	for i := 0; ctx.Err() == nil; i++ {
		text := fmt.Sprintf("%d-%d-%d", thread, server, i)
		if status, _ := r.ask(r.ctx, server, http.MethodPost, thread, text); status == http.StatusOK {
			r.acknowledged.Store(text, thread)
			r.turns[server][thread].Add(1)
			continue
		}
		pause.For(ctx, 50*time.Millisecond)
	}
}

func (r *chatRace) history(thread int) (messages []string) {
	_, reply := r.ask(r.ctx, 1, http.MethodGet, thread, "")
	r.must(json.Unmarshal([]byte(reply), &messages))
	return messages
}

// ask returns a status of 0 if the server does not answer.
func (r *chatRace) ask(ctx context.Context, server int, method string, thread any, text string) (status int, reply string) {
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", r.socket(server))
	}}
	request, _ := http.NewRequestWithContext(ctx, method, fmt.Sprint("http://localhost/threads/", thread), strings.NewReader(text))
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(body)
}
