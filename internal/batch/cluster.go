package batch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// clusterClient is what we need of a *redis.ClusterClient. Flights go straight
// to a key's master: that is where WAIT must run, reads there are never stale,
// and a hung node then holds up no other.
type clusterClient interface {
	MasterForKey(ctx context.Context, key string) (*redis.Client, error)
	ForEachMaster(ctx context.Context, fn func(context.Context, *redis.Client) error) error
	ReloadState(ctx context.Context)
}

// declaredMasters reloads a Cluster's map, and returns every node that it calls a master.
func declaredMasters(ctx context.Context, cluster clusterClient) (masters []*redis.Client, err error) {
	var mu sync.Mutex
	err = cluster.ForEachMaster(ctx, func(_ context.Context, node *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		masters = append(masters, node)
		return nil
	})
	return masters, err
}

// Masters returns the masters that have a Cluster's slots, and false for any other
// client. A master that was failed over is still called one, with no slots, while it is down.
func Masters(ctx context.Context, rdb redis.UniversalClient) (masters []*redis.Client, isCluster bool, err error) {
	cluster, ok := unwrap(rdb).(clusterClient)
	if !ok {
		return nil, false, nil
	}
	if masters, err = declaredMasters(ctx, cluster); err != nil {
		return nil, true, err
	}
	hasSlots := map[*redis.Client]bool{}
	for i := 0; i < 1<<16 && len(hasSlots) < len(masters); i++ { // the keys of two bytes reach every slot
		master, err := cluster.MasterForKey(ctx, string([]byte{byte(i), byte(i >> 8)}))
		if err != nil { // the slot's master is down, and we cannot tell which that is
			return masters, true, nil //nolint:nilerr // a call to it will say so
		}
		hasSlots[master] = true
	}
	return slices.DeleteFunc(masters, func(m *redis.Client) bool { return !hasSlots[m] }), true, nil
}

// KeyOnEachMaster draws random keys until it has one for each of a Cluster's
// masters. Any other client gets one key.
func KeyOnEachMaster(ctx context.Context, rdb redis.UniversalClient, draw func() string) ([]string, error) {
	const draws = 1 << 18 // enough to hit a master that has only one of the 16,384 slots
	masters, isCluster, err := Masters(ctx, rdb)
	if !isCluster || err != nil {
		return []string{draw()}, err
	}
	cluster, keys := unwrap(rdb).(clusterClient), map[*redis.Client]string{}
	for range draws {
		key := draw()
		master, err := cluster.MasterForKey(ctx, key)
		if err != nil {
			return nil, err
		}
		if keys[master] = key; len(keys) >= len(masters) {
			break
		}
	}
	return slices.Collect(maps.Values(keys)), nil
}

// route passes operations on to their nodes. It is a flight of its own because
// finding a master can need I/O.
func (b *Batcher) route(entry *link, f *flight) {
	var noMap error
	held := map[*Node]bool{}
	for _, op := range f.ops {
		var master *redis.Client
		err := noMap
		if err == nil {
			master, err = b.cluster.MasterForKey(context.Background(), op.Keys[0])
		}
		if err == nil {
			n := b.nodeOf(master)
			n.lastKey.Store(&op.Keys[0])
			if f.whole && !held[n] {
				held[n] = true
				n.normal.hold(1)
				defer n.normal.hold(-1)
			}
			n.add(op)
			continue
		}
		if !errors.Is(err, redis.ErrClusterTopologyUnhealthy) && noMap == nil { // which concerns only that key's slot
			noMap = err
			b.cluster.ReloadState(context.Background())
		}
		if op.claim() {
			op.Done(Result{Err: err})
		}
	}
	if f.served = noMap == nil; f.served {
		entry.note(nil)
	}
}

// nodeOf returns the node of a Cluster's master. Making one forgets those that have long been silent.
func (b *Batcher) nodeOf(master redis.UniversalClient) *Node {
	n, ok := b.nodes.Load(master)
	if !ok {
		for old := range b.eachNode {
			if server, _ := old.identity(); server.Replaced() && time.Since(server.LastHeard()) > forgetAfter {
				b.nodes.Delete(old.rdb)
			}
		}
		n, _ = b.nodes.LoadOrStore(master, b.newNode(master))
	}
	return n.(*Node)
}

func (b *Batcher) eachNode(yield func(*Node) bool) {
	b.nodes.Range(func(_, n any) bool { return yield(n.(*Node)) })
}

func (n *Node) identity() (server *Server, replID string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.server, n.last.replID
}

// serversWith returns the servers of other nodes that have a replication id. A
// replica that is promoted keeps its master's as its second.
func (b *Batcher) serversWith(replID string, except *Node) (servers []*Server) {
	for n := range b.eachNode {
		if n == except {
			continue
		}
		if server, id := n.identity(); id == replID && !server.Replaced() {
			servers = append(servers, server)
		}
	}
	return servers
}

// findSuccessor looks at whichever master now has a key of a node that does not answer.
func (b *Batcher) findSuccessor(silent *Node, key string) {
	b.cluster.ReloadState(context.Background())
	if master, err := b.cluster.MasterForKey(context.Background(), key); err == nil && master != silent.rdb {
		_, _ = b.nodeOf(master).lookNow() // the next Look tries again
	}
}

// follow sends calls where MOVED and ASK pointed.
func (b *Batcher) follow(from leg, redirected []refusal) {
	b.cluster.ReloadState(context.Background())
	masters := sync.OnceValue(func() []*redis.Client {
		masters, _ := declaredMasters(context.Background(), b.cluster) // with none, the call fails below
		return masters
	})
	onward := map[leg][]*Op{}
	for _, r := range redirected {
		to := from
		addr, asking := redis.IsAskError(r.err)
		if !asking {
			addr, _ = redis.IsMovedError(r.err)
		}
		to.node, to.asking = b.nodeAt(addr, masters), asking
		if master, err := b.cluster.MasterForKey(context.Background(), r.ops[0].Keys[0]); to.node == nil && !asking && err == nil && master != from.node.rdb {
			to.node = b.nodeOf(master) // by the map that was just loaded, whose addresses may be translated
		}
		switch {
		case to.node != nil:
		case asking && !slices.ContainsFunc(r.ops, b.needsWait):
			// A master that is importing its first slot may not be in the map. The cluster client
			// can follow the redirect there, but would part a script from its WAIT.
			to.node, to.asking = b.unmapped, false
		default:
			b.fail(from.node, r.ops, fmt.Errorf("%w: %w", errUnmapped, r.err))
			continue
		}
		onward[to] = append(onward[to], r.ops...)
	}
	for to, ops := range onward {
		b.fly(to, ops)
	}
}

func (b *Batcher) needsWait(op *Op) bool {
	replicas, _ := b.replicasFor(op)
	return replicas > 0
}

// nodeAt finds the node that a redirect names, or nil.
func (b *Batcher) nodeAt(addr string, masters func() []*redis.Client) *Node {
	isAt := func(c *redis.Client) bool { return c.Options().Addr == addr || c.NodeAddress() == addr }
	for n := range b.eachNode { // which spares a slot's migration a reload for each call
		if n.alive() && isAt(n.rdb.(*redis.Client)) {
			return n
		}
	}
	if i := slices.IndexFunc(masters(), isAt); i >= 0 {
		return b.nodeOf(masters()[i])
	}
	return nil
}
