//go:build unix

package fencedstore_test

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/child"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

// holderVariable makes the test binary the holder, and gives it its Redis.
const holderVariable = "FENCEPOST_TEST_HOLDER_REDIS"

func TestFrozenHolderCannotOverwriteItsSuccessor(t *testing.T) {
	if addr := os.Getenv(holderVariable); addr != "" {
		beTheHolder(t, addr)
		return
	}
	test := t.Name()
	t.Parallel()
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		holder := servertest.Child(t, child.Self(holderVariable+"="+server.Addr(), "-test.run=^"+test+"$"))
		servertest.Hear(t, &holder.Stdout, "saved\n")
		must(t, holder.Freeze())

		rdb := servertest.Client(t, server)
		store := newStore(t, rdb, fencedstore.Options{})
		ctx, cancel := context.WithTimeout(t.Context(), servertest.Patience)
		defer cancel()
		successor, err := newLeases(t, rdb, redislease.Options{}).Acquire(ctx, name)
		must(t, err)
		save(t, open(t, store, successor), "successor", 2)

		// Its input is waiting when it wakes, so it may run before any of its timers.
		must(t, holder.Stdin.Close())
		must(t, holder.Thaw())
		must(t, holder.Wait(t.Context()))
		wantStored(t, store, 2, "successor")
	})
}

// counted counts the writes that reach a store.
type counted struct {
	fencedstore.Store
	puts atomic.Int64
}

func (c *counted) Put(ctx context.Context, w fencedstore.Write) (int64, error) {
	c.puts.Add(1)
	return c.Store.Put(ctx, w)
}

func beTheHolder(t *testing.T, addr string) {
	rdb := redis.NewClient(&redis.Options{Addr: addr})
	defer rdb.Close()
	store := &counted{Store: newStore(t, rdb, fencedstore.Options{})}
	leases := newLeases(t, rdb, redislease.Options{TTL: 3 * time.Second, TakeoverDelay: 100 * time.Millisecond})
	lease, err := leases.Acquire(t.Context(), name)
	must(t, err)
	w := open(t, store, lease)
	save(t, w, "holder", 1)
	fmt.Println("saved")

	child.AwaitParent() // it is frozen here

	_, err = w.Save(t.Context(), []byte("stale"))
	wantError(t, err, redislease.ErrLost)
	wantError(t, context.Cause(lease.Context()), redislease.ErrLost)
	if n := store.puts.Load(); n != 1 {
		t.Fatalf("the Writer started %d writes; want only the one before the pause", n)
	}
	_, err = store.Put(t.Context(), write(lease.Token(), fencedstore.AnyVersion, "stale"))
	wantError(t, err, fencedstore.ErrFenced)
}
