//go:build unix

package main

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/fencepost/fencepost/internal/testbed/child"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/internal/testbed/sqlservers"
)

// patience bounds a scene, with room for a machine that is very busy.
const patience = 10 * time.Minute

// A scene has a Redis and a database of its own. It also plays the model, so it
// knows which node each worker is in, and can keep it there. One goroutine uses it.
type scene struct {
	*stage
	t         testing.TB
	ctx       context.Context
	redis     *servers.Server
	url       string
	db        *sql.DB
	env       []string
	questions chan question
}

// A question is a node that waits for the model.
type question struct {
	thread, node string
	pid          int
	reply        chan string
}

func (q question) answer(text string) { q.reply <- text }

// scene returns a new scene, whose database has been migrated. It ends with t.
func (s *stage) scene(t testing.TB) *scene {
	t.Helper()
	ctx, cancel := context.WithTimeout(interrupted, patience)
	context.AfterFunc(t.Context(), cancel)
	c := &scene{stage: s, t: t, ctx: ctx, redis: servertest.Real(t), questions: make(chan question)}
	name := fmt.Sprint("scene", s.scenes.Add(1))
	_, err := s.admin.ExecContext(ctx, "CREATE DATABASE "+name+" OWNER app TEMPLATE "+template)
	c.must(err)
	url := s.databaseURL(name)
	c.url = url
	c.db, err = sql.Open("pgx", url)
	c.must(err)
	t.Cleanup(func() { _ = c.db.Close() })
	model := httptest.NewServer(http.HandlerFunc(c.hear))
	t.Cleanup(model.Close)
	c.env = append(s.environment(url), "FENCEPOST_SQL_URL="+url, "FENCEPOST_REDIS_URL=redis://"+c.redis.Addr(), "MODEL_URL="+model.URL)
	c.do("leasectl sql migrate")
	_, err = c.db.ExecContext(ctx, auditSQL)
	c.must(err)
	return c
}

// pooler starts a PgBouncer, and returns the URL of the scene's database through it.
func (c *scene) pooler() string {
	var database string
	c.must(c.db.QueryRow("SELECT current_database()").Scan(&database))
	pooler := sqlservers.PgBouncer(c.t, c.postgres,
		"[databases]", database+" = user=app password=app host="+strings.Replace(c.postgres.Addr(), ":", " port=", 1))
	return strings.Replace(pooler.DSN(), "/postgres?", "/"+database+"?", 1)
}

func (c *scene) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// start runs a line of shell, with further variables. It ends with the scene.
func (c *scene) start(line string, env ...string) *child.Process {
	c.t.Helper()
	cmd := exec.Command("sh", "-c", "exec "+line)
	cmd.Env, cmd.WaitDelay = slices.Concat(c.env, env), time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from the terminal
	return servertest.Child(c.t, cmd)
}

// freeze stops processes of the scene, until wake is called or the scene ends.
// One that has exited meanwhile is passed over.
func (c *scene) freeze(pids ...int) (wake func()) {
	var frozen []*os.Process
	for _, pid := range pids {
		if p, err := os.FindProcess(pid); err == nil && child.Freeze(p) == nil {
			frozen = append(frozen, p)
		}
	}
	wake = sync.OnceFunc(func() {
		for _, p := range frozen {
			_ = child.Thaw(p)
		}
	})
	c.t.Cleanup(wake)
	return wake
}

func (c *scene) hear(w http.ResponseWriter, r *http.Request) {
	q := question{thread: r.FormValue("thread"), node: r.FormValue("node"), reply: make(chan string, 1)}
	q.pid, _ = strconv.Atoi(r.FormValue("pid"))
	for questions := c.questions; ; {
		select {
		case questions <- q:
			questions = nil
		case text := <-q.reply:
			fmt.Fprint(w, text)
			return
		case <-c.ctx.Done():
			return
		}
	}
}

// converse gives each question to listen, until listen or done returns true.
func (c *scene) converse(listen func(question) bool, done func() bool) {
	c.t.Helper()
	look := time.NewTicker(20 * time.Millisecond)
	defer look.Stop()
	for !done() {
		select {
		case q := <-c.questions:
			if listen(q) {
				return
			}
		case <-look.C:
		case <-c.ctx.Done():
			c.t.Fatal(context.Cause(c.ctx))
		}
	}
}

// untilSearch lets p's thread get as far as a search, which it leaves unanswered.
func (c *scene) untilSearch(p *child.Process) (search question) {
	c.t.Helper()
	c.converse(func(q question) bool {
		if q.node == "search" {
			search = q
			return true
		}
		q.answer("ok")
		return false
	}, p.HasExited)
	if search.reply == nil {
		c.t.Fatal("a worker ended before it searched")
	}
	return search
}

// until lets every thread run towards its end until done, and counts the nodes that ran.
func (c *scene) until(done func() bool) (nodes int) {
	c.t.Helper()
	c.converse(func(q question) bool {
		nodes++
		q.answer("enough")
		return false
	}, done)
	return nodes
}

// finish lets p run to its end, and returns an error unless that is a success.
func (c *scene) finish(p *child.Process) error {
	c.t.Helper()
	c.until(p.HasExited)
	return p.Wait(c.ctx)
}

// do runs a line that must succeed.
func (c *scene) do(line string) *child.Process {
	c.t.Helper()
	p := c.start(line)
	c.must(c.finish(p))
	return p
}

// fails runs a line that must fail, and say why.
func (c *scene) fails(line, why string, env ...string) {
	c.t.Helper()
	p := c.start(line, env...)
	if c.finish(p) == nil {
		c.t.Fatalf("%s should have failed with %q", line, why)
	}
	c.said(p, why)
}

// said returns the line with text in it, which p must have printed.
func (c *scene) said(p *child.Process, text string) string {
	c.t.Helper()
	line := p.LineWith(text)
	if line == "" {
		c.t.Fatalf("%q is not in %q", text, p.Output())
	}
	return line
}

func (c *scene) flushRedis() {
	c.t.Helper()
	c.must(c.redis.Do("FLUSHALL").Err())
}
