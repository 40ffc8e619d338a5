package reply

import (
	"math"
	"testing"
)

func TestIntegersAreReadExactlyOrNotAtAll(t *testing.T) {
	const token = 1798199307618945
	for _, value := range []any{int64(token), float64(token), "1798199307618945"} {
		if r := Read([]any{value}); r.Int() != token || r.Err() != nil || r.More() {
			t.Errorf("%T: %v", value, r.Err())
		}
	}
	for _, value := range []any{nil, 1.5, math.NaN(), math.Inf(1), float64(1 << 53), "1.7e+15", "", true, []any{int64(1)}} {
		r := Read([]any{value, int64(1)})
		if first, next := r.Int(), r.Int(); first != 0 || next != 0 || r.Err() == nil {
			t.Errorf("%#v was read as a number", value)
		}
	}
}

func TestShapes(t *testing.T) {
	if r := Read("alone"); !r.IsText() || r.Text() != "alone" || r.More() || r.Err() != nil {
		t.Errorf("a lone value: %v", r.Err())
	}
	if r := Read([]any{"short"}); r.Text() != "short" || r.Text() != "" || r.Err() == nil {
		t.Error("read past the end")
	}
	r := Read([]any{[]any{int64(1)}, []any{int64(2)}})
	if r.Array(func(r *Reader) { r.Bool() }); r.Err() != nil {
		t.Error(r.Err())
	}
	if r.Array(func(r *Reader) { r.Bool() }); r.Err() == nil {
		t.Error("a misread inside an array was lost")
	}
}
