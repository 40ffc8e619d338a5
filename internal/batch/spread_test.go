package batch

import (
	"errors"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/testbed/relay"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
)

func incrs(n int) (ops []*Op) {
	for i := range n {
		ops = append(ops, incr("key"+strconv.Itoa(i)))
	}
	return ops
}

func TestNamesShareScriptsOnOneServer(t *testing.T) {
	servertest.Each(t, func(t *testing.T, s *servers.Server) {
		via := servertest.Relay(t, s)
		rdb := servertest.Client(t, s, servertest.Via(via))
		b := mixing(t, batcher(t, rdb))
		together(b, incr("load"))
		via.ResetCounts()
		together(b, incrs(10*maxCallOps)...)
		if scripts, trips := via.Commands()["EVALSHA"], via.RoundTrips(); scripts != 10 || trips > 10 {
			t.Fatalf("%d scripts in %d round trips", scripts, trips)
		}
		if left := rdb.Keys(t.Context(), "fencepost:*").Val(); len(left) > 0 {
			t.Fatalf("the probe left %q", left)
		}
	})
}

func TestProbeSeesEveryKindOfProxy(t *testing.T) {
	for name, c := range map[string]relay.ShardedConfig{"tags": {}, "no tags": {IgnoreTags: true}, "CROSSSLOT": {CrossSlot: true}} {
		t.Run(name, func(t *testing.T) {
			proxy, shards := servertest.Sharded(t, c, 2)
			if err := (Probe{}).Run(t.Context(), servertest.Client(t, shards[0], servertest.Via(proxy))); !errors.Is(err, ErrSharded) {
				t.Fatal(err)
			}
		})
	}
}

// The address gains shards while the client believes in one server, and go-redis reconnects without a word.
func TestANewConnectionVoidsTheProbe(t *testing.T) {
	proxy, shards := servertest.Sharded(t, relay.ShardedConfig{}, 2)
	via := servertest.Relay(t, shards[0])
	b := mixing(t, batcher(t, servertest.Client(t, shards[0], servertest.Via(via), func(o *redis.Options) { o.Protocol = 2 })))
	via.Retarget(proxy.Addr())

	servertest.Eventually(t, "an answer", func() bool { return together(b, incrs(100)...)["key0"].Err == nil })
	for _, op := range incrs(100) {
		if key := op.Keys[0]; shards[1-proxy.Shard(key)].Do("EXISTS", key).Val() != int64(0) {
			t.Fatalf("%s was written on the wrong shard", key)
		}
	}
}

func TestWaitProvesNothingBehindAShardingProxy(t *testing.T) {
	proxy, shards := servertest.Sharded(t, relay.ShardedConfig{}, 2)
	b := batcher(t, servertest.Client(t, shards[0], servertest.Via(proxy)))
	first := confirmation{trip: &trip{node: b.only}, wait: redis.NewCmdResult(int64(1), nil)}
	if err := first.shortfall(1); !errors.Is(err, ErrSharded) {
		t.Fatalf("the very first full count: %v", err)
	}
}
