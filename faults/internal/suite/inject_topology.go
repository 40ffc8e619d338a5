package suite

import (
	"errors"
	"fmt"
	"slices"

	"github.com/fencepost/fencepost/faults/internal/history"
	"github.com/fencepost/fencepost/internal/testbed/servers"
)

// killMaster fails over to a replica that was keeping up.
func killMaster(r *round) (history.Time, error) {
	return r.witnessed(kept, func(*witness) (history.Time, error) { return r.failOver() })
}

// lagAndKill loses the leases that the master granted after its replicas were cut
// off. Writes to Redis are still waiting for those replicas when it dies.
func lagAndKill(r *round) (history.Time, error) {
	if err := r.cutOffReplicas(); err != nil {
		return 0, err
	}
	cut := history.Now()
	return r.witnessed(takenBack, func(*witness) (history.Time, error) {
		err := r.awaitOp(cut, "a write that no replica has", func(op *history.Op) bool {
			hangs := op.In.Kind.OnStore() && op.Return == history.Never && history.Now().Sub(max(op.Call, cut)) > ttl/2
			return op.In.Name == names[0] && (hangs || op.Call > cut && op.Is(history.Put, history.OK))
		})
		if err != nil {
			return 0, err
		}
		return r.failOver()
	})
}

// lagAndKillUnacknowledged is the same with Replicas, so that the master may
// acknowledge nothing once it is alone.
func lagAndKillUnacknowledged(r *round) (history.Time, error) {
	return r.witnessed(kept, func(w *witness) (history.Time, error) {
		if err := r.cutOffReplicas(); err != nil {
			return 0, err
		}
		if err := w.unacknowledged(r.ctx); err != nil {
			return 0, err
		}
		return r.failOver()
	})
}

// freezeMaster wakes a master that has been replaced. For a moment it runs the
// requests that it had been sent, but no replica is left to acknowledge them.
func freezeMaster(r *round) (history.Time, error) {
	return r.witnessed(kept, func(*witness) (history.Time, error) {
		old, replicas, err := r.rig.Master(names[0])
		if err != nil {
			return 0, err
		}
		r.crew.Note("SIGSTOP the master %s", old.Addr())
		if err := old.Freeze(); err != nil {
			return 0, err
		}
		master, _, err := r.rig.Master(names[0])
		if err != nil {
			return 0, err
		}
		if err := replicas.Without(master).AwaitInStep(master); err != nil {
			return 0, err
		}
		return r.crew.Note("SIGCONT %s, now that %s is the master", old.Addr(), master.Addr()), old.Thaw()
	})
}

// planFailover has Sentinel replace a master that is well, and goes on taking writes.
func planFailover(r *round) (history.Time, error) {
	return r.witnessed(kept, func(*witness) (history.Time, error) {
		old, replicas, err := r.rig.Master(names[0])
		if err == nil {
			err = replicas.AwaitInStep(old)
		}
		if err != nil {
			return 0, err
		}
		at := r.crew.Note("SENTINEL FAILOVER from %s", old.Addr())
		master, err := r.rig.Sentinel.Failover()
		if err == nil {
			r.crew.Note("%s is the master", master.Addr())
		}
		return at, err
	})
}

// restartReplica is routine maintenance, which may delay a write but not fail it.
func restartReplica(r *round) (history.Time, error) {
	return r.witnessed(kept, func(w *witness) (history.Time, error) {
		master, replica := r.rig.Pair[0], r.rig.Pair[1]
		if err := w.save(r.ctx); err != nil {
			return 0, err
		}
		at := r.crew.Note("SIGKILL the replica")
		replica.Kill()
		saved := make(chan error, 1)
		go func() { saved <- w.save(r.ctx) }()
		if err := r.awaitTrouble(at, ttl, r.crew.Live...); err != nil {
			return 0, err
		}
		if err := errors.Join(replica.RestartEmpty(), servers.Nodes{replica}.Follow(master)); err != nil {
			return 0, err
		}
		return r.crew.Note("the replica is back"), <-saved
	})
}

// cutOffReplicas isolates the first name's master, in the middle of a holder's work.
func (r *round) cutOffReplicas() error {
	master, replicas, err := r.rig.Master(names[0])
	if err != nil {
		return err
	}
	holder, err := r.catch("a holder", func(d doing) bool { return slices.Contains(d.holds, names[0]) })
	if err != nil {
		return err
	}
	r.crew.Note("the replicas of %s stop following it", master.Addr())
	return errors.Join(replicas[0].Lag(), replicas[1].Lag(), holder.Thaw())
}

// failOver kills the first name's master, and waits for another to be elected.
func (r *round) failOver() (history.Time, error) {
	master, replicas, err := r.rig.Master(names[0])
	if err != nil {
		return 0, err
	}
	at := r.crew.Note("SIGKILL the master %s", master.Addr())
	master.Kill()
	if err := errors.Join(replicas[0].CatchUp(), replicas[1].CatchUp()); err != nil {
		return 0, err
	}
	if master, _, err = r.rig.Master(names[0]); err == nil {
		r.crew.Note("%s is the master", master.Addr())
	}
	return at, err
}

// migrate moves a name's slot one key at a time, so that for a while its keys
// are on two nodes.
func migrate(r *round) (history.Time, error) {
	name := oneOf(r.trial, names...)
	m, err := r.rig.Cluster.Migrate(name)
	if err != nil {
		return 0, err
	}
	r.crew.Note("the slot of %q starts to move from %s to %s", name, m.From.Addr(), m.To.Addr())
	if err := m.From.Do("CONFIG", "RESETSTAT").Err(); err != nil {
		return 0, err
	}
	keys, err := m.Keys()
	if err != nil {
		return 0, err
	}
	slices.Sort(keys)
	r.rand.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	for _, key := range keys {
		r.pause(ttl/8, ttl/2)
		r.crew.Note("MIGRATE %s", key)
		if err := m.Move(key); err != nil {
			return 0, err
		}
	}
	if err := r.awaitReply(m.From, "ASK"); err != nil {
		return 0, err
	}
	r.pause(ttl/8, ttl/2)
	err = m.Finish()
	return r.crew.Note("the slot has moved"), err
}

// awaitReply waits until a server has sent the given error since its
// statistics were reset.
func (r *round) awaitReply(server *servers.Server, code string) (err error) {
	waitErr := r.await(fmt.Sprintf("Redis to answer %s", code), func() bool {
		var stats map[string]string
		stats, err = server.Info("errorstats")
		return err != nil || stats["errorstat_"+code] != ""
	})
	return errors.Join(waitErr, err)
}
