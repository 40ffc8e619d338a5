package batch

import (
	"sync/atomic"
	"time"
)

const (
	// Settling is how long a new server grants no lease, so that holders can take theirs back.
	Settling = 3 * time.Second
	// Memory is how long after last hearing a server its leases can be taken back.
	Memory = 30 * time.Second
)

// Server is one master, for as long as it has everything that it acknowledged. A
// restart or a failover makes another. The methods of a nil Server answer as for
// one that never changes.
type Server struct {
	node      *Node
	runID     string    // empty if INFO tells nothing
	found     time.Time // when the answer that told of it arrived
	clock     int64     // its own at some moment before that, in Unix microseconds
	settledAt time.Time
	// promotedOver is the replication id of its master, if that was at the same address.
	promotedOver string

	heard     atomic.Int64 // when it last answered, since found
	pinsFrom  atomic.Int64 // since found; 0 unless it has come near to evicting keys that expire
	successor atomic.Pointer[Server]
}

// Node returns the address that led to the server.
func (s *Server) Node() *Node { return s.node }

// SettledAt is when new leases may be accepted from it. For most servers that is zero.
func (s *Server) SettledAt() time.Time {
	if s == nil {
		return time.Time{}
	}
	return s.settledAt
}

// Replaced reports whether another server has been found in its place.
func (s *Server) Replaced() bool { return s != nil && s.successor.Load() != nil }

// Latest returns the last of the servers that replaced it in turn, or itself.
func (s *Server) Latest() *Server {
	for s.Replaced() {
		s = s.successor.Load()
	}
	return s
}

// noteHeard notes that the server has answered a request that was sent at a time.
func (s *Server) noteHeard(at time.Time) {
	if since := int64(at.Sub(s.found)); since > s.heard.Load() {
		s.heard.Store(since)
	}
}

// Outdates reports whether a lease that the server confirmed, to a request sent at a time,
// must be renewed at once: the server is replaced, or has since come near to evicting its key.
func (s *Server) Outdates(sent time.Time) bool {
	if s == nil {
		return false
	}
	pinsFrom := time.Duration(s.pinsFrom.Load())
	return s.Replaced() || pinsFrom != 0 && sent.Sub(s.found) < pinsFrom
}

// LastHeard is when the server last answered.
func (s *Server) LastHeard() time.Time { return s.found.Add(time.Duration(s.heard.Load())) }

// ClockAt returns a time of this machine's on the server's clock, in Unix
// microseconds. It may be early, by up to a round trip, but is never late.
func (s *Server) ClockAt(t time.Time) int64 {
	return s.clock + t.Sub(s.found).Microseconds()
}

// ousted returns the replication id of the master that it was promoted over. For a while
// DNS, a Sentinel or an old connection may still lead to that one, which must not be used.
func (s *Server) ousted(now time.Time) string {
	if s == nil || now.Sub(s.found) > Memory {
		return ""
	}
	return s.promotedOver
}

func (s *Server) watched() bool { return s != nil && s.runID != "" }
