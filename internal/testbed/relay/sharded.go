package relay

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// unreadReplies is how far a client's pipeline may run ahead of its reading.
const unreadReplies = 1 << 14

// ShardedConfig describes a sharding proxy. The zero value hashes a key's {tag}
// if it has one, and never looks at a command's other keys.
type ShardedConfig struct {
	// IgnoreTags hashes the whole key, as Envoy and twemproxy do by default.
	IgnoreTags bool
	// CrossSlot places keys by their Cluster slot, and refuses a command whose
	// keys are in several, as a clustered Redis Enterprise database does.
	CrossSlot bool
	// PassWait sends WAIT to the first server, whichever had the writes.
	PassWait bool
}

// Sharded is one address in front of several servers. It sends each command,
// scripts included, to the shard of its first key, and one without keys to the
// first server. It answers PING itself, and refuses HELLO, WAIT and Pub/Sub.
//
// To add latency or faults, put a Relay in front of it.
type Sharded struct {
	config   ShardedConfig
	targets  []string
	listener net.Listener
	stop     context.CancelFunc
	wg       sync.WaitGroup

	mu         sync.Mutex
	commands   map[string]int
	crossSlots []string // the first key of each
}

// NewSharded starts a sharding proxy for the servers at targets.
func NewSharded(targets ...string) (*Sharded, error) { return ShardedConfig{}.Start(targets...) }

// Start starts a sharding proxy for the servers at targets, on a free loopback port.
func (c ShardedConfig) Start(targets ...string) (*Sharded, error) {
	if len(targets) == 0 {
		return nil, errors.New("relay: a sharding proxy needs a server")
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("relay: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Sharded{config: c, targets: targets, listener: l, stop: stop, commands: map[string]int{}}
	accept(l, &s.wg, func(client net.Conn) { s.serve(ctx, client) })
	return s, nil
}

// Addr returns the address that clients connect to.
func (s *Sharded) Addr() string { return s.listener.Addr().String() }

// Close cuts every connection, and returns when the proxy's goroutines have ended.
func (s *Sharded) Close() {
	_ = s.listener.Close() // fails only the second time
	s.stop()
	s.wg.Wait()
}

// Shard returns the index of the target that key belongs to.
func (s *Sharded) Shard(key string) int {
	if s.config.CrossSlot {
		return Slot(key) % len(s.targets)
	}
	_, rest, _ := strings.Cut(key, "{")
	if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" && !s.config.IgnoreTags {
		key = tag
	}
	return int(sha256.Sum256([]byte(key))[0]) % len(s.targets)
}

// Commands returns how often clients have sent each command, by upper-case name.
func (s *Sharded) Commands() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.commands)
}

// CrossSlots returns the first key of each command that was refused with CROSSSLOT.
func (s *Sharded) CrossSlots() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.crossSlots)
}

// serve handles a client's requests one at a time, which keeps replies in order.
func (s *Sharded) serve(ctx context.Context, client net.Conn) {
	ctx, hangUp := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = client.Close() })
	replies := make(chan []byte, unreadReplies)
	defer close(replies)
	s.wg.Go(func() {
		defer hangUp()
		for reply := range replies {
			_, _ = client.Write(reply) // the reader reports a broken connection
		}
	})

	shards := make([]upstream, len(s.targets))
	in := bufio.NewReaderSize(client, 64<<10)
	for {
		m, err := readMessage(in)
		if err != nil {
			return
		}
		to, reply := s.route(m.request())
		switch {
		case to == everyShard:
			for i := range shards {
				reply = shards[i].ask(ctx, s.targets[i], m.data)
			}
		case reply == nil:
			reply = shards[to].ask(ctx, s.targets[to], m.data)
		}
		replies <- reply
	}
}

const everyShard = -1

// route returns the shard for a request, or the proxy's own reply to it.
func (s *Sharded) route(r Request) (shard int, own []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.commands[r.Command()]++
	switch r.Command() {
	case "PING":
		return 0, []byte("+PONG\r\n")
	case "WAIT":
		if s.config.PassWait {
			return 0, nil
		}
		fallthrough
	case "HELLO", "SUBSCRIBE", "PSUBSCRIBE", "SSUBSCRIBE":
		return 0, errorReply("unsupported command '" + r.Command() + "'")
	case "AUTH", "SELECT":
		return everyShard, nil
	}
	named := r.keys()
	if len(named) == 0 {
		return 0, nil
	}
	if s.config.CrossSlot && slices.ContainsFunc(named, func(key string) bool { return Slot(key) != Slot(named[0]) }) {
		s.crossSlots = append(s.crossSlots, named[0])
		return 0, errorReply("CROSSSLOT Keys in request don't hash to the same slot")
	}
	return s.Shard(named[0]), nil
}

var (
	isKeyless = Command("ACL", "CLIENT", "CLUSTER", "COMMAND", "CONFIG", "DBSIZE", "ECHO", "INFO", "KEYS", "ROLE", "SCAN", "SCRIPT", "TIME")
	isAllKeys = Command("DEL", "EXISTS", "MGET", "TOUCH", "UNLINK")
)

// keys returns the keys that r names.
func (r Request) keys() []string {
	switch {
	case len(r) < 2 || isKeyless(r):
		return nil
	case isAllKeys(r):
		return r[1:]
	case isScript(r) && len(r) > 2:
		n, _ := strconv.Atoi(r[2]) // the server refuses a bad count
		return r[3:][:max(0, min(n, len(r)-3))]
	}
	return r[1:2]
}

// upstream is one client's connection to one shard, made when it is first needed.
type upstream struct {
	conn net.Conn
	in   *bufio.Reader
}

func (u *upstream) ask(ctx context.Context, target string, request []byte) []byte {
	if u.conn == nil {
		conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", target)
		if err != nil {
			return errorReply("no upstream host")
		}
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		*u = upstream{conn, bufio.NewReader(conn)}
	}
	_, _ = u.conn.Write(request) // the read reports a broken connection
	reply, err := readMessage(u.in)
	if err != nil {
		_ = u.conn.Close()
		*u = upstream{}
		return errorReply("upstream failure")
	}
	return reply.data
}
