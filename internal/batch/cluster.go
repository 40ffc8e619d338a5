package batch

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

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

// Masters returns a Cluster's masters, and false for any other client.
func Masters(ctx context.Context, rdb redis.UniversalClient) (masters []*redis.Client, isCluster bool, err error) {
	cluster, ok := unwrap(rdb).(clusterClient)
	if !ok {
		return nil, false, nil
	}
	var mu sync.Mutex
	err = cluster.ForEachMaster(ctx, func(_ context.Context, node *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		masters = append(masters, node)
		return nil
	})
	return masters, true, err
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
	for i, op := range f.ops {
		node, err := b.cluster.MasterForKey(context.Background(), op.Keys[0])
		if err != nil {
			b.cluster.ReloadState(context.Background())
			for _, op := range f.ops[i:] {
				if op.claim() {
					op.Done(Result{Err: err})
				}
			}
			return
		}
		k, ok := b.nodes.Load(node)
		if !ok {
			k, _ = b.nodes.LoadOrStore(node, b.linkTo(node))
		}
		k.(*link).add(op)
	}
	f.served = true
	entry.note(nil)
}

// follow sends calls where MOVED and ASK pointed.
func (b *Batcher) follow(from leg, redirected []refusal) {
	var unconfirmed []*Op
	confirmed := map[leg][]*Op{}
	var masters []*redis.Client
	for _, r := range redirected {
		if b.opts.Replicas == 0 || !slices.ContainsFunc(r.ops, wantsConfirm) {
			unconfirmed = append(unconfirmed, r.ops...)
			continue
		}
		if masters == nil {
			masters, _, _ = Masters(context.Background(), b.rdb) // with none, the call fails below
		}
		addr, asking := redis.IsAskError(r.err)
		if !asking {
			addr, _ = redis.IsMovedError(r.err)
		}
		node := b.target(masters, addr, asking, r.ops[0].Keys[0])
		if node == nil {
			b.fail(r.ops, fmt.Errorf("the slot is moving to a node that is not known as a master yet: %w", r.err))
			continue
		}
		to := from
		to.node, to.asking = node, asking
		confirmed[to] = append(confirmed[to], r.ops...)
	}
	if len(unconfirmed) > 0 {
		// The cluster client follows redirects itself, to new nodes too, but would part a script from its WAIT.
		b.cluster.ReloadState(context.Background())
		from.node, from.asking = b.rdb, false
		b.fly(from, unconfirmed)
	}
	for to, ops := range confirmed {
		b.fly(to, ops)
	}
}

// target finds the master that a redirect names, or nil.
func (b *Batcher) target(masters []*redis.Client, addr string, asking bool, key string) *redis.Client {
	for _, node := range masters {
		if node.Options().Addr == addr || node.NodeAddress() == addr {
			return node
		}
	}
	if asking {
		return nil
	}
	node, _ := b.cluster.MasterForKey(context.Background(), key) // Masters has just reloaded the map
	return node
}
