package load

import (
	"math"
	"slices"
	"testing"
	"time"
)

func TestFairnessIsThatOfTheLeastFairName(t *testing.T) {
	for _, c := range []struct {
		grants []int64
		names  int
		want   float64
	}{
		{[]int64{7, 7, 7, 7}, 1, 1},
		{[]int64{28, 0, 0, 0}, 1, 0.25},
		{[]int64{5, 10, 5}, 2, 1}, // the second name has a worker to itself
		{[]int64{5, 10, 5, 0}, 2, 0.5},
		{[]int64{1, 0}, 2, 0.5},
		{[]int64{0, 0}, 1, 0},
	} {
		if got := (&Window{Counts: c.grants}).Fairness(c.names); got != c.want {
			t.Errorf("%v on %d names: got %v, want %v", c.grants, c.names, got, c.want)
		}
	}
}

func TestPercentiles(t *testing.T) {
	var h Histogram
	for ms := range 1000 {
		h.Record(time.Duration(ms+1) * time.Millisecond)
	}
	for percent, want := range map[float64]float64{0: 1, 50: 500, 99: 990, 99.9: 999, 100: 1000} {
		if got := h.At(percent); math.Abs(got-want) > want/400 {
			t.Errorf("p%v: got %v, want %v", percent, got, want)
		}
	}
}

func TestAWindowCountsWhatEndsInItAndTheWaitsThatItCutsShort(t *testing.T) {
	w, early := NewWindow(2), time.Now().Add(-time.Second)
	w.Finish(0, early, true)
	w.Open()
	w.Finish(0, time.Now(), true)
	w.Finish(0, time.Now(), false)
	w.Close()
	if w.Finish(1, early, true) || w.Finish(1, time.Now().Add(time.Second), true) {
		t.Error("the run goes on after Close")
	}
	if !slices.Equal(w.Counts, []int64{1, 0}) || w.Waits.Count() != 2 || w.Waits.At(100) < 999 {
		t.Errorf("counts %v, and %d waits of up to %v ms", w.Counts, w.Waits.Count(), w.Waits.At(100))
	}
}

func TestFigures(t *testing.T) {
	for v, want := range map[float64]string{0: "0", 0.0123: "0.012", 1.234: "1.23", 99.96: "100", -123.4: "-123", -1234567: "-1,234,567"} {
		if got := Figure(v); got != want {
			t.Errorf("%v is %s, want %s", v, got, want)
		}
	}
}
