// Package rig starts what a round runs on: private servers on loopback, and
// worker processes.
package rig

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/fencepost/fencepost/faults/internal/worker"
	"github.com/fencepost/fencepost/internal/testbed/relay"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/sqlservers"
)

// ErrMissing means that a program which a rig needs is not installed.
var ErrMissing = errors.New("a program is missing")

// How long Sentinel and Cluster wait before they call a master dead.
const (
	hasty  = time.Second
	steady = 15 * time.Second
)

// Redis is a way to run Redis.
type Redis int

// The ways.
const (
	Single   Redis = iota // one server, without persistence
	Durable               // one server that syncs its append-only file before each reply
	Shifted               // one server whose clock can be stepped
	Sentinel              // a master, two replicas and three sentinels
	Cluster               // three masters with two replicas each
	Pair                  // a master and a replica behind one address
	Sharded               // three servers behind a sharding proxy
)

// Layout says which servers a rig has.
type Layout struct {
	Redis     Redis
	Postgres  bool // it keeps the checkpoints
	OwnTables bool // in tables of the workers' own, which are protected
	Streams   bool // and their transactions end with a slow statement
	Steady    bool // no failover is wanted, so a busy machine must not cause one
}

// Rig is the servers of one round. Only the fields of its Layout are set.
type Rig struct {
	Server   *servers.Server
	Sentinel *servers.Sentinel
	Cluster  *servers.Cluster
	Pair     servers.Nodes // the master first
	Address  *relay.Relay  // of the Pair
	Proxy    *relay.Sharded
	Postgres *Postgres

	clock *clock
	stop  []func()
}

// Yard starts rigs. Each gets a new Redis, but PostgreSQL is slow to start, so
// it is emptied and lent again. A Yard is safe for concurrent use.
type Yard struct {
	dir     string
	preload func() (string, error)

	mu   sync.Mutex
	idle []*sqlservers.Server
}

// NewYard returns a Yard that keeps its files in dir.
func NewYard(dir string) *Yard {
	return &Yard{dir: dir, preload: sync.OnceValues(func() (string, error) { return buildPreload(dir) })}
}

// Close stops the idle servers. Every rig must have been stopped.
func (y *Yard) Close() {
	for _, s := range y.idle {
		s.Stop()
	}
}

// Start starts a rig.
func (y *Yard) Start(ctx context.Context, l Layout) (*Rig, error) {
	r := &Rig{}
	var err error
	if l.Postgres {
		err = y.lendPostgres(ctx, r)
	}
	if err == nil {
		err = y.startRedis(r, l)
	}
	if errors.Is(err, servers.ErrNotInstalled) || errors.Is(err, sqlservers.ErrNotInstalled) {
		err = fmt.Errorf("%w: %w", ErrMissing, err)
	}
	if err != nil {
		r.Stop()
		return nil, err
	}
	return r, nil
}

func (y *Yard) startRedis(r *Rig, l Layout) (err error) {
	detection := hasty
	if l.Steady {
		detection = steady
	}
	var config servers.Config
	switch l.Redis {
	case Sentinel:
		if r.Sentinel, err = (servers.SentinelConfig{DownAfter: detection, FailoverTimeout: 3 * detection}).Start(); err == nil {
			r.stop = append(r.stop, r.Sentinel.Stop)
		}
		return err
	case Cluster:
		if r.Cluster, err = (servers.ClusterConfig{Replicas: 2, NodeTimeout: detection}).Start(); err == nil {
			r.stop = append(r.stop, r.Cluster.Stop)
		}
		return err
	case Pair:
		return r.startPair()
	case Sharded:
		return r.startSharded()
	case Durable:
		config.Args = []string{"--appendonly", "yes", "--appendfsync", "always"}
	case Shifted:
		library, err := y.preload()
		if err != nil {
			return err
		}
		if r.clock, config.Env, err = newClock(y.dir, library); err != nil {
			return err
		}
	case Single:
	}
	if r.Server, err = config.Start(); err == nil {
		r.stop = append(r.stop, r.Server.Stop)
	}
	return err
}

func (r *Rig) startPair() (err error) {
	if r.Pair, err = (servers.Config{}).StartReplicated(1); err != nil {
		return err
	}
	r.stop = append(r.stop, r.Pair.Stop)
	if r.Address, err = relay.New(r.Pair[0].Addr()); err == nil {
		r.stop = append(r.stop, r.Address.Close)
	}
	return err
}

func (r *Rig) startSharded() (err error) {
	shards := make(servers.Nodes, 3)
	for i := range shards {
		if shards[i], err = servers.Start(); err != nil {
			return err
		}
		r.stop = append(r.stop, shards[i].Stop)
	}
	if r.Proxy, err = relay.NewSharded(shards.Addrs()...); err == nil {
		r.stop = append(r.stop, r.Proxy.Close)
	}
	return err
}

// Stop stops the rig's servers.
func (r *Rig) Stop() {
	for _, stop := range r.stop {
		stop()
	}
}

// Servers says how to reach the rig directly.
func (r *Rig) Servers() worker.Servers {
	var s worker.Servers
	switch {
	case r.Sentinel != nil:
		s.Addrs, s.MasterName = r.Sentinel.Sentinels.Addrs(), servers.MasterName
	case r.Cluster != nil:
		s.Addrs, s.Cluster = r.Cluster.Nodes.Addrs(), true
	case r.Address != nil:
		s.Addrs = []string{r.Address.Addr()}
	case r.Proxy != nil:
		s.Addrs = []string{r.Proxy.Addr()}
	default:
		s.Addrs = []string{r.Server.Addr()}
	}
	if r.Postgres != nil {
		s.Postgres = r.Postgres.DSN()
	}
	return s
}

// Master returns the Redis that serves a name, and its replicas. If that one is
// dead, it waits for the failover.
func (r *Rig) Master(name string) (master *servers.Server, replicas servers.Nodes, err error) {
	switch {
	case r.Sentinel != nil:
		master, err = r.Sentinel.Master()
		return master, r.Sentinel.Nodes.Without(master), err
	case r.Cluster != nil:
		master, err = r.Cluster.Master(name)
		return master, r.Cluster.Peers(master), err
	}
	return r.Server, nil, nil
}

// StepClock steps the clock of a Shifted server, and checks that TIME shows it.
func (r *Rig) StepClock(seconds int) error {
	if err := r.clock.step(seconds); err != nil {
		return fmt.Errorf("step the clock: %w", err)
	}
	shift := int64(r.clock.seconds)
	earliest := time.Now().Unix() + shift
	told, err := r.Server.Do("TIME").Int64Slice()
	if err != nil {
		return err
	}
	if latest := time.Now().Unix() + shift; told[0] < earliest || told[0] > latest {
		return fmt.Errorf("the preload does not work: the server's clock says %d, not %d", told[0], latest)
	}
	return nil
}
