package storetest

import (
	"math"
	"strconv"

	"github.com/fencepost/fencepost/fencedstore"
)

func lowerTokenIsRefused(p *probe) {
	p.put(save(19, 0, "new"), 1)
	p.fenced(p.tryPut(save(17, 1, "old")), 17, 19)
	p.fenced(p.tryPut(save(18, anyVersion, "old")), 18, 19)
	p.fenced(p.tryDelete(save(17, 1, "")), 17, 19)
	p.fenced(p.tryDelete(save(18, anyVersion, "")), 18, 19)
	p.fenced(p.tryFence(name, 18), 18, 19)
	p.holds(state{true, 1, 19, 19, "new"})
	p.put(save(19, 1, "an equal token may write"), 2)
	p.put(named("another", save(1, 0, "each name has its own fence")), 1)
}

func writesRaiseTheFence(p *probe) {
	p.fence(name, 1)
	p.put(save(2, 0, "a"), 1)
	p.fenced(p.tryPut(save(1, 1, "b")), 1, 2)
	p.put(save(3, 1, "c"), 2)
	p.fenced(p.tryPut(save(2, 2, "d")), 2, 3)
	p.delete(save(4, 2, ""), 3)
	p.fenced(p.tryPut(save(3, 3, "e")), 3, 4)
}

// Comparing as text puts 10 below 9, and floats or 32 bits lose the last digits.
func tokensAreExact(p *probe) {
	for i, token := range []int64{9, 10, 100, 1 << 31, 1<<32 + 1, 1_700_000_000_000_001, 1_700_000_000_000_003, maxToken} {
		if got := p.fence(name, token-1).Fence; got != token-1 {
			p.Fatalf("Fence(%d) has the Fence %d", token-1, got)
		}
		p.put(save(token, int64(i), "x"), int64(i+1))
		p.holds(state{true, int64(i + 1), token, token, "x"})
		p.fenced(p.tryPut(save(token-1, anyVersion, "y")), token-1, token)
	}
}

func fenceReadsAndShutsOut(p *probe) {
	p.same("Fence of a new name", p.fence(name, 17), state{Fence: 17})
	p.holds(state{Fence: 17})
	p.fenced(p.tryPut(save(16, 0, "too late")), 16, 17)

	p.put(save(17, 0, "old"), 1)
	want := state{true, 1, 17, 19, "old"}
	p.same("Fence", p.fence(name, 19), want)
	p.same("Fence again", p.fence(name, 19), want)
	p.fenced(p.tryPut(save(17, 1, "too late")), 17, 19)
	p.holds(want)
}

func versionMustMatch(p *probe) {
	p.conflict(p.tryPut(save(1, 1, "early")), 1, 0)
	p.put(save(1, 0, "a"), 1)
	p.put(save(1, 1, "b"), 2)
	for _, expect := range []int64{0, 1, 3, math.MaxInt64} {
		p.conflict(p.tryPut(save(1, expect, "c")), expect, 2)
		p.conflict(p.tryDelete(save(1, expect, "")), expect, 2)
	}
	p.put(save(1, anyVersion, "d"), 3)
	p.put(named("another", save(1, anyVersion, "e")), 1)
}

func deletesCount(p *probe) {
	p.delete(save(1, 0, ""), 1)
	p.holds(state{Version: 1, Fence: 1})
	p.put(save(1, 1, "a"), 2)
	p.delete(save(1, anyVersion, ""), 3)
	p.holds(state{Version: 3, Fence: 1})
	p.conflict(p.tryPut(save(1, 0, "b")), 0, 3)
	p.put(save(1, 3, "b"), 4)
}

// With no key, the same bytes twice are two writes. MySQL reports an update that
// changes nothing as no rows, which must not read as a refusal.
func identicalRewrite(p *probe) {
	p.put(save(1, anyVersion, "same"), 1)
	p.put(save(1, anyVersion, "same"), 2)
	p.put(save(1, 2, "same"), 3)
	p.fence(name, 1)
	p.same("Fence again", p.fence(name, 1), state{true, 3, 1, 1, "same"})
}

func repeatChangesNothing(p *probe) {
	first, removal := keyed("first", save(1, 0, "a")), keyed("removal", save(1, 2, ""))
	p.put(first, 1)
	p.put(first, 1)
	p.put(keyed("second", save(1, 1, "b")), 2)
	p.put(first, 1)
	p.versions(fencedstore.Query{}, 2, 1)

	p.delete(removal, 3)
	p.put(first, 1)
	p.holds(state{Version: 3, Fence: 1})

	p.put(save(5, 3, "c"), 4)
	p.put(first, 1)
	p.delete(removal, 3)
	p.put(keyed("first", save(9, 4, "a")), 1)
	p.put(keyed("first", save(5, 4, "a")), 1)
	p.put(keyed("first", save(5, anyVersion, "a")), 1)
	p.holds(state{true, 4, 5, 5, "c"})
}

func reusedKey(p *probe) {
	long := string(pattern(0))
	p.put(keyed("long", save(1, 0, long+"a"+long)), 1)
	p.put(keyed("empty", save(1, 1, "")), 2)
	p.delete(keyed("removal", save(1, 2, "")), 3)

	p.refused(p.tryPut(keyed("long", save(1, 3, long+"b"+long))), fencedstore.ErrKeyReused)
	p.refused(p.tryPut(keyed("empty", save(1, anyVersion, "\x00"))), fencedstore.ErrKeyReused)
	p.refused(p.tryDelete(keyed("empty", save(1, 3, ""))), fencedstore.ErrKeyReused)
	p.refused(p.tryPut(keyed("removal", save(1, 3, ""))), fencedstore.ErrKeyReused)
	p.holds(state{Version: 3, Fence: 1})
	p.put(named("another", keyed("long", save(1, 0, "each name has its own keys"))), 1)
}

func oddKeys(p *probe) {
	for range 2 {
		for i, key := range oddStrings {
			p.put(keyed(key, save(1, anyVersion, "same")), int64(i+1))
		}
	}
	// A key is not taken by an earlier write that had the same bytes as its data.
	last := int64(len(oddStrings))
	p.put(keyed("same", save(1, last, "next")), last+1)
	p.put(keyed("next", save(1, anyVersion, "last")), last+2)
}

func windowHolds64(p *probe) {
	const writes = 70
	apply := func(version int64) {
		p.Helper()
		key := strconv.FormatInt(version, 10)
		if version%10 == 3 {
			p.delete(keyed(key, save(1, version-1, "")), version)
		} else {
			p.put(keyed(key, save(1, version-1, key)), version)
		}
	}
	for version := int64(1); version <= writes; version++ {
		apply(version)
	}
	// Neither a fence, a refusal nor a repeat may push a write out of the window.
	p.fence(name, 2)
	p.fenced(p.tryPut(save(1, writes, "")), 1, 2)
	for version := int64(writes); version > writes-64; version-- {
		apply(version)
	}
	p.holds(state{true, writes, 1, 2, strconv.Itoa(writes)})
}

func refusalWritesNothing(p *probe) {
	p.conflict(p.tryPut(keyed("k", save(9, 4, "x"))), 4, 0)
	p.holds(state{})

	p.put(keyed("used", save(5, 0, "kept")), 1)
	p.fenced(p.tryPut(keyed("k", save(4, 1, "x"))), 4, 5)
	p.conflict(p.tryPut(keyed("k", save(9, 0, "x"))), 0, 1)
	p.conflict(p.tryDelete(keyed("k", save(9, 0, ""))), 0, 1)
	p.refused(p.tryPut(keyed("used", save(9, 1, "x"))), fencedstore.ErrKeyReused)
	p.holds(state{true, 1, 5, 5, "kept"})
	p.versions(fencedstore.Query{}, 1)
	p.put(keyed("k", save(5, 1, "the refused key is still free")), 2)
}

func orderOfChecks(p *probe) {
	p.put(keyed("k", save(5, 0, "a")), 1)
	p.put(keyed("k", save(4, 9, "a")), 1)
	p.refused(p.tryPut(keyed("k", save(4, 9, "b"))), fencedstore.ErrKeyReused)
	p.fenced(p.tryPut(keyed("other", save(4, 9, "b"))), 4, 5)
	p.conflict(p.tryPut(keyed("other", save(5, 9, "b"))), 9, 1)
}

func (p *probe) open(token int64) (*fencedstore.Writer, fencedstore.Holder) {
	p.Helper()
	holder := fencedstore.Static(name, token)
	w, err := fencedstore.Open(p.Context(), p.store, holder)
	p.noErrors(err)
	return w, holder
}

func refusalEndsTheHolder(p *probe) {
	old, oldHolder := p.open(17)
	successor, successorHolder := p.open(19)
	twin, twinHolder := p.open(19)

	_, err := old.Save(p.Context(), []byte("stale"))
	p.fenced(err, 17, 19)
	p.fenced(oldHolder.Err(), 17, 19)

	_, err = successor.Save(p.Context(), []byte("fresh"))
	p.noErrors(err, successorHolder.Err())

	p.conflict(twin.Delete(p.Context()), 0, 1)
	p.conflict(twinHolder.Err(), 0, 1)

	late := fencedstore.Static(name, 18)
	_, err = fencedstore.Open(p.Context(), p.store, late)
	p.fenced(err, 18, 19)
	p.fenced(late.Err(), 18, 19)
	p.holds(state{true, 1, 19, 19, "fresh"})
}
