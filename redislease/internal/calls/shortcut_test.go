package calls

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/lua"
)

// Random sequences seldom keep one plain lease for long, so this tries its edges.
func TestRenewalShortcutMatchesTheGeneralWay(t *testing.T) {
	t.Parallel()
	servertest.Each(t, func(t *testing.T, s *servers.Server) {
		const id, since = "000000000001", int64(1798199309999) // a millisecond before the key's expiry steps
		rdb, source := servertest.Client(t, s), lua.Script("lease/renew")
		short := redis.NewScript(fmt.Sprintf(sandbox, source))
		general := redis.NewScript(fmt.Sprintf(sandbox, strings.Replace(source, "and plainRenew,", "and nil,", 1)))
		if short.Hash() == general.Hash() {
			t.Fatal("the shortcut was not taken out")
		}
		renew := func(script *redis.Script, state string, token, now int64) string {
			rdb.HSet(t.Context(), "name", "s", state)
			out, err := script.Run(t.Context(), rdb, []string{"name"}, id, token, "", now/1000, now%1000*1000, "").Result()
			if err != nil {
				t.Fatal(err)
			}
			return fmt.Sprint(out, rdb.HGetAll(t.Context(), "name").Val())
		}
		for _, flags := range []string{"1h---", "1p---", "1r---", "1hk--", "1h--t"} {
			for _, token := range []int64{since * 1000, (since + 25_000) * 1000} {
				for _, after := range []int64{-1, 0, 1, 10_000, 29_999, 30_000} {
					for _, stored := range []string{fmt.Sprint(id, " ", token), fmt.Sprint(id, " ", token+1), fmt.Sprint("000000000002 ", token)} {
						state := fmt.Sprint(flags, " ", stored, " 30000 10000 ", since)
						if got, want := renew(short, state, token, since+after), renew(general, state, token, since+after); got != want {
							t.Fatalf("%d ms after %q: the shortcut gave %s, and the general way %s", after, state, got, want)
						}
					}
				}
			}
		}
	})
}
