// Command instructions counts what a grant and its release cost Redis, with
// callgrind. Unlike a time, the count does not depend on what else the machine
// is doing. It needs valgrind and redis-server:
//
//	go run ./test/instructions
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/internal/testbed/child"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/redislease"
)

type load struct {
	names, calls int // in each script call, and how many of those
	fresh        bool
}

var loads = []load{{1, 3000, false}, {64, 100, false}, {1, 3000, true}, {64, 100, true}}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	binary, err := servers.Binary()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "instructions")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	// Each ECHO ends one count, and starts the next.
	socket, counts := filepath.Join(dir, "socket"), filepath.Join(dir, "count")
	server, err := child.Start(exec.Command("valgrind", "-q", "--tool=callgrind", "--callgrind-out-file="+counts, "--dump-before=echoCommand",
		"--toggle-collect=serverCron", "--collect-atstart=yes", // leaves out what depends on how long the run takes
		binary, "--port", "0", "--unixsocket", socket, "--save", "", "--hz", "1"))
	if err != nil {
		return err
	}
	defer server.Kill()
	for range 600 {
		if _, err := os.Stat(socket); err == nil || !pause.For(ctx, 100*time.Millisecond) {
			break
		}
	}
	rdb := redis.NewClient(&redis.Options{Network: "unix", Addr: socket, ReadTimeout: time.Minute})
	defer rdb.Close()
	calls, err := record(ctx, rdb)
	if err != nil {
		return err
	}

	for i, l := range loads {
		if err := calls.repeat(ctx, rdb, load{l.names, 1, l.fresh}, fmt.Sprint("warm", i)); err != nil {
			return err
		}
		if err := calls.repeat(ctx, rdb, l, fmt.Sprint("load", i)); err != nil {
			return err
		}
		total, err := readCount(fmt.Sprint(counts, ".", 2*i+2))
		if err != nil {
			return err
		}
		fmt.Printf("%2d a call, %-12s %7d instructions a grant and release\n",
			l.names, map[bool]string{false: "same names:", true: "new names:"}[l.fresh], total/(l.names*l.calls))
	}
	return nil
}

func readCount(path string) (int, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	m := regexp.MustCompile(`(?m)^(?:summary|totals): (\d+)`).FindSubmatch(text)
	if m == nil {
		return 0, fmt.Errorf("%s has no total", path)
	}
	return strconv.Atoi(string(m[1]))
}

// recorder is a hook that keeps the commands of a real grant and release.
type recorder struct{ commands [][]any }

func record(ctx context.Context, rdb *redis.Client) (*recorder, error) {
	r := &recorder{}
	rdb.AddHook(r)
	leases, err := redislease.New(rdb, redislease.Options{Owner: "worker-1:4242"})
	if err != nil {
		return nil, err
	}
	defer leases.Close()
	nothing := func(context.Context, *redislease.Lease) error { return nil }
	// This loads the scripts. Do would send its request again if that took a second.
	if err := leases.TryDo(ctx, "n", nothing); err != nil {
		return nil, err
	}
	r.commands = nil
	if err := leases.Do(ctx, "n", nothing); err != nil {
		return nil, err
	}
	if len(r.commands) != 2 {
		return nil, fmt.Errorf("a grant and release took these commands: %v", r.commands)
	}
	return r, nil
}

func (*recorder) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (*recorder) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (r *recorder) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			if args := cmd.Args(); cmd.Name() == "evalsha" { // and not a greeting, or a look at the server
				r.commands = append(r.commands, args[:len(args)-1]) // without its conditions
			}
		}
		return next(ctx, cmds)
	}
}

// repeat sends the recorded commands with other names and ids, as a batch would.
func (r *recorder) repeat(ctx context.Context, rdb *redis.Client, l load, run string) error {
	space := keys.New(keys.DefaultPrefix, "lease")
	send := func(recorded, names, own []any) ([]any, error) {
		shared := recorded[4 : len(recorded)-len(own)/l.names]
		return rdb.Do(ctx, slices.Concat(recorded[:2], []any{l.names}, names, shared, own, []any{""})...).Slice()
	}
	for call := range l.calls {
		var names, ids, grants []any
		for i := range l.names {
			name := fmt.Sprint("thread/", i)
			if l.fresh {
				name = fmt.Sprint(run, "/", call, "/", i)
			}
			names, ids = append(names, space.Key(name)), append(ids, fmt.Sprintf("%s%04d%03d", run, call, i))
		}
		tokens, err := send(r.commands[0], names, ids)
		if err != nil {
			return err
		}
		for i, token := range tokens {
			grants = append(grants, ids[i], token)
		}
		released, err := send(r.commands[1], names, grants)
		if err != nil || slices.ContainsFunc(released, func(reply any) bool { return reply != "released" }) {
			return fmt.Errorf("the grants %v got %v: %w", tokens, released, err)
		}
	}
	return rdb.Echo(ctx, "").Err()
}
