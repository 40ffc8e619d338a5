package worker

import (
	"regexp"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// hooks stands in for a client, and never connects.
type hooks struct {
	redis.UniversalClient
	added []redis.Hook
}

func (h *hooks) AddHook(hook redis.Hook) { h.added = append(h.added, hook) }

func TestEveryRewriteStillMatchesItsScript(t *testing.T) {
	for defect := range rewrites {
		var rdb hooks
		if err := defect.install(&rdb); err != nil || len(rdb.added) != 1 {
			t.Errorf("%s: %d hooks, error %v", defect, len(rdb.added), err)
		}
	}
}

func TestARewriteThatMatchesNothingIsAnError(t *testing.T) {
	rewrites["stale"] = rewrite{"store", regexp.MustCompile(`no script has this line`), ""}
	defer delete(rewrites, "stale")
	if err := Defect("stale").install(&hooks{}); err == nil || !strings.Contains(err.Error(), "no longer matches") {
		t.Fatalf("got %v", err)
	}
}
