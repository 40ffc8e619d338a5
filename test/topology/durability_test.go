package topology_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

func wantOOM(t *testing.T, what string, err error) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), "OOM") || errors.Is(err, fencedstore.ErrUnknownOutcome) {
		t.Fatalf("%s: got %v, want a plain refusal for lack of memory", what, err)
	}
}

// limitMemory takes "1" for a server that is full, and "0" for no limit.
func limitMemory(t *testing.T, s *servers.Server, bytes string) {
	t.Helper()
	must(t, s.Do("CONFIG", "SET", "maxmemory", bytes).Err())
}

func TestAtMaxmemoryHoldersCarryOn(t *testing.T) {
	t.Parallel()
	eachOf(t, topologies, func(t *testing.T, start starter) {
		d := start(t, servers.Config{}, never)
		master, replicas := d.shard(t, "job")
		a, b := d.pair(t, access{}, redislease.Options{Replicas: min(len(replicas), 1)})
		first := a.acquire("job")
		w := a.open(first)
		a.save(w, "kept")
		granted := b.join("job")
		limitMemory(t, master, "1")
		must(t, master.Do("SCRIPT", "FLUSH").Err())

		must(t, first.Renew(a.ctx))
		wantOOM(t, "Put", a.put("job", first.Token(), "refused"))
		wantOOM(t, "Fence", of(a.store.Fence(a.ctx, "job", first.Token())).err)
		b.wantData("job", "kept")
		a.release(first)
		second := granted()
		must(t, second.Renew(b.ctx))
		b.release(second)
		wantOOM(t, "TryAcquire", of(a.leases.TryAcquire(a.ctx, "job")).err)
		del := fencedstore.Write{Name: "job", Token: second.Token(), Expect: 1}
		must(t, of(b.store.Delete(b.ctx, del)).err)

		brief, cancel := context.WithTimeout(a.ctx, 300*time.Millisecond)
		defer cancel()
		wantErr(t, "Acquire", of(a.leases.Acquire(brief, "job")).err, context.DeadlineExceeded)
		limitMemory(t, master, "0")
		wantAbove(t, a.acquire("job"), second)
	})
}

func TestWhatACrashLoses(t *testing.T) {
	t.Parallel()
	for _, appendOnly := range []string{"yes", "no"} {
		t.Run("appendonly "+appendOnly, func(t *testing.T) {
			t.Parallel()
			s := servertest.Real(t, "--appendonly", appendOnly, "--appendfsync", "always")
			a, b := deployment{nodes: servers.Nodes{s}}.pair(t, access{}, redislease.Options{})
			l := a.acquire("job")
			w := a.open(l)
			a.save(w, "saved")
			b.wantHeld(l)
			s.Kill()
			must(t, s.Restart())

			b.wantRefused("job")
			b.wantHeld(l)
			if appendOnly == "yes" {
				b.wantData("job", "saved")
				wantErr(t, "a lower token", b.put("job", l.Token()-1, "stale"), fencedstore.ErrFenced)
			} else {
				wantErr(t, "the next save", of(w.Save(a.ctx, nil)).err, fencedstore.ErrDataLost)
			}
		})
	}
}
