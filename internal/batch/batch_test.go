package batch

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/testbed/relay"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
)

func TestMain(m *testing.M) { servertest.Main(m) }

// counting is the real loop around an operation of the test's own.
var counting = func() *Script {
	var source []byte
	for _, file := range []string{"conditions", "failure", "each"} {
		text, err := os.ReadFile("../../lua/lib/" + file + ".lua")
		if err != nil {
			panic(err)
		}
		source = append(source, text...)
	}
	return newScript(func() string {
		return string(source) + "return each(function(key) return redis.call('INCR', key) end, 1, 0)"
	})
}()

func batcher(t *testing.T, rdb redis.UniversalClient) *Batcher {
	t.Helper()
	b, err := New(rdb, Options{})
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func incr(key string) *Op { return &Op{Script: counting, Keys: []string{key}} }

// together sends operations in one flight, and returns their results by key.
func together(b *Batcher, ops ...*Op) map[string]Result {
	results := map[string]Result{}
	for _, op := range ops {
		op.Done = func(r Result) { results[op.Keys[0]] = r }
	}
	b.fly(leg{node: b.only, flight: &flight{}}, ops)
	return results
}

// mixing waits until b has seen one server.
func mixing(t *testing.T, b *Batcher) *Batcher {
	t.Helper()
	servertest.Eventually(t, "a probe that sees one server", b.only.mayMix)
	return b
}

func TestOneKeysErrorFailsOnlyThatKey(t *testing.T) {
	servertest.Each(t, func(t *testing.T, s *servers.Server) {
		rdb := servertest.Client(t, s)
		rdb.LPush(t.Context(), "list", "x")
		got := together(mixing(t, batcher(t, rdb)), incr("a"), incr("list"), incr("b"))
		bad := got["list"]
		if got["a"].Reply != int64(1) || got["b"].Reply != int64(1) || !strings.Contains(fmt.Sprint(bad.Err), "WRONGTYPE") || Transient(bad.Err) {
			t.Fatalf("%+v", got)
		}
	})
}

func TestForbiddenKeyFailsOnlyItself(t *testing.T) {
	s := servertest.Real(t)
	rdb := servertest.Client(t, s)
	rdb.Do(t.Context(), "acl", "setuser", "default", "resetkeys", "~a", "~fencepost:*")
	got := together(mixing(t, batcher(t, rdb)), incr("b"), incr("a"))
	if got["a"].Reply != int64(1) || !redis.IsPermissionError(got["b"].Err) || got["b"].MaybeApplied {
		t.Fatalf("%+v", got)
	}
}

func TestNothingIsResentAndDoubtIsReported(t *testing.T) {
	s := servertest.Real(t)
	via := servertest.Relay(t, s)
	b := batcher(t, servertest.Client(t, s, servertest.Via(via)))

	via.DropReply(relay.Script())
	if r := b.Do(t.Context(), incr("n")); !r.MaybeApplied || !Transient(r.Err) {
		t.Fatalf("after a lost reply: %+v", r)
	}
	if r := b.Do(t.Context(), incr("n")); r.Reply != int64(2) {
		t.Fatalf("the first call did not run exactly once: %+v", r)
	}

	held := via.HoldReply(relay.Script())
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-held.Caught()
		cancel()
	}()
	if r := b.Do(ctx, incr("n")); !r.MaybeApplied || r.Err == nil {
		t.Fatalf("after a cancel in flight: %+v", r)
	}
	held.Release()

	s.Stop()
	if r := batcher(t, servertest.Client(t, s)).Do(t.Context(), incr("n")); r.MaybeApplied || r.Err == nil || !Transient(r.Err) {
		t.Fatalf("with no server: %+v", r)
	}
}
