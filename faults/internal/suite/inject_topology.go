package suite

import (
	"errors"
	"fmt"
	"slices"

	"github.com/fencepost/fencepost/faults/internal/history"
	"github.com/fencepost/fencepost/internal/servers"
)

// failover cuts off both replicas of the first name's master, lets the workers
// go on, and then kills the master. Without Replicas, what it acknowledged
// meanwhile is lost. With it, nothing may have been acknowledged.
func failover(r *round) (history.Time, error) {
	master, replicas, err := r.rig.Master(names[0])
	if err != nil {
		return 0, err
	}
	cutOff := func() error {
		r.crew.Note("the replicas of %s stop following it", master.Addr())
		return errors.Join(replicas[0].Lag(), replicas[1].Lag())
	}
	kill := func() (history.Time, error) {
		if err := r.awaitOp(history.Now(), "a call to the master that has no replicas", r.unreplicated(history.Now())); err != nil {
			return 0, err
		}
		r.pause(0, ttl/2)
		at := r.crew.Note("SIGKILL the master %s", master.Addr())
		master.Kill()
		if err := errors.Join(replicas[0].CatchUp(), replicas[1].CatchUp()); err != nil {
			return 0, err
		}
		promoted, _, err := r.rig.Master(names[0])
		if err == nil {
			r.crew.Note("%s is the master", promoted.Addr())
		}
		return at, err
	}

	if r.replicas == 0 {
		if err := cutOff(); err != nil {
			return 0, err
		}
		return r.witnessed(false, kill)
	}
	return r.witnessed(true, func() (history.Time, error) {
		if err := cutOff(); err != nil {
			return 0, err
		}
		return kill()
	})
}

// unreplicated matches a sign that the master has taken work on the first name
// that no replica has: an acknowledged write, or with Replicas a call that fails.
func (r *round) unreplicated(since history.Time) func(*history.Op) bool {
	return func(op *history.Op) bool {
		if op.In.Name != names[0] || op.Return == history.Never {
			return false
		}
		if r.replicas == 0 {
			return op.Call > since && op.Is(history.Put, history.OK)
		}
		return op.Out.Result == history.Unknown || op.Out.Result == history.Failed
	}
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
