package topology_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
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
	"github.com/fencepost/fencepost/redislease"
)

// behind returns a service that knows s only by the address of a relay with latency.
func behind(t *testing.T, s *servers.Server, edits ...func(*redis.Options)) (*service, *relay.Relay) {
	t.Helper()
	via := servertest.Relay(t, s)
	via.Delay(relay.Both, time.Millisecond)
	rdb := servertest.Client(t, s, append(edits, servertest.Via(via))...)
	return newService(t, rdb, redislease.Options{TTL: ampleTTL}), via
}

func TestDemotedMasterThatKeepsItsConnections(t *testing.T) {
	slow(t)
	old, replicas := servertest.Replicated(t, 1)
	a, address := behind(t, old)
	takeMany(t, a, a, "to fill the pool/")
	l := a.acquire("job")
	w := a.open(l)
	granted := a.join("job")

	must(t, old.HandOver(replicas[0]))
	address.Redirect(replicas[0].Addr())
	must(t, a.put("bare", 1, "with no Writer to retry it"))
	must(t, l.Renew(a.ctx))
	a.save(w, "after")
	a.wantData("job", "after")
	a.release(l)
	wantAbove(t, granted(), l)
}

func TestAnotherCallersNewConnectionSaysNothingOfADemotedMaster(t *testing.T) {
	t.Parallel()
	old, next := servertest.Real(t), servertest.Real(t)
	rdb, address := idleBehind(t, old, 6)
	rdb.AddHook(servertest.AfterPipeline(func(cmd redis.Cmder) {
		if !strings.HasPrefix(cmd.Name(), "eval") { // a connection's greeting is a pipeline too
			return
		}
		other := rdb.Conn() // kept, so the next one is new too
		t.Cleanup(func() { _ = other.Close() })
		_ = other.Ping(t.Context())
	}))
	must(t, old.Do("REPLICAOF", "127.0.0.1", stuck(t, next)).Err())
	address.Redirect(next.Addr())
	must(t, newService(t, rdb, redislease.Options{}).put("job", 1, "with no Writer to retry it"))
}

func TestAnAddressThatLeadsToAReplicaFailsAfterOneNewConnection(t *testing.T) {
	t.Parallel()
	const idle = 3
	replica := servertest.Real(t)
	rdb, _ := idleBehind(t, replica, idle)
	must(t, replica.Do("REPLICAOF", "127.0.0.1", stuck(t, servertest.Real(t))).Err())
	wantErr(t, "Put", newService(t, rdb, redislease.Options{}).put("job", 1, "x"), fencedstore.ErrUnavailable)
	if made := rdb.PoolStats().PipelineStats.Misses - idle; made < 1 || made > 3 { // a slow link may be pinged too
		t.Errorf("%d new connections, want about one", made)
	}
}

// idleBehind returns a client with n idle connections for pipelines, which
// reach s through a relay with latency.
func idleBehind(t *testing.T, s *servers.Server, n int) (*redis.Client, *relay.Relay) {
	via := servertest.Relay(t, s)
	via.Delay(relay.Both, time.Millisecond)
	rdb := servertest.Client(t, s, servertest.Via(via))
	var wg sync.WaitGroup
	for range n {
		wg.Go(func() {
			pipe := rdb.Pipeline()
			pipe.BLPop(t.Context(), time.Minute, "gate")
			_, _ = pipe.Exec(t.Context())
		})
	}
	servertest.Eventually(t, "all are in use", func() bool { return int(rdb.PoolStats().PipelineStats.TotalConns) == n })
	for range n {
		must(t, s.Do("RPUSH", "gate", "open").Err())
	}
	wg.Wait()
	return rdb, via
}

func TestDemotedMastersOldVersionIsNoConflict(t *testing.T) {
	t.Parallel()
	old, next := servertest.Real(t), servertest.Real(t)
	a, address := behind(t, old)
	b, _ := behind(t, next)
	must(t, a.put("job", 1, "first"))
	must(t, b.put("job", 1, "first"))
	must(t, b.put("job", 1, "second"))

	must(t, old.Do("REPLICAOF", "127.0.0.1", stuck(t, next)).Err())
	address.Redirect(next.Addr())
	must(t, of(a.store.Put(a.ctx, fencedstore.Write{Name: "job", Token: 1, Expect: 2, Data: []byte("third")})).err)
	b.wantData("job", "third")
}

// stuck returns a port through which a replica of s never gets its data.
func stuck(t *testing.T, s *servers.Server) string {
	via := servertest.Relay(t, s)
	via.BlackHole(relay.Both)
	_, port, _ := strings.Cut(via.Addr(), ":")
	return port
}

func TestProxysOwnErrors(t *testing.T) {
	t.Parallel()
	a, proxy := behind(t, servertest.Real(t))
	l := a.acquire("job")
	w := a.open(l)
	a.save(w, "first")
	for _, text := range []string{"upstream failure", "ERR Connection timed out"} {
		before := w.Last().Version
		trap := proxy.ReplaceReply(servertest.Operation("store/put"), text)
		a.save(w, text)
		servertest.Receive(t, "the replaced reply", trap.Caught())
		if c := of(a.store.Get(a.ctx, "job")).must(t); c.Version != before+1 || l.Err() != nil {
			t.Fatalf("version %d after %d, and the lease has %v", c.Version, before, l.Err())
		}
	}

	proxy.AnswerAll("no upstream host")
	wantErr(t, "Put", a.put("other", 1, "x"), fencedstore.ErrUnknownOutcome)
	wantErr(t, "TryAcquire", of(a.leases.TryAcquire(a.ctx, "tried")).err, redislease.ErrUnavailable)
	proxy.ResetCounts()
	saved := async(t, func() (int64, error) { return w.Save(a.ctx, []byte("last")) })
	granted := async(t, func() (*redislease.Lease, error) { return a.leases.Acquire(a.ctx, "waited for") })
	servertest.Eventually(t, "many tries", func() bool { return proxy.Commands()["EVALSHA"] > 20 })
	proxy.Heal()
	saved()
	a.wantHeld(granted())
	a.wantData("job", "last")
}

func TestServersOwnSizeLimit(t *testing.T) {
	t.Parallel()
	large := bytes.Repeat([]byte("x"), 7<<20)
	s := servertest.Real(t)
	a, via := behind(t, s)
	limit := func(to string) { must(t, s.Do("CONFIG", "SET", "proto-max-bulk-len", to).Err()) }
	w := a.open(a.acquire("job"))

	limit("1mb")
	_, err := w.Save(a.ctx, large)
	if !errors.Is(err, fencedstore.ErrTooLarge) || errors.Is(err, fencedstore.ErrUnknownOutcome) || !strings.Contains(err.Error(), "proto-max-bulk-len") {
		t.Fatal(err)
	}
	a.save(w, "7 bytes")

	// The limit falls while a write is in doubt, so that it cannot be repeated.
	for landed, hold := range map[int64]func(relay.Match) *relay.Trap{0: via.HoldRequest, 1: via.HoldReply} {
		limit("512mb")
		before := w.Last().Version
		trap := hold(servertest.Operation("store/put"))
		ctx, cancel := context.WithCancel(a.ctx)
		go func() { <-trap.Caught(); cancel() }()
		wantErr(t, "Save", of(w.Save(ctx, large)).err, fencedstore.ErrUnknownOutcome)
		limit("1mb")
		if version := of(w.Save(a.ctx, []byte("7 bytes"))).must(t); version != before+landed+1 {
			t.Fatalf("version %d after %d, with %d between", version, before, landed)
		}
	}
}

func TestIdleConnectionsThatWereDropped(t *testing.T) {
	slow(t)
	for name, timeout := range map[string]time.Duration{"a read timeout": 3 * time.Second, "none": -1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, balancer := behind(t, servertest.Real(t), func(o *redis.Options) { o.ReadTimeout = timeout })
			takeMany(t, a, a, "to fill the pool/")
			balancer.BlackHoleOpen(relay.Both)
			a.wantHeld(of(a.leases.TryAcquire(a.ctx, "job")).must(t))
		})
	}
}

// printer is a hook that prints every command before it is sent, as a tracing hook does.
type printer struct{ servertest.AfterPipeline }

func (printer) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			_, _ = fmt.Fprint(io.Discard, cmd.Args()...)
		}
		return next(ctx, cmds)
	}
}

func TestCredentialsThatCannotBeHadAreAPlainRefusal(t *testing.T) {
	t.Parallel()
	denied := errors.New("the vault is sealed")
	var sealed atomic.Bool
	a, front := behind(t, servertest.Real(t), func(o *redis.Options) {
		o.CredentialsProviderContext = func(context.Context) (string, string, error) {
			return "", "", map[bool]error{true: denied}[sealed.Load()]
		}
	})
	a.rdb.AddHook(printer{})
	for _, when := range []string{"at the first call", "on a server that is known"} {
		sealed.Store(true)
		front.Cut()
		servertest.Eventually(t, "no connection is left", func() bool { return errors.Is(of(a.store.Get(a.ctx, "job")).err, denied) })
		for _, err := range []error{of(a.leases.Acquire(a.ctx, "job")).err, a.put("job", 1, "x")} {
			if !errors.Is(err, denied) || errors.Is(err, fencedstore.ErrUnknownOutcome) || errors.Is(err, redislease.ErrUnavailable) {
				t.Error(when, err)
			}
		}
		sealed.Store(false)
		a.inspect("job")
		must(t, a.put("job", 1, "x"))
	}
}
