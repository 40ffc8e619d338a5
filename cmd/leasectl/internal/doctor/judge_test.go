package doctor

import (
	"strings"
	"testing"
	"time"

	"github.com/fencepost/fencepost/internal/testbed/servertest"
)

func TestMain(m *testing.M) { servertest.Main(m) }

// These are the states that a local server cannot be put in.
func TestVerdicts(t *testing.T) {
	const ms, s = time.Millisecond, time.Second
	for _, c := range []struct {
		got  Finding
		want Verdict
		says string
	}{
		{version(t.Context(), info{"redis_version": "4.0.14"}), Fail, "Upgrade"},
		{version(t.Context(), info{"redis_version": "6.0.9"}), Warn, "Upgrade"},
		{version(t.Context(), info{"redis_version": "10.0.0"}), OK, "Redis 10"},
		{version(t.Context(), info{"redis_version": "7.2.4", "valkey_version": "8.1.3"}), OK, "Valkey 8.1.3"},
		{version(t.Context(), info{"redis_version": "4.0.0", "kvrocks_version": "2.13.0"}), OK, "Kvrocks 2.13.0"},
		{version(t.Context(), info{"redis_version": "7.4.3", "garnet_version": "1.0.80"}), Warn, "--lua-transaction-mode"},
		{server{}.eviction(info{"maxmemory_policy": "noeviction", "maxmemory": "100", "used_memory": "95"}, true), Warn, "95%"},
		{judgeClock(-5*s, ms), Warn, "5s behind"},
		{judgeClock(2*s, 1500*ms), OK, "2s ahead"},
		{judgeLatency(ms, 2*ms, 30*s, 20*s), OK, "median 1ms"},
		{judgeLatency(ms, 300*ms, 3*s, 2*s), Warn, "Raise lease.ttl to 5s"},
		{judgeLatency(80*ms, 90*ms, 150*ms, 100*ms), Fail, "Raise lease.ttl to 2s"},
	} {
		if c.got.Verdict != c.want || !strings.Contains(c.got.Detail+c.got.Advice, c.says) {
			t.Errorf("got %+v; want %s and %q", c.got, c.want, c.says)
		}
	}
}
