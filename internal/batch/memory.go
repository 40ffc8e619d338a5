package batch

import (
	"errors"
	"strings"
	"time"
)

// ErrNearlyFull refuses what would bring a server nearer to evicting keys of ours.
var ErrNearlyFull = errors.New("Redis is near its maxmemory, and would evict leases or checkpoints: " + //nolint:staticcheck // Redis is a proper name
	"free some memory and set maxmemory-policy noeviction, or accept the loss with redis.allow_eviction")

// A byte that is sent can be in the server's input buffer, in Lua and in its key at once.
const bytesPerByte = 3

// evicts reports whether the server removes keys when it is full.
func (in *info) evicts() bool { return in.limit > 0 && in.policy != "noeviction" }

// nearlyFull has the same threshold as lua/lib/conditions.lua.
func (in *info) nearlyFull() bool { return in.evicts() && in.used >= in.limit/10*8 }

// hasEased is well below that, so that memory which hovers there changes nothing.
func (in *info) hasEased() bool { return !in.evicts() || in.used < in.limit/4*3 }

// updateMemory says whether keys must shed their expiry to be safe, and returns any change to report. It needs mu held.
func (n *Node) updateMemory(in *info) []Change {
	in.pinning = strings.HasPrefix(in.policy, "volatile") && (in.nearlyFull() || n.last.pinning && !in.hasEased())
	startsPinning := in.pinning && !n.last.pinning
	if startsPinning {
		n.server.pinsFrom.Store(int64(time.Since(n.server.found)) + 1)
	}
	if n.full = n.full && !startsPinning && !in.hasEased(); in.nearlyFull() {
		return n.fill(in.policy)
	}
	return nil
}

// evictsAll reports whether only refusing to grow can keep a policy's keys safe.
func (in *info) evictsAll(p Policy) bool {
	return in.evicts() && !p.AllowEviction && (p.KeysExpire || !strings.HasPrefix(in.policy, "volatile"))
}

// mayUse is the most memory that the server can need by now, if only we wrote to it:
// what the last look saw, and all that had not landed when it was sent. It needs mu held.
func (n *Node) mayUse() int64 {
	return n.last.used + bytesPerByte*(n.sent.Load()-n.last.landed)
}

// growth is about how many bytes some operations can add to the server.
func growth(ops []*Op) (bytes int64) {
	for _, op := range ops {
		if op.Script.grows {
			bytes += 2 * opWeight
			if !op.Fetches {
				bytes += int64(op.Size)
			}
		}
	}
	return bytes
}

// hasRoom reports whether a large write may be sent. A small one can ask for itself, in its
// script, but the mere input buffer of a large one can cause evictions before that runs.
func (n *Node) hasRoom(p Policy) bool {
	fits := func() bool {
		n.mu.Lock()
		defer n.mu.Unlock()
		return !n.last.evictsAll(p) || !n.last.nearlyFull() && n.mayUse() < n.last.limit
	}
	if fits() {
		return true
	}
	_, _ = n.lookNow() // without a new look, the old one stands
	return fits()
}

// fill returns the change to report, unless it was reported and memory has not fallen since. It needs mu held.
func (n *Node) fill(policy string) []Change {
	if n.full {
		return nil
	}
	n.full = true
	return []Change{{Kind: NearlyFull, Server: n.server, Detail: policy}}
}

// refuseFull reports that a write was refused for want of room, and returns its error.
func (n *Node) refuseFull() error {
	n.mu.Lock()
	changes := n.fill(n.last.policy)
	n.mu.Unlock()
	for _, change := range changes {
		n.batcher.report(change)
	}
	return ErrNearlyFull
}
