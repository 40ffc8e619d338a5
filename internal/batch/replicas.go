package batch

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// patienceWithReplica is how long writes wait for one that has fallen behind or gone.
	patienceWithReplica = 5 * time.Second
	// A replica reports its offset once a second, so one that is behind for less may be well.
	reportEvery = time.Second + time.Second/4
	forgetAfter = 10 * time.Minute
	pollEvery   = 100 * time.Millisecond
)

// errReplaced is why a write is unconfirmed when its server stopped being the master
// while it waited. Repeating the write puts it on the new one.
var errReplaced = errors.New("the master was replaced before its replicas had the write")

// replicaInfo is a replica as INFO shows it.
type replicaInfo struct {
	addr   string
	online bool
	offset int64
	silent time.Duration
}

func parseReplica(line string) replicaInfo {
	f := map[string]string{}
	for field := range strings.SplitSeq(line, ",") {
		name, value, _ := strings.Cut(field, "=")
		f[name] = value
	}
	return replicaInfo{f["ip"] + ":" + f["port"], f["state"] == "online", number(f["offset"]), time.Duration(number(f["lag"])) * time.Second}
}

// replica is one that a server has, or lately had.
type replica struct {
	replicaInfo
	target  int64     // the offset by which it shows that it is keeping up
	behind  time.Time // since when it has not; zero if it has
	awaited bool
	leftOut bool // and that was reported
}

// replicas says which of a server's replicas a write waits for, when no number was given (S9).
type replicas struct {
	all      map[string]*replica
	used     bool      // some write has asked
	departed time.Time // when one last went
	refused  time.Time // when WAIT last was
}

func (rs *replicas) update(in *info, server *Server) (changes []Change) {
	shown := map[string]replicaInfo{}
	for _, r := range in.replicas {
		for shown[r.addr].addr != "" { // behind NAT
			r.addr += "+"
		}
		r.online = r.online && r.silent < patienceWithReplica
		if shown[r.addr] = r; rs.all[r.addr] == nil {
			if rs.all == nil {
				rs.all = map[string]*replica{}
			}
			rs.all[r.addr] = &replica{}
		}
	}
	for addr, r := range rs.all {
		wasAwaited := r.awaited
		if r.addr != "" && shown[addr].addr == "" {
			rs.departed = in.received
		}
		r.update(shown[addr], in)
		switch {
		case !r.awaited && !r.leftOut && rs.used && (wasAwaited || r.silent >= patienceWithReplica):
			r.leftOut, changes = true, append(changes, Change{ReplicaLeftOut, server, addr})
		case r.awaited && r.leftOut:
			r.leftOut, changes = false, append(changes, Change{ReplicaBack, server, addr})
		case r.addr == "" && in.received.Sub(r.behind) > forgetAfter:
			delete(rs.all, addr)
		}
	}
	return changes
}

// update takes what a look showed of the replica, which is nothing if it has gone.
func (r *replica) update(shown replicaInfo, in *info) {
	justGone := r.addr != "" && shown.addr == ""
	r.replicaInfo = shown
	switch {
	case r.online && r.offset >= r.target:
		r.awaited, r.behind, r.target = true, time.Time{}, in.offset
	case r.behind.IsZero() || justGone: // it may have been promoted, a moment ago
		r.behind = in.received
	}
	if r.silent >= patienceWithReplica || !r.behind.IsZero() && in.received.Sub(r.behind) >= patienceWithReplica {
		r.awaited, r.target = false, in.offset
	}
}

// count returns how many replicas a write waits for, and how many of them may answer a WAIT soon.
func (rs *replicas) count(now time.Time) (awaited, prompt int) {
	if rs.used = true; now.Sub(rs.refused) < time.Minute {
		return 0, 0
	}
	for _, r := range rs.all {
		if r.awaited {
			awaited++
			if r.online && r.silent < reportEvery {
				prompt++
			}
		}
	}
	return awaited, prompt
}

// have reports whether every replica that is awaited has reached an offset.
func (rs *replicas) have(offset int64) bool {
	for _, r := range rs.all {
		if r.awaited && r.offset < offset {
			return false
		}
	}
	return true
}

// lateWrites is the writes of one round trip that WAIT did not confirm.
type lateWrites struct {
	server *Server
	offset int64 // the master's, by a look that came after them; or -1
	done   func(error)
}

// awaitReplicas calls done once all that a server has written so far is on its replicas,
// apart from those that are left out meanwhile. One goroutine polls for all who wait.
func (n *Node) awaitReplicas(server *Server, done func(error)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.late = append(n.late, &lateWrites{server, -1, done}); len(n.late) == 1 {
		go func() {
			for n.pollReplicas() {
				time.Sleep(pollEvery)
			}
		}()
	}
}

// pollReplicas looks once, and reports whether any writes are still waiting.
func (n *Node) pollReplicas() bool {
	n.mu.Lock()
	asked, waiting := time.Now(), slices.Clone(n.late)
	n.mu.Unlock()
	_, lookErr := n.lookNow()

	outcomes := map[*lateWrites]error{}
	n.mu.Lock()
	for _, w := range waiting {
		if w.offset < 0 {
			w.offset = n.last.offset
		}
		switch {
		case lookErr != nil:
			outcomes[w] = fmt.Errorf("waiting for replicas: %w", lookErr)
		case n.server != w.server || w.server.Replaced() || n.last.sent.Before(asked):
			outcomes[w] = errReplaced
		case n.replicas.have(w.offset):
			outcomes[w] = nil
		}
	}
	n.late = slices.DeleteFunc(n.late, func(w *lateWrites) bool { _, over := outcomes[w]; return over })
	more := len(n.late) > 0
	n.mu.Unlock()

	for w, err := range outcomes {
		w.done(err)
	}
	return more
}
