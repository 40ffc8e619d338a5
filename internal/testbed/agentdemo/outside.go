package agentdemo

import (
	"context"
	"errors"
	"io"
	"log"
	"log/slog"
	"os"
	"path"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/child"
	"github.com/fencepost/fencepost/redislease"
)

// workerVariable makes this program a worker: "NAME PREFIX STALLS URL". Anyone could read a command line.
const workerVariable = "AGENT_WORKER"

// Outside is the world around a worker. It stands in for a service for payments and
// mail, and one where people approve refunds. It also holds threads at the worst
// moment for a failure: after a side effect, and before its checkpoint.
type Outside struct {
	Redis          *redis.Client
	Prefix, Worker string
	Log            *log.Logger

	store  *fencedstore.Redis
	stalls atomic.Int32  // threads still to hold
	hurry  chan struct{} // closed when the busy tenant's refunds may go through
}

func connect(url, prefix string) (*Outside, error) {
	opts, err := redis.ParseURL(url)
	if err != nil { // the parser's own error may quote a password
		return nil, errors.New("-redis needs a URL such as redis://localhost:6379")
	}
	o := &Outside{Redis: redis.NewClient(opts), Prefix: prefix, Log: log.New(os.Stdout, "", 0), hurry: make(chan struct{})}
	o.store, err = fencedstore.NewRedis(o.Redis, fencedstore.Options{Prefix: prefix, Logger: slog.New(slog.DiscardHandler)})
	return o, err
}

// Serve returns at once, unless Demonstrate started this process. Then it calls work, and exits.
func Serve(work func(context.Context, *Outside) error) {
	words := strings.SplitN(os.Getenv(workerVariable), " ", 4)
	if len(words) < 4 {
		return
	}
	o, err := connect(words[3], words[1])
	if err != nil {
		log.Fatal(err)
	}
	stalls, _ := strconv.Atoi(words[2])
	o.Worker = words[0]
	o.stalls.Store(int32(stalls))
	ctx, shutDown := context.WithCancel(context.Background())
	go func() {
		_, _ = io.CopyN(io.Discard, os.Stdin, 1)
		close(o.hurry)
		child.AwaitParent()
		shutDown()
	}()
	if err := work(ctx, o); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

func (o *Outside) effects() string   { return o.Prefix + ":effects" }
func (o *Outside) approvals() string { return o.Prefix + ":approvals" }

// Approved reports whether a person has approved the thread's refund.
func (o *Outside) Approved(ctx context.Context, thread string) (bool, error) {
	return o.Redis.SIsMember(ctx, o.approvals(), thread).Result()
}

// Send honours idempotency keys: it acts on the first request with each, and on no other.
func (o *Outside) Send(ctx context.Context, thread, key, effect string) error {
	first, err := o.Redis.HSetNX(ctx, o.effects(), key, effect).Result()
	if err == nil && !first {
		o.Log.Printf("%s  repeats %q: the key %s is known, %s", thread, path.Base(key), key, repeated)
	}
	switch {
	case err != nil || path.Base(key) != "refund":
		return err
	case o.stalls.Add(-1) >= 0:
		return o.stall(ctx, thread)
	case strings.HasPrefix(thread, busyTenant):
		o.Log.Printf("%s  %s", thread, slow)
		select {
		case <-o.hurry:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// stall waits for the loss of the lease. Then it plays code that ignores the
// loss, and skips every check that it can.
func (o *Outside) stall(ctx context.Context, thread string) error {
	last, err := o.store.Get(ctx, thread) // this run saved it, so it has this run's token
	if err != nil {
		return err
	}
	o.Log.Printf("%s  %s", thread, stalled)
	<-ctx.Done()
	if lost, ok := errors.AsType[*redislease.LostError](context.Cause(ctx)); ok {
		o.Log.Printf("%s  %s: its lease is lost (%v)", thread, stopped, lost.Reason)
		_, err := o.store.Put(context.WithoutCancel(ctx), fencedstore.Write{Name: thread, Token: last.Token, Expect: fencedstore.AnyVersion, Data: []byte("stale")})
		if fenced, ok := errors.AsType[*fencedstore.FencedError](err); ok {
			o.Log.Printf("%s  %s: token %d is below the fence %d", thread, refused, fenced.Token, fenced.Max)
		} else {
			o.Log.Printf("%s  %s a bare Put with the old token was not fenced: its error is %v", thread, failed, err)
		}
	}
	return context.Cause(ctx)
}
