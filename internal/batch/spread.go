package batch

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/pause"
)

// A proxy can gain a shard while its connections stay up, so a finding of one
// server is checked again this often, and lapses at twice that age.
const recheckAfter = 15 * time.Second

// spread says whether names may share a script, outside a Cluster. They may
// while the last Probe saw one server, and the client has made no connection
// since, which could lead anywhere. Until then each name has its own script,
// which is right behind any proxy and takes no more round trips.
type spread struct {
	rdb   redis.UniversalClient
	probe Probe

	mu       sync.Mutex
	finding  error     // of the last probe
	at       time.Time // when it began; zero before the first
	changes  uint32    // of the pools, then
	probing  bool
	failures int       // probes in a row that could not tell
	next     time.Time // no probe begins sooner
}

// oneServer answers from the last probe, and starts another if that would help.
func (s *spread) oneServer() bool {
	changes, now := poolsOf(s.rdb).changes(), time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	current := !s.at.IsZero() && changes == s.changes
	settled := current && (errors.Is(s.finding, ErrSharded) || s.finding == nil && now.Sub(s.at) < recheckAfter)
	if !settled && !s.probing && now.After(s.next) {
		s.probing = true
		go s.run()
	}
	return current && s.finding == nil && now.Sub(s.at) < 2*recheckAfter
}

// silentProxy reports whether the address is known to be a sharding proxy that
// knows nothing of slots. One that answers CROSSSLOT is a cluster's own.
func (s *spread) silentProxy() bool {
	s.mu.Lock()
	probed, finding := !s.next.IsZero(), s.finding
	s.mu.Unlock()
	if !probed {
		s.oneServer()
	}
	return errors.Is(finding, ErrSharded) && !isReply(finding)
}

func (s *spread) run() {
	at, changes := time.Now(), poolsOf(s.rdb).changes()
	finding := s.probe.Run(context.Background(), s.rdb)
	if finding == nil && changes != poolsOf(s.rdb).changes() { // most likely by the probe's own connection
		at, changes = time.Now(), poolsOf(s.rdb).changes()
		finding = s.probe.Run(context.Background(), s.rdb)
	}
	s.record(finding, at, changes)
}

func (s *spread) record(finding error, at time.Time, changes uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.finding, s.at, s.changes, s.probing = finding, at, changes, false
	wait := 100 * time.Millisecond // however often connections change
	switch {
	case finding == nil:
		s.failures = 0
	case errors.Is(finding, ErrSharded):
		wait = time.Minute
	default:
		s.failures++
		wait = pause.Backoff{First: 2 * wait, Max: time.Minute}.After(s.failures)
	}
	s.next = time.Now().Add(wait)
}

// forget drops a finding of one server, after a sign that it may be out of date.
func (s *spread) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.finding == nil {
		s.at = time.Time{}
	}
}
