package redislease_test

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/testbed/relay"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

func TestReadyLeavesNothingThatLastsAndTellsNobody(t *testing.T) {
	withPubSub(t, func(r *rig) {
		c := r.client(options{
			Tokens: redislease.TokensCounter, TTL: 24 * time.Hour,
			OnEvent: func(e redislease.Event) { r.Errorf("got the event %v", e.Kind) },
			Trace:   func(_ context.Context, op, _ string) func(int64, error) { r.Errorf("traced %s", op); return nil },
		})
		r.must(c.Ready(r.Context()))
		for status := range c.List(r.Context(), "") {
			r.Errorf("%q is still taken", status.Name)
		}
		for _, key := range r.rdb.Keys(r.Context(), "*").Val() {
			if left := r.rdb.PTTL(r.Context(), key).Val(); left == -1 || left > 90*time.Second {
				r.Errorf("%s expires in %v", key, left)
			}
		}
		r.must(c.Shutdown(r.Context()))
		r.is(c.Ready(r.Context()), redislease.ErrClosed)
	})
}

func TestReadyFailsWherePingPasses(t *testing.T) {
	r := onReal(t)
	c := r.client(options{})
	master := servertest.Real(t)
	for _, fault := range []struct {
		start, end []any
		says       string
	}{
		{[]any{"config", "set", "maxmemory", 1}, []any{"config", "set", "maxmemory", 0}, "OOM"},
		{[]any{"config", "set", "min-replicas-to-write", 1}, []any{"config", "set", "min-replicas-to-write", 0}, "NOREPLICAS"},
		{[]any{"acl", "setuser", "default", "-pexpireat"}, []any{"acl", "setuser", "default", "+pexpireat"}, "run th"},
		{[]any{"replicaof", "127.0.0.1", master.Port()}, []any{"replicaof", "no", "one"}, "READONLY"},
	} {
		r.must(r.rdb.Do(t.Context(), fault.start...).Err())
		r.mentions(c.Ready(t.Context()), fault.says)
		r.must(r.rdb.Do(t.Context(), fault.end...).Err())
		servertest.Eventually(t, "it is ready again", func() bool { return c.Ready(t.Context()) == nil })
	}
	err := r.client(options{Replicas: 1}).Ready(t.Context())
	r.is(err, redislease.ErrUnavailable)
	r.mentions(err, "replica")
}

func TestReadyEndsWithItsContext(t *testing.T) {
	r := onReal(t)
	c, via := r.relayed(options{})
	via.Delay(relay.Both, 5*time.Millisecond)
	r.must(c.Ready(t.Context()))
	via.Hold(relay.Replies)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	r.is(c.Ready(ctx), redislease.ErrUnavailable, context.DeadlineExceeded)
}

func TestReadyTriesEveryMasterOfACluster(t *testing.T) {
	t.Parallel()
	r, cluster := &rig{T: t}, servertest.Cluster(t, servers.ClusterConfig{})
	masters, err := cluster.Masters()
	r.must(err)
	rdb := servertest.ClusterClient(t, cluster)
	for _, rdb := range []redis.UniversalClient{rdb, struct{ redis.UniversalClient }{rdb}} {
		c, err := redislease.New(rdb, options{})
		r.must(err)
		defer c.Close()
		for _, full := range masters {
			r.must(c.Ready(t.Context()))
			r.must(full.Do("config", "set", "maxmemory", 1).Err())
			for range 3 {
				r.mentions(c.Ready(t.Context()), "OOM")
			}
			r.must(full.Do("config", "set", "maxmemory", 0).Err())
		}
	}
}
