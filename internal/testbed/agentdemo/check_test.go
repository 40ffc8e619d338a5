package agentdemo

import (
	"io"
	"strings"
	"testing"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
)

func TestCheckFindsAWrongResult(t *testing.T) {
	const name, right = "thread/1", `{"next":"end","path":["refund","send"]}`
	for _, c := range []struct {
		data, want string
		writes     int
	}{
		{"stale", "ended as", 2},
		{`{"next":"send","path":["refund"]}`, "ended as", 1},
		{right, "checkpoints for", 3},
		{right, "the side effects", 2},
	} {
		o, err := connect("redis://"+servertest.Mini(t).Addr(), "p")
		if err != nil {
			t.Fatal(err)
		}
		defer o.Redis.Close()
		for range c.writes {
			if _, err := o.store.Put(t.Context(), fencedstore.Write{Name: name, Token: 1, Expect: fencedstore.AnyVersion, Data: []byte(c.data)}); err != nil {
				t.Fatal(err)
			}
		}
		if err := (&demo{Outside: o, out: io.Discard}).check(t.Context(), []string{name}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want an error with %q", err, c.want)
		}
	}
}
