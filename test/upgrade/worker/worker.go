// Package worker makes the calls that a test asks for, over net/rpc on its
// standard input and output. It is compiled against the release as well as the
// current code, so it may use only the released public API.
package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/rpc"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

// ConfigVariable is the environment variable that holds a Config, as JSON.
const ConfigVariable = "UPGRADE_WORKER"

// Config is what a worker's clients are made from.
type Config struct {
	Addr, Username, Password string
	Owner                    string
	Tokens                   redislease.TokenMode
	TTL                      time.Duration
	Keep                     int
	MaxAttempts              int
}

// None is the argument or the result of a call that has none.
type None struct{}

// Worker has a method for each call. Its leases are known by their Grant.
type Worker struct {
	ctx    context.Context
	owner  string
	leases *redislease.Client
	store  *fencedstore.Redis
	fleet  *fleet.Fleet
	runs   chan Grant

	mu   sync.Mutex
	held map[Grant]*held
}

// Main serves calls until its input ends. Warnings go to standard error.
func Main() {
	if err := serve(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func serve() (err error) {
	var c Config
	if err := json.Unmarshal([]byte(os.Getenv(ConfigVariable)), &c); err != nil {
		return err
	}
	slog.SetLogLoggerLevel(slog.LevelWarn)
	rdb := redis.NewClient(&redis.Options{Addr: c.Addr, Username: c.Username, Password: c.Password})
	w := &Worker{ctx: context.Background(), owner: c.Owner, runs: make(chan Grant), held: map[Grant]*held{}}
	if w.leases, err = redislease.New(rdb, redislease.Options{Owner: c.Owner, Tokens: c.Tokens, TTL: c.TTL}); err != nil {
		return err
	}
	if w.store, err = fencedstore.NewRedis(rdb, fencedstore.Options{Keep: c.Keep}); err != nil {
		return err
	}
	w.fleet, err = fleet.New(rdb, w.leases, "fleet", fleet.Options{MaxAttempts: c.MaxAttempts, Backoff: time.Millisecond})
	if err != nil {
		return err
	}
	if err := rpc.Register(w); err != nil {
		return err
	}
	rpc.ServeConn(struct {
		io.Reader
		io.WriteCloser
	}{exitAtEnd{os.Stdin}, os.Stdout})
	return nil
}

// exitAtEnd ends the process with its input. ServeConn would wait for the calls
// under way, and so outlive a test that has died.
type exitAtEnd struct{ io.Reader }

func (r exitAtEnd) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil {
		os.Exit(0)
	}
	return n, nil
}

// sentinels are the errors that a test can tell apart.
var sentinels = map[string]error{
	"ErrHeld": redislease.ErrHeld, "ErrLost": redislease.ErrLost,
	"ErrFenced": fencedstore.ErrFenced, "ErrConflict": fencedstore.ErrConflict,
	"ErrKeyReused": fencedstore.ErrKeyReused, "ErrNotFound": fencedstore.ErrNotFound,
	"fleet.ErrNotFound": fleet.ErrNotFound, "ErrCancelled": fleet.ErrCancelled,
}

// sent adds the names of err's sentinels to its text, which is all that net/rpc sends.
func sent(err error) error {
	for name, sentinel := range sentinels {
		if errors.Is(err, sentinel) {
			err = fmt.Errorf("%w [%s]", err, name)
		}
	}
	return err
}

// Received turns a call's error back into one that matches this side's sentinels.
func Received(err error) error {
	for name, sentinel := range sentinels {
		if err != nil && strings.Contains(err.Error(), "["+name+"]") {
			err = errors.Join(err, sentinel)
		}
	}
	return err
}
