package relay_test

import (
	"fmt"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/testbed/relay"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
)

func TestProxyErrorHidesWhetherTheRequestRan(t *testing.T) {
	each(t, func(r rig) {
		wantError := func(text string) {
			if err := r.incr(); err == nil || err.Error() != text {
				r.Fatalf("got %v, want %s", err, text)
			}
		}
		r.ReplaceReply(relay.Command("incr"), "upstream failure")
		wantError("upstream failure")
		r.AnswerAll("-no upstream host")
		wantError("no upstream host")
		r.Heal()
		r.must(r.incr())
		r.awaitCount("2")
	})
}

func TestBlackHoleOpenSparesNewConnections(t *testing.T) {
	each(t, func(r rig) {
		r.BlackHoleOpen(relay.Both)
		r.incrTimesOut()
		r.must(r.incr())
		r.awaitCount("1")
	})
}

const setBoth = `redis.call('SET', KEYS[1], 1) redis.call('SET', KEYS[2], 1) return KEYS[1]`

func TestShardedSendsAScriptToItsFirstKey(t *testing.T) {
	proxy, shards := servertest.Sharded(t, relay.ShardedConfig{}, 2)
	rdb := servertest.Client(t, shards[0], servertest.Via(proxy))
	pipe := rdb.Pipeline()
	var calls []*redis.Cmd
	for i := range 20 {
		calls = append(calls, pipe.Eval(t.Context(), setBoth, []string{fmt.Sprintf("a{%d}", i), fmt.Sprint("b", i)}))
	}
	if _, err := pipe.Exec(t.Context()); err != nil {
		t.Fatal(err)
	}
	used := map[int]bool{}
	for i, call := range calls {
		shard := proxy.Shard(fmt.Sprint(i))
		used[shard] = true
		if call.Val() != fmt.Sprintf("a{%d}", i) || shards[shard].Do("GET", fmt.Sprint("b", i)).Val() != "1" {
			t.Errorf("script %d answered %v, or did not run on shard %d", i, call.Val(), shard)
		}
	}
	if len(used) != 2 || proxy.Commands()["EVAL"] != 20 {
		t.Errorf("used shards %v for %v", used, proxy.Commands())
	}
	if rdb.Ping(t.Context()).Err() != nil || rdb.Wait(t.Context(), 0, 0).Err() == nil {
		t.Error("want PING answered and WAIT refused")
	}
}

func TestShardedCanRefuseKeysOfSeveralSlots(t *testing.T) {
	proxy, shards := servertest.Sharded(t, relay.ShardedConfig{CrossSlot: true}, 1)
	rdb := servertest.Client(t, shards[0], servertest.Via(proxy))
	if err := rdb.Eval(t.Context(), setBoth, []string{"a{x}", "b{x}"}).Err(); err != nil {
		t.Fatal(err)
	}
	err := rdb.Eval(t.Context(), setBoth, []string{"a", "b"}).Err()
	if !redis.HasErrorPrefix(err, "CROSSSLOT") || len(proxy.CrossSlots()) != 1 {
		t.Fatalf("got %v after the refusals %q, want one CROSSSLOT", err, proxy.CrossSlots())
	}
}
