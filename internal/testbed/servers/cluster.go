package servers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	slotCount  = 16384
	shardCount = 3
)

// ClusterConfig describes a cluster of three masters.
type ClusterConfig struct {
	// Config is for every node.
	Config
	// Replicas is how many each master has.
	Replicas int
	// NodeTimeout is cluster-node-timeout: 15s.
	NodeTimeout time.Duration
}

// Cluster is a Redis Cluster.
type Cluster struct {
	// Shards holds each master with its replicas. A shard's first node is its
	// first master, and starts with a third of the slots.
	Shards []Nodes
	// Nodes is all of them.
	Nodes Nodes
}

// Start returns once every node knows the whole cluster and serves. That takes
// at least the two seconds for which a new master refuses writes.
func (c ClusterConfig) Start() (*Cluster, error) {
	timeout := strconv.FormatInt(cmp.Or(c.NodeTimeout, 15*time.Second).Milliseconds(), 10)
	c.Args = append([]string{
		"--cluster-enabled", "yes", "--cluster-node-timeout", timeout,
		// Let a lagging replica be promoted, and keep every node in its shard.
		"--cluster-replica-validity-factor", "0", "--cluster-allow-replica-migration", "no",
		// A replica is left out of CLUSTER SLOTS until it has been sent something.
		"--repl-ping-replica-period", "1",
	}, c.Args...)
	nodes, err := c.startMany(shardCount * (1 + c.Replicas))
	if err != nil {
		return nil, err
	}
	cluster := &Cluster{Nodes: nodes, Shards: slices.Collect(slices.Chunk(nodes, 1+c.Replicas))}
	if err := cluster.form(); err != nil {
		cluster.Stop()
		return nil, err
	}
	return cluster, nil
}

func (c *Cluster) form() error {
	for i, shard := range c.Shards {
		args := []any{"CLUSTER", "ADDSLOTS"}
		for slot := i * slotCount / shardCount; slot < (i+1)*slotCount/shardCount; slot++ {
			args = append(args, slot)
		}
		if err := shard[0].run(args...); err != nil {
			return err
		}
	}
	for i, s := range c.Nodes {
		if err := s.run("CLUSTER", "SET-CONFIG-EPOCH", len(c.Nodes)-i); err != nil {
			return err
		}
	}
	if err := c.meet(); err != nil {
		return err
	}
	for _, shard := range c.Shards {
		master, err := shard[0].self()
		if err != nil {
			return err
		}
		if err := await(func() error { return shard[1:].run("CLUSTER", "REPLICATE", master.id) }); err != nil {
			return err
		}
	}
	return c.awaitWhole()
}

// meet has every node greet every other. A greeting carries the sender's role
// and offset, which gossip takes up to half the node timeout to spread.
func (c *Cluster) meet() error {
	return c.Nodes.each(func(s *Server) error { return c.Nodes.Without(s).run("CLUSTER", "MEET", host, s.Port()) })
}

// Stop stops every node.
func (c *Cluster) Stop() { c.Nodes.Stop() }

// Options returns go-redis's defaults, with what is needed to reach the cluster.
func (c *Cluster) Options() *redis.ClusterOptions {
	o := c.Nodes[0].Options()
	return &redis.ClusterOptions{Addrs: c.Nodes.Addrs(), Password: o.Password, TLSConfig: o.TLSConfig}
}

// Slot returns a key's slot.
func (c *Cluster) Slot(key string) (int, error) {
	up := c.Nodes.where((*Server).Up)
	if len(up) == 0 {
		return 0, errors.New("servers: every node of the cluster is down")
	}
	return up[0].Do("CLUSTER", "KEYSLOT", key).Int()
}

// Master waits until a node that is up serves key, and returns it. After the
// key's master is killed or frozen, it thus waits for the failover.
func (c *Cluster) Master(key string) (*Server, error) {
	slot, err := c.Slot(key)
	if err != nil {
		return nil, err
	}
	return c.SlotMaster(slot)
}

// SlotMaster is Master for a slot.
func (c *Cluster) SlotMaster(slot int) (*Server, error) {
	return c.Nodes.awaitOne(fmt.Sprint("master of slot ", slot), func(n node) bool { return n.serves(slot) })
}

// Masters waits until each shard has a master that is up, and returns them in
// the order of Shards.
func (c *Cluster) Masters() (masters Nodes, err error) {
	for i, shard := range c.Shards {
		master, err := shard.awaitOne(fmt.Sprint("master of shard ", i), func(n node) bool { return len(n.slots) > 0 })
		if err != nil {
			return nil, err
		}
		masters = append(masters, master)
	}
	return masters, nil
}

// Peers returns the other nodes of s's shard: for a master, its replicas.
func (c *Cluster) Peers(s *Server) Nodes {
	for _, shard := range c.Shards {
		if slices.Contains(shard, s) {
			return shard.Without(s)
		}
	}
	return nil
}

// Failover makes a replica its shard's master, and waits until it is. If the
// old master is up they change places without loss; if not, the replica does not
// wait for the node timeout.
func (c *Cluster) Failover(replica *Server) error {
	var asked time.Time
	return await(func() error {
		self, err := replica.self()
		if err != nil || len(self.slots) > 0 {
			return err
		}
		// A node gives up on a manual failover after five seconds.
		if time.Since(asked) > 6*time.Second {
			args := []any{"CLUSTER", "FAILOVER"}
			if len(c.Peers(replica).where(func(s *Server) bool { return !s.Up() })) > 0 {
				args = append(args, "FORCE")
			}
			if err := replica.run(args...); err != nil {
				return err
			}
			asked = time.Now()
		}
		return fmt.Errorf("%s has not taken over", replica.Addr())
	})
}

// Settle waits until each shard that has replicas has a master, brings back
// whatever is dead, frozen or lagging, and waits until the cluster is whole.
func (c *Cluster) Settle() error {
	if len(c.Nodes) > shardCount {
		if _, err := c.Masters(); err != nil {
			return err
		}
	}
	if err := c.Nodes.revive(); err != nil {
		return err
	}
	return c.awaitWhole()
}

func (c *Cluster) awaitWhole() error {
	var met time.Time
	return await(func() error {
		masters, err := c.Masters()
		if err != nil {
			return err
		}
		for _, master := range masters {
			// An offset of 1 asks only that the replica has been sent something.
			if err := c.Peers(master).each(func(s *Server) error { return s.inStep(master, 1) }); err != nil {
				return err
			}
		}
		err = c.Nodes.each(func(s *Server) error { return c.knowsAll(s, masters) })
		if err != nil && time.Since(met) > 2*time.Second {
			met = time.Now()
			return errors.Join(err, c.meet())
		}
		return err
	})
}

// knowsAll checks that s serves, is linked to every node, and would tell a client of each.
func (c *Cluster) knowsAll(s *Server, masters Nodes) error {
	rdb := s.admin()
	defer func() { _ = rdb.Close() }()
	info, err := rdb.ClusterInfo(context.Background()).Result()
	if err != nil {
		return err
	}
	if !strings.Contains(info, "cluster_state:ok") {
		return fmt.Errorf("%s says that the cluster is down", s.Addr())
	}
	nodes, err := rdb.ClusterNodes(context.Background()).Result()
	if err != nil {
		return err
	}
	// A second greeting can break a link for a moment, and what is published meanwhile is lost.
	if strings.Contains(nodes, "disconnected") || strings.Contains(nodes, "handshake") {
		return fmt.Errorf("%s is not linked to every node", s.Addr())
	}
	ranges, err := rdb.ClusterSlots(context.Background()).Result() //nolint:staticcheck // Redis 6.2 has no CLUSTER SHARDS
	if err != nil {
		return err
	}
	for _, r := range ranges {
		if len(r.Nodes) != len(c.Shards[0]) || !slices.Contains(masters.Addrs(), r.Nodes[0].Addr) {
			return fmt.Errorf("%s says that slot %d is on %v", s.Addr(), r.Start, r.Nodes)
		}
	}
	return nil
}

// node is what a cluster node says of itself.
type node struct {
	id    string
	slots [][2]int // first and last
}

func (n node) serves(slot int) bool {
	return slices.ContainsFunc(n.slots, func(r [2]int) bool { return r[0] <= slot && slot <= r[1] })
}

func (s *Server) self() (node, error) {
	text, err := s.Do("CLUSTER", "NODES").Text()
	if err != nil {
		return node{}, fmt.Errorf("servers: CLUSTER NODES on %s: %w", s.Addr(), err)
	}
	for line := range strings.Lines(text) {
		const flags, firstSlot = 2, 8
		fields := strings.Fields(line)
		if len(fields) < firstSlot || !strings.Contains(fields[flags], "myself") {
			continue
		}
		n := node{id: fields[0]}
		for _, field := range fields[firstSlot:] {
			from, to, _ := strings.Cut(field, "-")
			first, err1 := strconv.Atoi(from)
			last, err2 := strconv.Atoi(cmp.Or(to, from))
			if err1 == nil && err2 == nil { // else it is a note on a migration
				n.slots = append(n.slots, [2]int{first, last})
			}
		}
		return n, nil
	}
	return node{}, fmt.Errorf("servers: %s is missing from its own CLUSTER NODES", s.Addr())
}

// awaitOne waits until exactly one node that is up fits.
func (n Nodes) awaitOne(what string, fits func(node) bool) (found *Server, err error) {
	err = await(func() error {
		all := n.where(func(s *Server) bool {
			if !s.Up() {
				return false
			}
			self, err := s.self()
			return err == nil && fits(self)
		})
		if len(all) != 1 {
			return fmt.Errorf("%d nodes are the %s", len(all), what)
		}
		found = all[0]
		return nil
	})
	return found, err
}
