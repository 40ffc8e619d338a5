package storetest

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
)

// These cases run on the real clock, and a busy machine only delays them: what
// is gone counts as gone early only if it was seen to be before its time.
const (
	brief    = 100 * time.Millisecond
	slack    = 10 * time.Millisecond // for a store's rounding
	patience = 30 * time.Second
)

func (p *probe) versions(q fencedstore.Query, want ...int64) {
	p.Helper()
	var got []int64
	for _, s := range p.history(q) {
		got = append(got, s.Version)
	}
	if !slices.Equal(got, want) {
		p.Fatalf("History(%+v) has the versions %v; want %v", q, got, want)
	}
}

// await polls until done.
func (p *probe) await(what string, done func() bool) {
	p.Helper()
	for start := time.Now(); !done(); time.Sleep(slack) {
		if time.Since(start) > patience {
			p.Fatalf("still waiting after %v for %s", patience, what)
		}
	}
}

// lasts polls until period has gone by since start, and fails if there stops
// being true before that.
func (p *probe) lasts(what string, start time.Time, period time.Duration, there func() bool) {
	p.Helper()
	for ; time.Since(start) < period; time.Sleep(slack) {
		if ok, age := there(), time.Since(start); !ok && age < period-slack {
			p.Fatalf("%s was gone after %v, and must last %v", what, age, period)
		}
	}
}

func (p *probe) exists() bool { return p.get(name).Exists }
func (p *probe) gone() bool   { return !p.exists() }

func historyKeepsOne(p *probe) {
	p.put(save(1, 0, "a"), 1)
	p.put(save(1, 1, "b"), 2)
	p.versions(fencedstore.Query{}, 2)
	p.versions(fencedstore.Query{Before: 2})
}

func historyQueries(p *probe) {
	for v := range int64(11) {
		p.put(save(v+101, v, strconv.FormatInt(v+1, 10)), v+1)
	}
	p.fence(name, 200)

	p.versions(fencedstore.Query{}, 11, 10, 9, 8)
	p.versions(fencedstore.Query{Limit: 2}, 11, 10)
	p.versions(fencedstore.Query{Limit: math.MaxInt, Before: math.MaxInt64}, 11, 10, 9, 8)
	p.versions(fencedstore.Query{Before: 12}, 11, 10, 9, 8)
	p.versions(fencedstore.Query{Before: 11}, 10, 9, 8)
	p.versions(fencedstore.Query{Before: 10, Limit: 1}, 9)
	p.versions(fencedstore.Query{Before: 8})
	p.versions(fencedstore.Query{Before: 1})
	p.versions(fencedstore.Query{NoData: true}, 11, 10, 9, 8)
	for _, s := range p.history(fencedstore.Query{}) {
		p.same("History", s, state{true, s.Version, s.Version + 100, 200, strconv.FormatInt(s.Version, 10)})
	}
	for _, s := range p.history(fencedstore.Query{NoData: true}) {
		p.same("History with NoData", s, state{true, s.Version, s.Version + 100, 200, ""})
	}
}

func historyGoesWithDelete(p *probe) {
	p.put(save(1, 0, "a"), 1)
	p.put(save(1, 1, "b"), 2)
	p.delete(save(1, 2, ""), 3)
	p.versions(fencedstore.Query{})
	p.put(save(1, 3, "c"), 4)
	p.versions(fencedstore.Query{}, 4)
}

func fenceOutlivesDelete(p *probe) {
	p.put(save(19, 0, "a"), 1)
	p.delete(save(19, 1, ""), 2)
	p.fenced(p.tryPut(save(17, anyVersion, "back from the dead")), 17, 19)
	p.same("Fence", p.fence(name, 20), state{Version: 2, Fence: 20})
}

func fenceOutlivesExpiry(p *probe) {
	p.put(save(19, 0, "a"), 1)
	last := keyed("last", save(19, 1, "b"))
	start := time.Now()
	p.put(last, 2)
	p.lasts("the checkpoint", start, brief, p.exists)
	p.await("the checkpoint to expire", p.gone)

	p.holds(state{Version: 2, Fence: 19})
	p.versions(fencedstore.Query{})
	p.fenced(p.tryPut(save(17, anyVersion, "back from the dead")), 17, 19)
	p.put(last, 2)
	p.same("Fence", p.fence(name, 20), state{Version: 2, Fence: 20})

	p.put(save(20, 2, "c"), 3)
	p.versions(fencedstore.Query{Before: 3})
}

// The FenceFor that starts with a Fence or a Delete must stop at the next write.
func fenceLastsAsLongAsData(p *probe) {
	const deleted = "deleted once"
	p.fence(name, 19)
	p.noErrors(p.tryPut(save(19, anyVersion, "kept")))
	p.fence(name, 19)
	p.noErrors(
		p.tryDelete(named(deleted, save(19, anyVersion, ""))),
		p.tryPut(named(deleted, save(19, anyVersion, "kept"))))
	p.lasts("a checkpoint that is kept for ever", time.Now(), 2*brief, func() bool {
		return p.exists() && p.get(deleted).Exists
	})
	p.fenced(p.tryPut(save(17, anyVersion, "stale")), 17, 19)
	p.fenced(p.tryPut(named(deleted, save(17, anyVersion, "stale"))), 17, 19)
}

func fenceForCountsFromExpiry(p *probe) {
	start := time.Now()
	p.put(save(19, 0, "a"), 1)
	p.fence(name, 19)
	p.lasts("the fence", start, 4*brief, func() bool { return p.get(name).Fence == 19 })
}

func writesExtendKeepFor(p *probe) {
	first := time.Now()
	p.put(save(1, 0, "a"), 1)
	p.lasts("the checkpoint", first, brief, p.exists)

	second := time.Now()
	p.put(save(1, 1, "b"), 2)
	kept := 2
	if time.Since(first) > 3*brief-slack {
		kept = 1 // the first may have expired before the second came
	}
	p.lasts("the history", second, 3*brief, func() bool { return len(p.history(fencedstore.Query{})) >= kept })
}

func onlyWritesExtendKeepFor(p *probe) {
	w := keyed("k", save(1, 0, "a"))
	p.put(w, 1)
	p.await("expiry, in spite of fences and repeats", func() bool {
		p.put(w, 1)
		return !p.fence(name, 1).Exists
	})
	p.holds(state{Version: 1, Fence: 1})
}
