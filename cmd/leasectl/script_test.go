package main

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
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

// TestScripts runs testdata/script, which has these commands beside testscript's own:
//
//	redis [ARG...]             start a server, and point leasectl at it
//	cluster                    the same for a Cluster; $NODE is its "server", and $OTHER another
//	database postgres|mariadb  start a SQL server, and point leasectl at it
//	sql STATEMENTS|stdout      run them in that database
//	sqlsave NAME TEXT          save a checkpoint in the database of $FENCEPOST_SQL_URL
//	server ARG...              send the server a command
//	server kill|restart|freeze
//	hold NAME [TTL [LABEL]]    take a lease and never renew it; sets $TOKEN
//	release NAME
//	save NAME FILE             save a checkpoint
//	work FLEET ERROR ATTEMPTS  start a fleet's worker
//	status N COMMAND...        run a command, and check its exit status
//	await REGEXP COMMAND...    run a command until its stdout matches
//
// Names, labels and the content of files that are saved may have Go's escapes.
func TestScripts(t *testing.T) {
	scripts, err := filepath.Glob("testdata/script/*.txtar")
	if err != nil || len(scripts) == 0 {
		t.Fatalf("no scripts: %v", err)
	}
	for _, script := range scripts {
		t.Run(strings.TrimSuffix(filepath.Base(script), ".txtar"), func(t *testing.T) {
			t.Parallel()
			text, _ := os.ReadFile(script)
			if regexp.MustCompile(`(?m)^(redis|cluster)\b`).Match(text) {
				servertest.NeedReal(t)
			}
			w := &world{leases: map[string]*redislease.Lease{}}
			w.prepareDatabase(t, text)
			testscript.Run(t, testscript.Params{
				Files: []string{script},
				Setup: func(env *testscript.Env) error {
					env.Setenv("GORACE", os.Getenv("GORACE"))
					return nil
				},
				Cmds: map[string]func(*testscript.TestScript, bool, []string){
					"redis": w.startRedis, "cluster": w.startCluster, "server": w.tellServer,
					"hold": w.hold, "release": w.release, "save": w.save, "work": w.work,
					"database": w.useDatabase, "sql": w.runSQL, "sqlsave": saveInSQL,
					"status": wantStatus, "await": await,
				},
			})
		})
	}
}

// A world is what one script has set up.
type world struct {
	server                           *servers.Server
	rdb                              redis.UniversalClient
	leases                           map[string]*redislease.Lease
	sqlURL, poolerURL, deafPoolerURL string
}

func (w *world) startRedis(ts *testscript.TestScript, _ bool, args []string) {
	server, err := servers.Start(args...)
	ts.Check(err)
	rdb := redis.NewClient(server.Options())
	ts.Defer(func() { _ = rdb.Close(); server.Stop() })
	w.server, w.rdb = server, rdb
	ts.Setenv("ADDR", server.Addr())
	ts.Setenv("FENCEPOST_REDIS_URL", "redis://"+server.Addr())
}

func (w *world) startCluster(ts *testscript.TestScript, _ bool, _ []string) {
	cluster, err := servers.ClusterConfig{Config: servers.Config{Args: []string{"--cluster-require-full-coverage", "no"}}}.Start()
	ts.Check(err)
	rdb := redis.NewClusterClient(cluster.Options())
	ts.Defer(func() { _ = rdb.Close(); cluster.Stop() })
	w.server, w.rdb = cluster.Nodes[0], rdb
	ts.Setenv("NODE", w.server.Addr())
	ts.Setenv("OTHER", cluster.Nodes[1].Addr())
	ts.Setenv("FENCEPOST_REDIS_ADDRS", w.server.Addr())
	ts.Setenv("FENCEPOST_REDIS_CLUSTER", "true")
}

func (w *world) tellServer(ts *testscript.TestScript, _ bool, args []string) {
	switch args[0] {
	case "kill":
		w.server.Kill()
	case "restart":
		ts.Check(w.server.Restart())
	case "freeze":
		ts.Check(w.server.Freeze())
	default:
		command := make([]any, len(args))
		for i, arg := range args {
			command[i] = arg
		}
		ts.Check(w.server.Do(command...).Err())
	}
}

func unescape(ts *testscript.TestScript, text string) string {
	plain, err := strconv.Unquote(`"` + strings.TrimSpace(text) + `"`)
	ts.Check(err)
	return plain
}

func (w *world) hold(ts *testscript.TestScript, _ bool, args []string) {
	args = append(args, []string{"", "1h", ""}[len(args):]...)
	ttl, err := time.ParseDuration(args[1])
	ts.Check(err)
	client, err := redislease.New(w.rdb, redislease.Options{Owner: "worker " + unescape(ts, args[0]), TTL: ttl, TakeoverDelay: time.Hour, Logger: quiet})
	ts.Check(err)
	ts.Defer(func() { _ = client.Close() })
	ctx, cancel := context.WithTimeout(context.Background(), servertest.Patience)
	defer cancel()
	lease, err := client.Acquire(ctx, unescape(ts, args[0]), redislease.WithManualRenewal(), redislease.WithLabel(unescape(ts, args[2])))
	ts.Check(err)
	w.leases[args[0]] = lease
	ts.Setenv("TOKEN", fmt.Sprint(lease.Token()))
}

func (w *world) release(ts *testscript.TestScript, _ bool, args []string) {
	if err := w.leases[args[0]].Release(context.Background()); !errors.Is(err, redislease.ErrLost) {
		ts.Check(err)
	}
}

func (w *world) save(ts *testscript.TestScript, _ bool, args []string) {
	store, err := fencedstore.NewRedis(w.rdb, fencedstore.Options{Keep: 3})
	ts.Check(err)
	data := []byte(unescape(ts, ts.ReadFile(args[1])))
	_, err = store.Put(context.Background(), fencedstore.Write{Name: unescape(ts, args[0]), Token: 7, Expect: fencedstore.AnyVersion, Data: data})
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[1]+".raw"), data, 0o600))
}

func exitStatus(err error) int {
	var exit *exec.ExitError
	switch {
	case err == nil:
		return 0
	case errors.As(err, &exit):
		return exit.ExitCode()
	}
	return -1
}

func wantStatus(ts *testscript.TestScript, _ bool, args []string) {
	if err := ts.Exec(args[1], args[2:]...); strconv.Itoa(exitStatus(err)) != args[0] {
		ts.Fatalf("got %v; want exit status %s", err, args[0])
	}
}

func await(ts *testscript.TestScript, _ bool, args []string) {
	want := regexp.MustCompile("(?m)" + args[0])
	for start := time.Now(); ts.Exec(args[1], args[2:]...) != nil || !want.MatchString(ts.ReadFile("stdout")); time.Sleep(50 * time.Millisecond) {
		if time.Since(start) > servertest.Patience {
			ts.Fatalf("stdout never matched %s", args[0])
		}
	}
}
