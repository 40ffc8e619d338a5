package fencedstore_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/relay"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
)

// blind is a write that only its key keeps from being applied twice.
func blind(data string) fencedstore.Write { return write(1, fencedstore.AnyVersion, data) }

func TestS4BareCallsOutlastOneBrokenConnection(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		r := newRig(t, server, fencedstore.Options{})
		var version int64
		for _, drop := range []func(relay.Match) *relay.Trap{r.relay.DropReply, r.relay.DropRequest} {
			for _, call := range []func(){
				func() { version++; put(t, r.store, blind("once"), version) },
				func() { wantStored(t, r.store, version, "once") },
				func() { _, err := r.store.Fence(t.Context(), name, 1); must(t, err) },
				func() { _, err := r.store.History(t.Context(), name, fencedstore.Query{}); must(t, err) },
				func() { version++; _, err := r.store.Delete(t.Context(), blind("")); must(t, err) },
			} {
				trap := drop(relay.Script())
				call()
				servertest.Receive(t, "the connection to break", trap.Caught())
			}
		}
		wantStored(t, r.direct, 4, "")
	})
}

// The first copy is applied and its reply lost. Whatever then stops the second
// must not be reported as if nothing had been written.
func TestS5ErrorsAfterALostReplyAreUnknown(t *testing.T) {
	t.Parallel()
	do := func(args ...any) func(*testing.T, rig) {
		return func(t *testing.T, r rig) { must(t, r.rdb.Do(t.Context(), args...).Err()) }
	}
	for fault, c := range map[string]struct{ start, end func(*testing.T, rig) }{
		"connections refused": {func(_ *testing.T, r rig) { r.relay.Refuse() }, func(_ *testing.T, r rig) { r.relay.Resume() }},
		"rights taken away":   {do("acl", "setuser", "default", "-evalsha", "-eval"), do("acl", "setuser", "default", "+evalsha", "+eval")},
		"record unreadable":   {do("hset", recordKey, "format", 2), do("hset", recordKey, "format", 1)},
	} {
		t.Run(fault, func(t *testing.T) {
			r := newRig(t, servertest.Real(t), fencedstore.Options{})
			w := blind("once")
			trap := r.relay.HoldReply(relay.Script())
			wait := inBackground(t, func() (int64, error) { return r.store.Put(t.Context(), w) })
			servertest.Receive(t, "the save to be applied", trap.Caught())
			c.start(t, r)
			r.relay.Cut()
			_, err := wait()
			w.Key = unknownKey(t, err)

			c.end(t, r)
			put(t, r.store, w, 1)
			wantStored(t, r.direct, 1, "once")
		})
	}
}

func TestS5ResendIsNotRefusedByASuccessor(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		r := newRig(t, server, fencedstore.Options{})
		trap := r.relay.HoldReply(relay.Script())
		wait := inBackground(t, func() (int64, error) { return r.store.Put(t.Context(), write(17, 0, "old")) })
		servertest.Receive(t, "the save to be applied", trap.Caught())
		put(t, r.direct, write(19, 1, "new"), 2)
		r.relay.Cut()
		if version, err := wait(); err != nil || version != 1 {
			t.Fatalf("Put = %d, %v; want the result of its first copy", version, err)
		}
		wantStored(t, r.direct, 2, "new")
	})
}

func TestS5CancelledCallerReturnsAtOnceAndItsRequestActsOnce(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		r := newRig(t, server, fencedstore.Options{}, func(o *redis.Options) { o.ReadTimeout = -1 })
		late := r.relay.HoldRequest(relay.Script())
		ctx, cancel := context.WithCancel(t.Context())
		w := blind("first")
		wait := inBackground(t, func() (int64, error) { return r.store.Put(ctx, w) })
		servertest.Receive(t, "the save to leave", late.Caught())
		cancel()
		_, err := wait()
		wantError(t, err, context.Canceled)

		w.Key = unknownKey(t, err)
		put(t, r.store, w, 1)
		put(t, r.store, blind("second"), 2)
		late.Release()
		servertest.Receive(t, "the late copy to run", late.Answered())
		wantStored(t, r.direct, 2, "second")
	})
}

// The request has left the queue, and waits for a connection, when its caller
// gives up and uses the slice for something else.
func TestSliceIsNotReadAfterACancelledCallReturns(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		direct := newStore(t, servertest.Client(t, server), fencedstore.Options{})
		for i, call := range []func(context.Context, *fencedstore.Redis, *fencedstore.Writer, []byte) (int64, error){
			func(ctx context.Context, s *fencedstore.Redis, _ *fencedstore.Writer, data []byte) (int64, error) {
				return s.Put(ctx, fencedstore.Write{Name: name, Token: 1, Data: data})
			},
			func(ctx context.Context, _ *fencedstore.Redis, w *fencedstore.Writer, data []byte) (int64, error) {
				return w.Save(ctx, data)
			},
		} {
			link := servertest.Relay(t, server)
			store := newStore(t, servertest.Client(t, server, servertest.Via(link)), fencedstore.Options{})
			w := open(t, store, fencedstore.Static(name, 1))
			handshake := link.HoldRequest(relay.Command("hello"))
			link.Cut()

			ctx, cancel := context.WithCancel(t.Context())
			data := []byte("as it was")
			wait := inBackground(t, func() (int64, error) { return call(ctx, store, w, data) })
			servertest.Receive(t, "a new connection", handshake.Caught())
			cancel()
			_, err := wait()
			unknownKey(t, err)
			copy(data, "scribbled")
			handshake.Release()
			servertest.Eventually(t, "the save to land", func() bool {
				c, _ := direct.Get(t.Context(), name)
				return c.Version > int64(i)
			})
			wantStored(t, direct, int64(i+1), "as it was")
		}
	})
}

func TestS4BatchesActOnceThroughFaults(t *testing.T) {
	t.Parallel()
	isBatch := func(req relay.Request) bool { return relay.Script()(req) && req[2] != "2" }
	for fault, inject := range map[string]func(rig) <-chan struct{}{
		"reply lost":      func(r rig) <-chan struct{} { return r.relay.DropReply(isBatch).Caught() },
		"delivered twice": func(r rig) <-chan struct{} { return r.relay.Duplicate(isBatch).Answered() },
		"scripts flushed": func(r rig) <-chan struct{} {
			reloaded := r.relay.Record(relay.Command("eval"))
			r.rdb.ScriptFlush(context.Background())
			return reloaded.Answered()
		},
	} {
		t.Run(fault, func(t *testing.T) {
			servertest.Each(t, func(t *testing.T, server *servers.Server) {
				const writers = 16
				r := newRig(t, server, fencedstore.Options{})
				r.relay.Delay(relay.Replies, time.Millisecond)
				var stop atomic.Bool
				var wg sync.WaitGroup
				defer wg.Wait()
				defer stop.Store(true)
				for i := range writers {
					wg.Go(func() {
						if err := countUp(t.Context(), r.store, strconv.Itoa(i), &stop); err != nil {
							t.Error(err)
						}
					})
				}
				servertest.Eventually(t, "saves to be under way", func() bool { return r.relay.RoundTrips() > 10 })
				servertest.Receive(t, "the fault to meet a batch", inject(r))
			})
		})
	}
}

// countUp saves with no version check until told to stop, and fails if a save
// is lost or applied twice.
func countUp(ctx context.Context, s fencedstore.Store, name string, stop *atomic.Bool) error {
	for n := int64(1); ; n++ {
		last := stop.Load()
		w := fencedstore.Write{Name: name, Token: 1, Expect: fencedstore.AnyVersion, Data: []byte(fmt.Sprint(n))}
		version, err := s.Put(ctx, w)
		if err != nil || version != n {
			return fmt.Errorf("save %d = version %d, %w", n, version, err)
		}
		if last {
			return nil
		}
	}
}

func TestRedisDownIsAQuickErrorAndWriterRidesItOut(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		failures := make(chan error, 1000)
		store := newStore(t, servertest.Client(t, server), fencedstore.Options{OnEvent: func(e fencedstore.Event) {
			if e.Err != nil {
				failures <- e.Err
			}
		}})
		w := open(t, store, fencedstore.Static(name, 1))
		if server.Real() {
			must(t, server.Do("save").Err())
		}
		server.Kill()

		cold := newStore(t, servertest.Client(t, server), fencedstore.Options{})
		_, err := cold.Put(t.Context(), blind("never sent"))
		wantError(t, err, fencedstore.ErrUnavailable)
		wantOtherError(t, err, fencedstore.ErrUnknownOutcome)
		_, err = cold.Get(t.Context(), name)
		wantError(t, err, fencedstore.ErrUnavailable)
		wantOtherError(t, err, fencedstore.ErrNotFound)

		wait := inBackground(t, func() (int64, error) { return w.Save(t.Context(), []byte("patient")) })
		wantError(t, servertest.Receive(t, "a failed try", failures), fencedstore.ErrUnavailable)
		must(t, server.Restart())
		_, err = wait()
		must(t, err)
		wantStored(t, store, 1, "patient")
	})
}

func TestErrorsThatCannotHealAreNotRetried(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t, servers.Config{Password: "right"})
	for says, password := range map[string]string{"WRONGPASS": "wrong", "NOAUTH": "", "closed": "right"} {
		t.Run(says, func(t *testing.T) {
			// Redis hangs up after some refusals, so each call has a connection of its own.
			store := func() *fencedstore.Redis {
				rdb := redis.NewClient(&redis.Options{Addr: server.Addr(), Password: password})
				if t.Cleanup(func() { _ = rdb.Close() }); says == "closed" {
					must(t, rdb.Close())
				}
				return newStore(t, rdb, fencedstore.Options{})
			}
			_, openErr := fencedstore.Open(t.Context(), store(), fencedstore.Static(name, 1))
			_, putErr := store().Put(t.Context(), blind("refused"))
			wantMessage(t, openErr, says)
			for _, err := range []error{openErr, putErr} {
				wantOtherError(t, err, fencedstore.ErrUnavailable, fencedstore.ErrUnknownOutcome)
			}
		})
	}
}

func TestS5ScriptThatFailsHalfwayIsUnknown(t *testing.T) {
	t.Parallel()
	rdb := servertest.Client(t, servertest.Real(t))
	must(t, rdb.Do(t.Context(), "acl", "setuser", "default", "-pexpire").Err())
	store := newStore(t, rdb, fencedstore.Options{KeepFor: time.Hour})
	w := blind("applied")
	_, err := store.Put(t.Context(), w)
	w.Key = unknownKey(t, err)
	put(t, store, w, 1)
}

func TestFullOrReadOnlyRedisRefusesCleanly(t *testing.T) {
	t.Parallel()
	rdb := servertest.Client(t, servertest.Real(t))
	store := newStore(t, rdb, fencedstore.Options{})
	first := write(1, 0, "kept")
	first.Key = "first"
	put(t, store, first, 1)
	wantRefusal := func(says string) {
		t.Helper()
		_, putErr := store.Put(t.Context(), write(2, 1, "refused"))
		_, fenceErr := store.Fence(t.Context(), name, 2)
		for _, err := range []error{putErr, fenceErr} {
			wantMessage(t, err, says)
			wantError(t, err, fencedstore.ErrUnavailable)
			wantOtherError(t, err, fencedstore.ErrUnknownOutcome)
		}
		wantStored(t, store, 1, "kept")
		put(t, store, first, 1) // an unknown outcome can still be settled
	}

	must(t, rdb.Do(t.Context(), "replicaof", "127.0.0.1", servertest.Mini(t).Port()).Err())
	wantRefusal("READONLY")
	must(t, rdb.Do(t.Context(), "replicaof", "no", "one").Err())

	must(t, rdb.ConfigSet(t.Context(), "maxmemory", "1").Err())
	wantRefusal("OOM")
	_, err := store.Delete(t.Context(), write(1, 1, "")) // the way to make room
	must(t, err)
	wantStored(t, store, 2, "")
}

// The window is stored in two parts. Whichever a copy's key is in, it must be
// found until it is 64 writes old.
func TestS4LateCopyIsKnownForExactly64Writes(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		r := newRig(t, server, fencedstore.Options{})
		w := open(t, r.store, fencedstore.Static(name, 1))
		var copies []*relay.Trap
		for version := int64(1); version <= 82; version++ {
			copies = append(copies, r.relay.Record(relay.Script()))
			save(t, w, "x", version)
			for age, want := range map[int64]string{0: "repeated", 20: "repeated", 63: "repeated", 64: "conflict"} {
				if age >= version {
					continue
				}
				number := version
				if want == "repeated" {
					number -= age
				}
				reply, err := copies[version-age-1].Replay()
				if want = fmt.Sprintf("%s\r\n:%d\r\n", want, number); err != nil || !strings.HasSuffix(reply, want) {
					t.Fatalf("at version %d, a copy %d writes old got %q, %v; want %q", version, age, reply, err, want)
				}
			}
		}
	})
}
