package storetest

import (
	"bytes"
	"context"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
)

func roundTrip(p *probe) {
	p.put(save(7, 0, "first"), 1)
	p.holds(state{true, 1, 7, 7, "first"})
	p.put(save(7, 1, "second"), 2)
	p.holds(state{true, 2, 7, 7, "second"})

	// Clocks may differ by minutes. A wrong unit or time zone is worse.
	c, err := p.store.Get(p.Context(), name)
	if err != nil || time.Since(c.SavedAt).Abs() > 10*time.Minute {
		p.Fatalf("Get has SavedAt %v, %v; want about %v", c.SavedAt, err, time.Now())
	}
}

func unknownName(p *probe) {
	p.holds(state{})
	p.versions(fencedstore.Query{})
	p.put(save(1, 0, "reading left no fence"), 1)
}

// oddStrings differ in ways that collations, patterns, escapes and C strings hide.
var oddStrings = []string{
	"a", "A", "a ", " a", "a\x00", "a\x00b", "\x00", "\xff", "\xfe", "\ufffd", "\u00e9", "e\u0301", "e", "🔒", "🔓",
	"{a}", "{a", "a}", "}", "{}", "%7Ba%7D", "a}:data", "a:b", "*", "?", "[a]", "%", "_", `\`, "'", `"`, "a\r\nb",
	"'; DROP TABLE checkpoints; --", "1", "01", "1.0",
	strings.Repeat("x", 1024), strings.Repeat("x", 1023) + "y", strings.Repeat("{", 1024),
}

func oddNames(p *probe) {
	// Tokens fall, so a name that shares a fence with an earlier one is refused.
	token := func(i int) int64 { return int64(len(oddStrings) - i) }
	for i, name := range oddStrings {
		p.put(named(name, keyed("one key", save(token(i), 0, name))), 1)
	}
	for i, name := range oddStrings {
		p.same("Get of "+strconv.Quote(name), p.get(name), state{true, 1, token(i), token(i), name})
		p.delete(named(name, save(token(i), 1, "")), 2)
	}
}

const sizeLimit = 1<<20 + 1

func sizes(p *probe) {
	random := rand.NewChaCha8([32]byte{})
	var last state
	for i, size := range []int{0, 1, 4 << 10, 64 << 10, 0, sizeLimit} {
		data := make([]byte, size)
		_, _ = random.Read(data) // it never fails
		last = state{true, int64(i + 1), 1, 1, string(data)}
		p.put(save(1, int64(i), last.Data), last.Version)
		p.holds(last)
		p.same("Fence", p.fence(name, 1), last)
	}
	p.refused(p.tryPut(save(2, last.Version, last.Data+"x")), fencedstore.ErrTooLarge)
	p.holds(last)

	p.put(write{Name: name, Token: 1, Expect: last.Version, Data: nil}, last.Version+1)
	p.holds(state{true, last.Version + 1, 1, 1, ""})
}

func slicesAreNotShared(p *probe) {
	w := save(1, 0, "mine")
	p.put(w, 1)
	clear(w.Data)

	got, err := p.store.Get(p.Context(), name)
	p.noErrors(err)
	clear(got.Data)
	got, err = p.store.Fence(p.Context(), name, 1)
	p.noErrors(err)
	clear(got.Data)
	list, err := p.store.History(p.Context(), name, fencedstore.Query{})
	p.noErrors(err)
	for _, c := range list {
		clear(c.Data)
	}
	p.holds(state{true, 1, 1, 1, "mine"})
}

func badInput(p *probe) {
	invalid := func(errs ...error) {
		p.Helper()
		for _, err := range errs {
			p.refused(err, fencedstore.ErrInvalid)
		}
	}
	for _, bad := range []string{"", strings.Repeat("x", 1025)} {
		_, getErr := p.store.Get(p.Context(), bad)
		_, historyErr := p.store.History(p.Context(), bad, fencedstore.Query{})
		w := named(bad, save(1, 0, ""))
		invalid(getErr, historyErr, p.tryFence(bad, 1), p.tryPut(w), p.tryDelete(w))
	}
	for _, token := range []int64{0, -1, maxToken + 1, math.MaxInt64, math.MinInt64} {
		invalid(p.tryFence(name, token), p.tryPut(save(token, 0, "")), p.tryDelete(save(token, 0, "")))
	}
	invalid(p.tryPut(save(1, -2, "")), p.tryDelete(save(1, -2, "")), p.tryDelete(save(1, 0, "data")))
	for _, q := range []fencedstore.Query{{Before: -1}, {Limit: -1}} {
		_, err := p.store.History(p.Context(), name, q)
		invalid(err)
	}
	p.holds(state{})
}

func cancelledBeforehand(p *probe) {
	p.put(save(1, 0, "kept"), 1)
	ctx, cancel := context.WithCancel(p.Context())
	cancel()

	_, putErr := p.store.Put(ctx, save(2, 1, "lost"))
	_, deleteErr := p.store.Delete(ctx, save(2, 1, ""))
	_, fenceErr := p.store.Fence(ctx, name, 2)
	_, getErr := p.store.Get(ctx, name)
	_, historyErr := p.store.History(ctx, name, fencedstore.Query{})
	for _, err := range []error{putErr, deleteErr, fenceErr, getErr, historyErr} {
		p.refused(err, context.Canceled)
	}
	p.holds(state{true, 1, 1, 1, "kept"})
}

// pattern is data that can be told from zeros and from any other round's.
func pattern(round int) []byte {
	return bytes.Repeat([]byte{byte(round + 1)}, 8<<10)
}
