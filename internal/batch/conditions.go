package batch

import (
	"sync"
	"sync/atomic"
	"time"
)

// trip is one round trip to a node, and what was believed of its server beforehand.
type trip struct {
	node    *Node
	server  *Server
	known   info
	looks   bool // a look rides with it
	waits   bool // a WAIT follows it
	cramped bool // the server may be near to evicting
	sent    time.Time

	connected sync.Once
	written   atomic.Bool // if not, nothing was sent
	newServer bool        // its connection may lead to one
}

// newTrip looks first if nothing is known of the server, or it was replaced on another node.
func (n *Node) newTrip() (*trip, error) {
	n.mu.Lock()
	if n.server == nil || n.server.Replaced() {
		n.mu.Unlock()
		if _, err := n.lookNow(); err != nil {
			return nil, err
		}
		n.mu.Lock()
	}
	defer n.mu.Unlock()
	t := &trip{node: n, server: n.server, known: n.last, sent: time.Now()}
	if n.blind > 0 {
		t.looks = t.sent.Sub(n.asked) >= n.blindFor
	} else {
		mayUse := n.mayUse()
		t.cramped = n.last.evicts() && mayUse >= n.last.limit/10*7
		filling := n.last.evicts() && !n.last.nearlyFull() && 2*mayUse >= n.last.used+n.last.limit
		t.looks = n.doubted || n.redialled || filling || t.sent.Sub(n.asked) >= lookEvery
	}
	if t.looks {
		n.asked, n.redialled = t.sent, false
	}
	return t, nil
}

// connect runs once go-redis has a connection for the trip, which it may have made just now.
func (t *trip) connect() {
	t.written.Store(true)
	if t.known.replID == "" {
		return
	}
	redialled := poolsOf(t.node.rdb).changes() != t.known.changes
	if t.newServer = t.looks || redialled; redialled && !t.looks {
		t.node.mu.Lock()
		defer t.node.mu.Unlock()
		t.node.redialled = true
	}
}

// conditions is a call's last argument, which lua/lib/conditions.lua reads. It is
// spelt out only as go-redis writes it to a connection.
type conditions struct {
	trip *trip
	call *call
}

func (c conditions) MarshalBinary() ([]byte, error) {
	t, op := c.trip, c.call.ops[0]
	t.connected.Do(t.connect)
	var flags []byte
	if c.call.mixed && !t.node.mayMix() || op.Script.joins && !t.node.mayJoin() {
		flags = append(flags, 'a')
	}
	if t.cramped && op.Script.grows && t.known.evictsAll(t.node.batcher.policyOf(op)) {
		flags = append(flags, 'm')
	}
	if t.known.pinning {
		flags = append(flags, 'p')
	}
	if t.sent.Before(t.server.settledAt) {
		flags = append(flags, 's')
	}
	if t.waits {
		flags = append(flags, 'w')
	}
	if t.known.shardChannels {
		flags = append(flags, 'c')
	}
	switch ousted := t.server.ousted(t.sent); {
	case t.newServer || ousted != "":
		return append(flags, " "+t.known.replID+" "+ousted...), nil
	case len(flags) > 0:
		return append(flags, "  "...), nil
	}
	return nil, nil
}

// String is what a hook prints.
func (conditions) String() string { return "[conditions]" }
