package batch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/pause"
)

// A proxy can gain a shard while its connections stay up, so a finding of one
// server is checked again this often, and lapses at twice that age.
const recheckAfter = 15 * time.Second

// A finding of one server stands for this long, whatever connections are made, where
// waiting for another probe is the only alternative.
const trustFor = time.Second

// spread says whether an address outside a Cluster is one server. It is while the
// last Probe saw one, and the client has made no connection since, which could lead
// anywhere. Until then each name has its own script, which is right behind any proxy
// and takes no more round trips.
type spread struct {
	rdb   redis.UniversalClient
	probe Probe

	mu        sync.Mutex
	finding   error         // of the last probe
	at        time.Time     // when it began; zero before the first
	changes   uint32        // of the pools, then
	probing   chan struct{} // closed when the probe in the air ends; or nil
	forgotten bool          // something has failed since
	failures  int           // probes in a row that could not tell
	next      time.Time     // no probe begins sooner
}

// oneServer answers from the last probe, and starts another if that would help.
func (s *spread) oneServer() bool {
	changes, now := poolsOf(s.rdb).changes(), time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	current := !s.at.IsZero() && !s.forgotten && changes == s.changes
	settled := current && (errors.Is(s.finding, ErrSharded) || s.finding == nil && now.Sub(s.at) < recheckAfter)
	if !settled && s.probing == nil && now.After(s.next) {
		s.start()
	}
	return current && s.finding == nil && now.Sub(s.at) < 2*recheckAfter
}

// since returns the finding of a probe that began no sooner than a time, and waits for one if it must.
func (s *spread) since(t time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.at.Before(t) {
		if s.probing == nil {
			s.start()
		}
		probing := s.probing
		s.mu.Unlock()
		<-probing
		s.mu.Lock()
	}
	return s.finding
}

// current returns the last finding, and whether it still speaks for every connection.
func (s *spread) current() (bool, error) {
	changes := poolsOf(s.rdb).changes()
	s.mu.Lock()
	defer s.mu.Unlock()
	told := s.finding == nil || errors.Is(s.finding, ErrSharded) || errors.Is(s.finding, ErrUnproven)
	return !s.at.IsZero() && (told && !s.forgotten && changes == s.changes || time.Since(s.at) < trustFor), s.finding
}

// prove returns a current finding, and waits for a probe if there is none.
func (s *spread) prove() error {
	if current, finding := s.current(); current {
		return finding
	}
	return s.since(time.Now().Add(-trustFor))
}

// ProveOneServer returns what a Probe would, outside a Cluster. It sends none while a finding
// that is no older than maxAge speaks for every connection.
func (b *Batcher) ProveOneServer(maxAge time.Duration) error {
	s := b.only.spread
	if current, _ := s.current(); current {
		return s.since(time.Now().Add(-maxAge))
	}
	return s.since(time.Now())
}

// sharded reports whether a probe that began since a time saw several servers.
func (s *spread) sharded(since time.Time) bool { return errors.Is(s.since(since), ErrSharded) }

// knownSharded does not wait for a probe.
func (s *spread) knownSharded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Is(s.finding, ErrSharded) && time.Now().Before(s.next)
}

// vouchForWait returns nil if WAIT, which has no key, reaches the server that has the
// writes. It does behind a cluster's own proxy, which is known by its CROSSSLOT.
func (s *spread) vouchForWait() error {
	switch finding := s.prove(); {
	case errors.Is(finding, ErrUnproven), errors.Is(finding, ErrSharded) && isReply(finding):
		return nil
	case errors.Is(finding, ErrSharded):
		return fmt.Errorf("WAIT has no key, so its answer may be another server's: %w", ErrSharded)
	default:
		return finding
	}
}

// mayMix reports whether different names may share a script. On Cluster they
// would need one slot, which is too rare to look for.
func (n *Node) mayMix() bool { return n.spread != nil && n.spread.oneServer() }

// mayJoin reports whether all the keys of one name are known to share a server.
func (n *Node) mayJoin() bool {
	if n.spread == nil {
		return true
	}
	current, finding := n.spread.current()
	return current && finding == nil
}

// proveJoin is mayJoin, but waits for a probe if that could tell.
func (n *Node) proveJoin() bool { return n.spread == nil || n.spread.prove() == nil }

// start needs mu held.
func (s *spread) start() {
	s.probing = make(chan struct{})
	go s.run()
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
	if finding != nil && errors.Is(s.finding, ErrSharded) { // a probe that could not tell unsays nothing
		finding = s.finding
	}
	s.finding, s.at, s.changes, s.forgotten = finding, at, changes, false
	close(s.probing)
	s.probing = nil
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
	s.forgotten = s.finding == nil
}
