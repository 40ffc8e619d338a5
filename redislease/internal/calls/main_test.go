package calls

import (
	"testing"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
)

func TestMain(m *testing.M) { servertest.Main(m) }

func TestReplyOfTheWrongShapeIsAnError(t *testing.T) {
	for _, value := range []any{nil, 0.5, int64(0), "hello", []any{}, []any{"takeover", 7.5}, []any{"waiting", int64(7)}, []any{"held", "x"}} {
		r := batch.Result{Reply: value}
		if _, err := ReadStatus(value); err == nil || ReadAnswer(r).Err == nil || readRenewal(r).Err == nil || readReleased(r).Err == nil {
			t.Errorf("%#v was understood", value)
		}
	}
	if a := ReadAnswer(batch.Result{Reply: 1798199307618945.0}); a.Granted.Token != 1798199307618945 {
		t.Errorf("a token that came as a double: %+v", a)
	}
}
