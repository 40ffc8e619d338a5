package suite

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/fencepost/fencepost/faults/internal/history"
	"github.com/fencepost/fencepost/internal/keys"
)

// Another application uses the workers' Redis as a cache.

const (
	cacheLimit = 32 << 20
	cacheEntry = 64 << 10
	cacheKeys  = cacheLimit / cacheEntry
)

// evictVolatile has the policy that takes the keys of leases first, since they expire soonest.
func evictVolatile(r *round) (history.Time, error) {
	return r.witnessed(kept, func(*witness) (history.Time, error) {
		if err := r.fillCache("volatile-ttl"); err != nil {
			return 0, err
		}
		r.pause(3*ttl, 4*ttl) // a client looks once a second
		at := r.crew.Note("the cache overflows")
		for range 8 {
			if err := r.addToCache(cacheKeys / 4); err != nil {
				return 0, err
			}
			r.pause(0, ttl/4)
		}
		stats, err := r.rig.Server.Info("stats")
		if err == nil && stats["evicted_keys"] == "0" {
			err = errors.New("nothing was evicted")
		}
		return at, err // and the workers must go on while it is full
	})
}

// evictAnyKey takes leases and checkpoints, whole or in part, from a server that counts as full.
func evictAnyKey(r *round) (history.Time, error) {
	server := r.rig.Server
	return r.witnessed(gone, func(w *witness) (history.Time, error) {
		at := history.Now()
		if err := r.fillCache("allkeys-random"); err != nil {
			return 0, err
		}
		for _, worker := range r.crew.Live {
			err := r.awaitOp(at, "worker "+worker.Spec.Process+" to be refused", func(op *history.Op) bool {
				return op.Process == worker.Spec.Process && strings.Contains(op.Out.Err, "near its maxmemory")
			})
			if err != nil {
				return 0, err
			}
		}
		r.crew.Note("the cache overflows")
		for left := 1; left > 0; {
			err := r.addToCache(cacheKeys)
			if err == nil {
				left, err = server.Do("EXISTS", keys.New(keys.DefaultPrefix, "lease").Key(w.lease.Name())).Int()
			}
			if err != nil {
				return 0, err
			}
		}
		r.pause(2*ttl, 3*ttl) // a holder whose key went must have stopped before there is room again
		return r.crew.Note("maxmemory is lifted"), server.Do("CONFIG", "SET", "maxmemory", 0).Err()
	})
}

// fillCache sets a policy, and takes Redis past the 80% at which clients act.
func (r *round) fillCache(policy string) error {
	server := r.rig.Server
	r.crew.Note("a cache fills Redis, under %s", policy)
	err := errors.Join(server.Do("CONFIG", "SET", "maxmemory-policy", policy).Err(), server.Do("CONFIG", "SET", "maxmemory", cacheLimit).Err())
	for err == nil {
		var memory map[string]string
		memory, err = server.Info("memory")
		if used, _ := strconv.Atoi(memory["used_memory"]); err != nil || used > cacheLimit/100*87 {
			break
		}
		err = r.addToCache(cacheKeys / 50)
	}
	return err
}

// addToCache adds entries that expire in an hour.
func (r *round) addToCache(entries int) error {
	rdb := r.rig.Servers().Redis()
	defer rdb.Close()
	pipe, now := rdb.Pipeline(), history.Now()
	for i := range entries {
		key := fmt.Sprint("cache/", now, "/", i)
		pipe.SetRange(r.ctx, key, cacheEntry-100, "x") // which spares sending the value
		pipe.Expire(r.ctx, key, time.Hour)
	}
	if _, err := pipe.Exec(r.ctx); err != nil {
		return fmt.Errorf("fill the cache: %w", err)
	}
	return nil
}
