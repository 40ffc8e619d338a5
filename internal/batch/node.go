package batch

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/pause"
)

var errShardedInfo = fmt.Errorf("%w: %w", errNoInfo, ErrSharded)

const (
	lookEvery = time.Second
	maxLooks  = 8 // in the air at once, for Node.Look
)

// Node is one address, and the watch on whichever server is behind it.
//
// Its first flight waits for a look. After that a look rides with a flight about once
// a second, and whenever a round trip has failed or a connection is new. go-redis can
// dial at the last moment, so any call that may be on a new connection also names the
// server that it expects, and its script does nothing on another (conditions.go).
type Node struct {
	*link
	batcher *Batcher
	rdb     redis.UniversalClient
	spread  *spread                // nil on Cluster
	lastKey atomic.Pointer[string] // on Cluster, one that was routed here

	sent, landed atomic.Int64 // bytes that could grow the server: see memory.go

	mu             sync.Mutex
	server         *Server // nil before the first look
	last           info    // the latest of that server
	asked          time.Time
	redialledAt    time.Time // by lookAfresh
	looking        int
	doubted        bool // a round trip has failed since the last look
	redialled      bool // a connection was made since the last look
	hadError       bool // one has since the server was found, or before any was
	blind          int  // looks in a row that INFO told nothing
	blindFor       time.Duration
	late           []*lateWrites
	replicas       replicas
	evicting, full bool // that was reported
}

// Client returns the client that leads to the node.
func (n *Node) Client() redis.UniversalClient { return n.rdb }

// HasShardChannels reports whether hand-offs are published on shard channels there.
func (n *Node) HasShardChannels() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.last.shardChannels
}

// Doubt says that a connection to the node has broken.
func (n *Node) Doubt() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.doubted, n.hadError = true, true
}

// Look is for a client that holds leases, and may have no call to make. It looks once
// a second if the server could change or evict without a connection breaking, and
// otherwise only after a failure, or to stay well within Memory.
func (n *Node) Look() {
	now := time.Now()
	n.mu.Lock()
	unsteady := n.batcher.cluster != nil || len(n.replicas.all) > 0 || n.last.evicts()
	overdue := n.doubted || n.looking > 0
	due := n.server.watched() && (n.doubted || unsteady && now.Sub(n.asked) >= lookEvery || now.Sub(n.server.LastHeard()) > Memory/3)
	start := due && n.looking < maxLooks
	if start {
		n.looking, n.asked = n.looking+1, now
	}
	n.mu.Unlock()

	if start {
		go func() {
			_, _ = n.lookNow() // a failure leaves the doubt, and so brings the next look
			n.mu.Lock()
			defer n.mu.Unlock()
			n.looking--
		}()
	}
	if key := n.lastKey.Load(); due && overdue && key != nil {
		go n.batcher.findSuccessor(n, *key)
	}
}

// Server returns the server that was last found at the node.
func (n *Node) Server() *Server {
	server, _ := n.identity()
	return server
}

// Verify returns the server that a connection made before now leads to, or nil if it cannot say.
func (n *Node) Verify() *Server {
	n.mu.Lock()
	server, blind := n.server, n.blind > 0
	n.mu.Unlock()
	if !blind {
		server, _ = n.lookNow()
	}
	return server
}

// lookNow looks in a round trip of its own, and returns the node's server.
func (n *Node) lookNow() (*Server, error) { return n.identify(false) }

// identify also probes for a sharding proxy if the server seems to be another, or
// suspect says that it did, since behind one that is what every shard looks like.
func (n *Node) identify(suspect bool) (*Server, error) {
	l := n.newLook()
	execErr := l.send(n.timed(n.rdb, 1))
	n.note(execErr)
	in, err := l.read(execErr)

	n.mu.Lock()
	known := n.server.watched()
	suspect = suspect && known || n.blind > 0 || err == nil && known && n.isMaster(in) && !n.isSame(in)
	n.mu.Unlock()
	if err == nil && n.spread != nil && (n.spread.knownSharded() || suspect && n.spread.sharded(l.info.sent)) {
		err = errShardedInfo
	}
	if err != nil && !errors.Is(err, errNoInfo) && (known || !mayRefuseOnlyTheLook(err)) {
		n.Doubt()
		return nil, err
	}
	return n.learn(in, err), nil
}

// lookAfresh looks on a connection of its own, which finds the address anew. It is for when a
// replica has gone, which may have been promoted while the old master keeps our connections.
func (n *Node) lookAfresh() {
	o := optionsOf(n.rdb)
	if o == nil {
		return
	}
	rdb := redis.NewClient(&redis.Options{
		Network: o.Network, Addr: o.Addr, Dialer: o.Dialer, OnConnect: o.OnConnect, DB: o.DB, Protocol: 2, DisableIdentity: true,
		Username: o.Username, Password: o.Password, CredentialsProvider: o.CredentialsProvider,
		CredentialsProviderContext: o.CredentialsProviderContext, StreamingCredentialsProvider: o.StreamingCredentialsProvider,
		MaxRetries: -1, DialerRetries: 1,
	})
	defer rdb.Close()
	l := n.newLook()
	in, err := l.read(l.send(rdb))
	if _, replID := n.identity(); err == nil && in.master && in.replID2 == replID {
		n.learn(in, nil)
	}
}

// learnOnTheWay takes the result of a look that rode with a flight.
func (n *Node) learnOnTheWay(in *info, err error) {
	n.mu.Lock()
	usual := err == nil && n.blind == 0 && (!n.isMaster(in) || n.isSame(in))
	stillBlind := n.blind > 0 && err != nil
	n.mu.Unlock()
	switch {
	case usual:
		n.learn(in, nil)
	case !stillBlind && (err == nil || errors.Is(err, errNoInfo)):
		_, _ = n.lookNow() // the flight's own calls show any failure
	}
}

// mayRefuseOnlyTheLook reports whether calls may work on a server that gave a look this error.
func mayRefuseOnlyTheLook(err error) bool {
	return isReply(err) && (isRedirect(err) || !notReady.MatchString(err.Error()) && !redis.IsAuthError(err))
}

// isMaster needs mu held. A master that was failed over can go on thinking that it is one.
func (n *Node) isMaster(in *info) bool { return in.master && in.replID != n.server.ousted(in.sent) }

// isSame needs mu held. run_id survives a failover and back. master_replid does not, but
// it also changes when a first replica attaches, which unlike a promotion leaves no second id.
func (n *Node) isSame(in *info) bool {
	return in.runID == n.server.runID && (in.replID == n.last.replID || in.replID2 == "")
}

// learn takes a look's result, or why it told nothing, and returns the node's server.
func (n *Node) learn(in *info, nothing error) *Server {
	var replaced []*Server
	if nothing == nil && in.master && in.replID2 != "" {
		replaced = n.batcher.serversWith(in.replID2, n)
	}

	n.mu.Lock()
	var changes []Change
	switch {
	case nothing != nil:
		n.goBlind(nothing)
	case !n.isMaster(in): // calls will meet READONLY, and go elsewhere
		n.doubted = true
		if n.server == nil {
			n.server, n.last.replID = &Server{node: n, found: in.received}, "none"
		}
	case in.sent.Before(n.last.sent): // a later look has been answered
	case n.server.watched() && n.isSame(in) && !n.server.Replaced():
		changes = n.update(in)
	default:
		changes = append(n.replace(in, replaced), n.update(in)...)
	}
	server := n.server
	if n.spread != nil && time.Since(n.replicas.departed) < Memory && time.Since(n.redialledAt) >= lookEvery {
		n.redialledAt = time.Now()
		go n.lookAfresh()
	}
	n.mu.Unlock()

	for _, change := range changes {
		n.batcher.report(change)
	}
	return server
}

// The methods below need mu held.

func (n *Node) goBlind(why error) {
	if n.server == nil || n.server.watched() {
		n.server = &Server{node: n, found: time.Now()}
	}
	isMiniredis := strings.HasSuffix(why.Error(), "section (server) is not supported") // which nobody deploys
	if n.blind++; n.blind == 1 && !isMiniredis {
		n.batcher.log(slog.LevelWarn, "cannot watch Redis, so a restart, a failover or eviction goes unnoticed; it needs +info, and no sharding proxy", n, slog.Any("error", why))
	}
	n.last, n.replicas, n.doubted, n.asked = info{sent: time.Now()}, replicas{}, false, time.Now()
	if n.blindFor = time.Minute; !errors.Is(why, errNoInfo) { // it may have been a proxy's outage
		n.blindFor = pause.Backoff{First: lookEvery, Max: time.Minute}.After(n.blind)
	}
}

// replace makes a look's server the node's own, in place of any that it replaces on other nodes.
func (n *Node) replace(in *info, replaced []*Server) (changes []Change) {
	if n.server.watched() && !n.server.Replaced() {
		replaced = append(replaced, n.server)
	}
	s := &Server{node: n, runID: in.runID, found: in.received, clock: in.clock}
	if n.server.watched() && in.replID2 == n.last.replID {
		s.promotedOver = in.replID2
	}
	settles := in.young && (n.hadError || len(replaced) > 0)
	for _, old := range replaced {
		settles = settles || in.received.Sub(old.LastHeard()) < Memory
	}
	if settles {
		s.settledAt = in.received.Add(Settling)
	}
	for _, old := range replaced {
		if old.successor.CompareAndSwap(nil, s) && changes == nil {
			changes = []Change{{Kind: Replaced, Server: s}}
		}
	}
	n.server, n.last, n.replicas, n.hadError, n.blind = s, info{}, replicas{used: n.replicas.used}, false, 0
	return changes
}

// update takes a later look at the node's server.
func (n *Node) update(in *info) (changes []Change) {
	changes = n.updateMemory(in)
	if evicting := in.evictsAll(n.batcher.opts.Policy); evicting && !n.evicting {
		n.evicting = true
		n.batcher.log(slog.LevelWarn, "Redis can evict our keys, so it counts as full from 80% of maxmemory; set maxmemory-policy noeviction", n, slog.String("policy", in.policy))
	}
	changes = append(changes, n.replicas.update(in, n.server)...)
	n.last, n.doubted = *in, false
	n.server.noteHeard(in.sent)
	if in.sent.After(n.asked) {
		n.asked = in.sent
	}
	return changes
}
