package suite

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/fencepost/fencepost/faults/internal/history"
	"github.com/fencepost/fencepost/faults/internal/worker"
)

func restartDurable(r *round) (history.Time, error) {
	return r.witnessed(kept, func(*witness) (history.Time, error) { return r.restart(r.rig.Server.Restart) })
}

func restartEmpty(r *round) (history.Time, error) {
	return r.witnessed(takenBack, func(*witness) (history.Time, error) { return r.restart(r.rig.Server.RestartEmpty) })
}

// restartFromSnapshot brings back holders, lines and fences that have long since moved on.
func restartFromSnapshot(r *round) (history.Time, error) {
	if err := r.rig.Server.Do("SAVE").Err(); err != nil {
		return 0, err
	}
	if err := r.awaitWork(r.crew.Note("Redis has saved a snapshot")); err != nil {
		return 0, err
	}
	return r.witnessed(takenBack, func(*witness) (history.Time, error) { return r.restart(r.rig.Server.Restart) })
}

// restart often brings Redis back while leases are still live.
func (r *round) restart(start func() error) (history.Time, error) {
	r.crew.Note("SIGKILL Redis")
	r.rig.Server.Kill()
	r.pause(0, oneOf(r.trial, ttl/10, 2*ttl))
	err := start()
	return r.crew.Note("Redis is back"), err
}

func flush(r *round) (history.Time, error) {
	return r.witnessed(gone, func(*witness) (history.Time, error) {
		return r.crew.Note("FLUSHALL"), r.rig.Server.Do("FLUSHALL").Err()
	})
}

func scriptFlush(r *round) (history.Time, error) {
	server := r.rig.Server
	at := r.crew.Note("SCRIPT FLUSH")
	if err := errors.Join(server.Do("CONFIG", "RESETSTAT").Err(), server.Do("SCRIPT", "FLUSH").Err()); err != nil {
		return 0, err
	}
	return at, r.awaitReply(server, "NOSCRIPT")
}

func freezeRedis(r *round) (history.Time, error) {
	holder, err := r.catch("a holder", doing.holding)
	if err != nil {
		return 0, err
	}
	at := r.crew.Note("SIGSTOP Redis")
	if err := errors.Join(r.rig.Server.Freeze(), holder.Thaw()); err != nil {
		return 0, err
	}
	if err := r.awaitTrouble(at, ttl, r.crew.Live...); err != nil {
		return 0, err
	}
	r.pause(ttl, 2*ttl)
	return r.crew.Note("SIGCONT Redis"), r.rig.Server.Thaw()
}

// maxMemory also checks that renewal and release work throughout.
func maxMemory(r *round) (history.Time, error) {
	w, err := r.newWitness()
	if err != nil {
		return 0, err
	}
	defer w.close()
	server := r.rig.Server
	at := r.crew.Note("maxmemory is reached")
	if err := errors.Join(server.Do("CONFIG", "RESETSTAT").Err(), server.Do("CONFIG", "SET", "maxmemory", 1).Err()); err != nil {
		return 0, err
	}
	if err := r.awaitReply(server, "OOM"); err != nil {
		return 0, err
	}
	r.pause(ttl/2, 2*ttl)
	if err := errors.Join(w.lease.Renew(r.ctx), w.lease.Release(r.ctx)); err != nil {
		return 0, fmt.Errorf("renew and release at maxmemory: %w", err)
	}
	for op := range r.crew.Since(at) {
		mustWork := op.In.Kind == history.Renew || op.In.Kind == history.Release || op.In.Data == worker.RenewFailed
		if mustWork && strings.Contains(op.Out.Err, "OOM") {
			return 0, fmt.Errorf("renewal and release must work at maxmemory: %s: %v", op.Process, op)
		}
	}
	return r.crew.Note("maxmemory is lifted"), server.Do("CONFIG", "SET", "maxmemory", 0).Err()
}

func clockBack(r *round) (history.Time, error) { return r.stepClock(-oneOf(r.trial, 1, 2)) }

func clockForward(r *round) (history.Time, error) {
	return r.stepClock(oneOf(r.trial, 1, 5, 120, 3600))
}

// stepClock keeps a holder frozen across the step, so that a deadline which was
// set by the old clock has to be judged by the new.
func (r *round) stepClock(seconds int) (history.Time, error) {
	holder, err := r.catch("a holder", doing.holding)
	if err != nil {
		return 0, err
	}
	at := r.crew.Note("Redis's clock steps by %v, with %s frozen", time.Duration(seconds)*time.Second, holder.Spec.Process)
	if err := r.rig.StepClock(seconds); err != nil {
		return 0, err
	}
	r.pause(0, 2*ttl)
	r.crew.Note("SIGCONT %s", holder.Spec.Process)
	return at, holder.Thaw()
}
