package doctor

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/relay"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

func patient(t *testing.T, s *servers.Server, edits ...func(*redis.Options)) Patient {
	return Patient{
		Redis: servertest.Client(t, s, edits...),
		Lease: redislease.Options{Prefix: "fencepost", TTL: time.Minute},
		Store: fencedstore.Options{MaxSize: 4 << 20},
		Bound: func(ctx context.Context) (context.Context, context.CancelFunc) {
			return context.WithTimeout(ctx, servertest.Patience)
		},
	}
}

func expect(t *testing.T, p Patient, check string, want Verdict, says string) {
	t.Helper()
	findings := Examine(t.Context(), p)
	for _, f := range findings {
		if f.Check == check && f.Verdict == want && strings.Contains(f.Detail+" "+f.Advice, says) {
			return
		}
	}
	t.Errorf("want %s to be %s and say %q; got %+v", check, want, says, findings)
}

func TestDeploymentNeedsAnotherClient(t *testing.T) {
	t.Parallel()
	expect(t, patient(t, servertest.Real(t, "--cluster-enabled", "yes")), "connection", Fail, "redis.cluster: true")
	expect(t, patient(t, servertest.Sentinel(t, servers.SentinelConfig{}).Sentinels[0]), "connection", Fail, "redis.master_name")
}

func TestDeploymentHangsUpOnHello(t *testing.T) {
	t.Parallel()
	s := servertest.Real(t)
	proxy := servertest.Relay(t, s)
	for range 100 {
		proxy.DropRequest(relay.Command("HELLO"))
	}
	expect(t, patient(t, s, servertest.Via(proxy)), "connection", Fail, "twemproxy")
}

func TestDeploymentDeniesWait(t *testing.T) {
	t.Parallel()
	master, replicas := servertest.Replicated(t, 1)
	if err := master.AddUser("app", "secret", "~*", "+@all", "-wait"); err != nil {
		t.Fatal(err)
	}
	allowed, denied := patient(t, master), patient(t, master, func(o *redis.Options) { o.Username, o.Password = "app", "secret" })
	expect(t, allowed, "replicas", OK, "1 online")
	expect(t, denied, "wait", Warn, "a failover can lose")
	denied.Store.Replicas, denied.Fleet.Replicas = fencedstore.NoReplicas, redislease.NoReplicas
	expect(t, denied, "wait", OK, "not needed")
	expect(t, denied, "replicas", Warn, "Unset store.replicas")
	denied.Lease.Replicas = 1
	expect(t, denied, "wait", Fail, "refuses WAIT")

	allowed.Store.Replicas = 1
	servertest.Eventually(t, "an acknowledgement within WAIT's second", func() bool { return allowed.wait(t.Context()).Verdict == OK })
	replicas[0].Kill()
	expect(t, allowed, "wait", Fail, "too few replicas")
}

func TestDeploymentEvicts(t *testing.T) {
	t.Parallel()
	s := servertest.Real(t, "--maxmemory", "1gb", "--maxmemory-policy", "volatile-lru")
	if err := s.AddUser("app", "secret", "~*", "+@all", "-info"); err != nil {
		t.Fatal(err)
	}
	p, blind := patient(t, s), patient(t, s, func(o *redis.Options) { o.Username, o.Password = "app", "secret" })
	expect(t, p, "watch", OK, "can notice")
	expect(t, blind, "watch", Warn, "+info")
	expect(t, p, "eviction", Warn, "keep live leases")
	p.Store.KeepFor = time.Hour
	expect(t, p, "eviction", Fail, "refuse to add")
	p.Lease.AllowEviction = true
	expect(t, p, "eviction", Warn, "accepts that")
}

func TestDeploymentHasAMasterWithNoSlots(t *testing.T) {
	t.Parallel()
	cluster := servertest.Cluster(t, servers.ClusterConfig{Replicas: 1, NodeTimeout: 2 * time.Second})
	if err := cluster.Nodes.AddUser("app", "secret", "~*", "&*", "+@all", "-ssubscribe"); err != nil && !strings.HasPrefix(cluster.Nodes[0].Version(), "redis 6") {
		t.Fatal(err)
	}
	old, err := cluster.Master("a")
	if err != nil {
		t.Fatal(err)
	}
	old.Kill()
	if _, err := cluster.Master("a"); err != nil {
		t.Fatal(err)
	}
	p := patient(t, old)
	p.Redis = servertest.ClusterClient(t, cluster)
	servertest.Eventually(t, "three masters are examined, and nothing fails", func() bool {
		findings := Examine(t.Context(), p)
		nodes := map[string]bool{}
		for _, f := range findings {
			nodes[f.Node] = true
		}
		return len(nodes) == 4 && !slices.ContainsFunc(findings, func(f Finding) bool { return f.Verdict == Fail })
	})
	if !strings.HasPrefix(old.Version(), "redis 6") {
		p.Redis = servertest.ClusterClient(t, cluster, func(o *redis.ClusterOptions) { o.Username, o.Password = "app", "secret" })
		expect(t, p, "channels", Warn, "+ssubscribe")
	}
}

func TestDeploymentLimitsSize(t *testing.T) {
	t.Parallel()
	s := servertest.Real(t, "--proto-max-bulk-len", "1mb")
	p := patient(t, s)
	expect(t, p, "size", Warn, "proto-max-bulk-len or the proxy's limit, or lower store.max_size: 1MiB gets through")
	p.Store.MaxSize = 1 << 20
	expect(t, p, "size", OK, "1MiB")
	if stored, err := s.Do("KEYS", "fencepost:checkpoint:*").Slice(); err != nil || len(stored) > 0 {
		t.Errorf("the trials stored %v (%v)", stored, err)
	}

	proxy := servertest.Relay(t, s)
	for range 100 {
		proxy.ReplaceReply(func(r relay.Request) bool { return len(strings.Join(r, "")) > 300<<10 }, "ERR max request size exceeded")
	}
	p.Redis = servertest.Client(t, s, servertest.Via(proxy))
	expect(t, p, "size", Warn, "256KiB gets through")
}

func TestDeploymentIsSharded(t *testing.T) {
	t.Parallel()
	for _, config := range []relay.ShardedConfig{{}, {CrossSlot: true}} {
		proxy, shards := servertest.Sharded(t, config, 2)
		expect(t, patient(t, shards[0]), "sharding", OK, "one server")
		p := patient(t, shards[0], servertest.Via(proxy))
		expect(t, p, "sharding", Warn, "several servers")
		expect(t, p, "leases", OK, "")
		expect(t, p, "watch", Warn, "several servers")
		p.Store.Replicas = 1
		expect(t, p, "wait", Fail, "unsupported command")
	}
}
