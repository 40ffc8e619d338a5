package batch

import (
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// runway is a link whose flights land when the test says.
type runway struct {
	*link
	t    *testing.T
	land chan struct{}

	mu      sync.Mutex
	flights [][]*Op
}

func onRunway(t *testing.T, test func(*runway)) {
	synctest.Test(t, func(t *testing.T) {
		r := &runway{t: t, land: make(chan struct{})}
		r.link = newLink(defaultPatience, func(_ *link, f *flight) {
			r.mu.Lock()
			r.flights = append(r.flights, f.ops)
			r.mu.Unlock()
			<-r.land
		}, func(int) {})
		defer close(r.land)
		test(r)
	})
}

// flew checks the sizes of the flights that have left since the last look, and returns their operations.
func (r *runway) flew(want ...int) []*Op {
	r.t.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	var sizes []int
	for _, ops := range r.flights {
		sizes = append(sizes, len(ops))
	}
	if !slices.Equal(sizes, want) {
		r.t.Fatalf("flights of %v, want %v", sizes, want)
	}
	defer func() { r.flights = nil }()
	return slices.Concat(r.flights...)
}

func (r *runway) submit(n int, rank Rank, size int) (ops []*Op) {
	for i := range n {
		op := &Op{Rank: rank, Size: size, Due: time.Now().Add(time.Duration(n-i) * time.Second), Made: time.Now(), Done: func(Result) {}}
		ops = append(ops, op)
		r.add(op)
	}
	return ops
}

// fill puts a flight of one in each of a lane's slots.
func (r *runway) fill(slots int, rank Rank) {
	r.t.Helper()
	for range slots {
		r.submit(1, rank, 0)
		r.flew(1)
	}
}

func TestFewCallsGoAtOnceAndManyTogether(t *testing.T) {
	onRunway(t, func(r *runway) {
		r.fill(r.normal.slots, Normal)
		r.submit(11, Normal, 0)[3].Withdraw()
		r.flew()
		r.land <- struct{}{}
		r.flew(10)
	})
}

func TestAFlightGrowsWithTheBacklog(t *testing.T) {
	onRunway(t, func(r *runway) {
		r.fill(r.urgent.slots, Urgent)
		queued := r.submit(4000, Urgent, 0)
		r.land <- struct{}{}
		flown := r.flew(4000 / r.urgent.slots)
		if slices.Reverse(queued); !slices.Equal(flown, queued[:len(flown)]) {
			t.Fatal("the most urgent did not go first")
		}
	})
}

func TestBytesInTheAirAreBounded(t *testing.T) {
	onRunway(t, func(r *runway) {
		r.submit(1, Normal, 8*hugeSize)
		r.flew(1)
		r.submit(20, Normal, 8*hugeSize)
		time.Sleep(defaultPatience / 2) // a slow flight is not a hung one
		r.flew()
		r.land <- struct{}{}
		r.flew(1)
	})
}

func TestNothingWaitsBehindLesserOrLargerWork(t *testing.T) {
	onRunway(t, func(r *runway) {
		r.fill(r.background.slots, Background)
		r.submit(1000, Background, 0)
		r.submit(20, Normal, 8*hugeSize)
		r.flew(1)
		r.fill(r.normal.slots, Normal)
		r.submit(1000, Normal, 0)
		r.fill(r.urgent.slots, Urgent)
	})
}

func TestBackgroundFlightsAreShortUnlessTheLinkIsLong(t *testing.T) {
	const large = 40 * time.Millisecond
	for small, want := range map[time.Duration]int{time.Millisecond: maxCallOps, large * 3 / 4: 500} {
		onRunway(t, func(r *runway) {
			for range 10 {
				r.background.learn(&flight{ops: make([]*Op, 1), served: true}, small)
			}
			r.background.learn(&flight{ops: make([]*Op, 1)}, time.Microsecond) // a proxy's own error
			for range 10 {
				r.background.learn(&flight{ops: make([]*Op, 1000)}, large)
			}
			r.fill(r.background.slots, Background)
			r.submit(1000, Background, 0)
			r.land <- struct{}{}
			r.flew(want)
		})
	}
}

func TestHungFlightsAreOvertaken(t *testing.T) {
	onRunway(t, func(r *runway) {
		r.fill(r.normal.slots, Normal)
		for _, wait := range []time.Duration{minOverdue, 2 * minOverdue, 4 * minOverdue} {
			r.submit(2, Normal, 0)
			time.Sleep(wait - 1)
			r.flew()
			time.Sleep(time.Nanosecond)
			r.flew(2)
		}
	})
}

func TestAQueuedCallHasADeadline(t *testing.T) {
	onRunway(t, func(r *runway) {
		r.submit(30, Normal, hugeSize)
		done := make(chan Result, 1)
		r.add(&Op{Size: hugeSize, Made: time.Now(), Done: func(r Result) { done <- r }})
		time.Sleep(defaultPatience + maxCheckEvery)
		if synctest.Wait(); len(done) == 0 {
			t.Fatal("it is still queued")
		}
		if got := <-done; got.Err == nil || got.MaybeApplied || !Transient(got.Err) {
			t.Fatalf("%+v", got)
		}
	})
}

func TestACallInTheAirIsToldOnceThatItIsOverdue(t *testing.T) {
	onRunway(t, func(r *runway) {
		r.fill(r.normal.slots, Normal)
		told := make(chan Result, 10)
		r.add(&Op{Made: time.Now(), Done: func(Result) { t.Error("its flight has not landed") }, Overdue: func(r Result) { told <- r }})
		time.Sleep(defaultPatience - 1)
		if synctest.Wait(); len(told) > 0 {
			t.Fatal("told too soon")
		}
		time.Sleep(4 * maxCheckEvery)
		if synctest.Wait(); len(told) != 1 {
			t.Fatalf("told %d times", len(told))
		}
		if got := <-told; !got.MaybeApplied || got.Err == nil || !Transient(got.Err) {
			t.Fatalf("%+v", got)
		}
	})
}

func TestASlowConnectionIsNoOutageUntilSomethingFails(t *testing.T) {
	onRunway(t, func(r *runway) {
		r.patience = defaultPatience / 10
		told := make(chan Result, 1)
		r.add(&Op{Made: time.Now(), Overdue: func(r Result) { told <- r }})
		time.Sleep(5 * r.patience)
		if synctest.Wait(); len(told) > 0 {
			t.Fatal("told while the first connection may have been in the making")
		}
		r.note(os.ErrDeadlineExceeded)
		time.Sleep(r.checkEvery())
		if synctest.Wait(); len(told) == 0 {
			t.Fatal("not told after a timeout")
		}
	})
}
