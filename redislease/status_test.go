package redislease_test

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

func TestListTakesItsPrefixAsText(t *testing.T) {
	onEach(t, func(r *rig) {
		c := r.client(options{})
		for _, name := range []string{"a*1", "a*2", "ab", "a[b]", `a\b`, "b"} {
			r.take(c, name)
		}
		r.release(r.take(c, "a*free"))
		for prefix, want := range map[string][]string{"a*": {"a*1", "a*2"}, "a[": {"a[b]"}, `a\`: {`a\b`}, "?": nil} {
			var got []string
			for status, err := range c.List(r.Context(), prefix) {
				r.must(err)
				got = append(got, status.Name)
			}
			if slices.Sort(got); !slices.Equal(got, want) {
				r.Errorf("prefix %q lists %q, want %q", prefix, got, want)
			}
		}
	})
}

func TestListGoesOnPastABadKeyAndAcrossPages(t *testing.T) {
	r := onReal(t)
	c := r.client(options{})
	for i := range 700 {
		r.take(c, fmt.Sprint(i))
	}
	r.rdb.Set(t.Context(), key("bad"), "x", 0)
	good, bad := map[string]bool{}, 0
	for status, err := range c.List(t.Context(), "") {
		if status.Name == "bad" {
			r.mentions(err, "WRONGTYPE")
			bad++
		} else if r.must(err); good[status.Name] {
			t.Fatalf("%q came twice", status.Name)
		} else {
			good[status.Name] = true
		}
	}
	if len(good) != 700 || bad != 1 {
		t.Fatalf("%d names and %d errors", len(good), bad)
	}
}

func TestWatchFollowsANameThroughAnOutage(t *testing.T) {
	onEach(t, func(r *rig) {
		a := r.client(options{TakeoverDelay: time.Hour})
		watcher, via := r.relayed(options{})
		next, stop := iter.Pull2(watcher.Watch(r.Context(), "n"))
		defer stop()
		sees := func(want redislease.State, wantErr error) redislease.Status {
			r.Helper()
			status, err, _ := next()
			if r.is(err, wantErr); status.State != want {
				r.Fatalf("got %+v, want %v", status, want)
			}
			return status
		}
		sees(redislease.Free, nil)
		r.take(a, "n", redislease.WithLabel("first"))
		sees(redislease.Held, nil)
		r.rdb.Del(r.Context(), key("n")) // the watch does not look while its loop is paused
		lease := r.take(a, "n", redislease.WithLabel("second"), redislease.WithTTL(2*time.Second))
		if got := sees(redislease.Held, nil); got.Label != "second" {
			r.Fatalf("got %+v", got)
		}
		via.Refuse()
		sees(redislease.Unknown, redislease.ErrUnavailable)
		via.Resume()
		sees(redislease.Held, nil)
		lease.Lose(nil)
		sees(redislease.Cooling, nil)
		r.must(watcher.Close())
		sees(redislease.Unknown, redislease.ErrClosed)
		if _, _, more := next(); more {
			r.Fatal("the watch outlived Close")
		}
	})
}

func TestWatchStopsWithItsContext(t *testing.T) {
	onEach(t, func(r *rig) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		items := 0
		for range r.client(options{}).Watch(ctx, "n") {
			items++
			cancel()
		}
		if items != 1 {
			r.Fatalf("%d items", items)
		}
	})
}

// The fixture is what format 1 stores, with its deadlines set in the year 2200. It never changes.
func (r *rig) load(fixture string) {
	r.Helper()
	data, err := os.ReadFile(fixture)
	r.must(err)
	var records map[string]map[string]string
	r.must(json.Unmarshal(data, &records))
	for key, fields := range records {
		r.must(r.rdb.HSet(r.Context(), key, fields).Err())
	}
}

func TestFormat2Opens(t *testing.T) {
	const handle = "AS6OQ79CQkJCQkJCQkJCQkIAAAAAAAAADAADAAAAAAAAAAAAcG9vbHJKpBM" // of the permit
	onEach(t, func(r *rig) {
		r.load("testdata/format2.json")
		c := r.client(options{Owner: "me", Tokens: redislease.TokensCounter})
		if got := r.refused(c, "nightly"); !got.Released || got.Owner != "worker-1:7" || got.Token != 1798191000000000 {
			r.Errorf("got %+v", got)
		}
		r.resume(c, handle)
		r.refused(c, "pool") // which hands the vacant slot to the place
		var got []string
		for _, h := range r.holders(c, "pool") {
			got = append(got, fmt.Sprintf("%d/%d %d %s,%s", h.Slot, h.Limit, h.Token, h.Owner, h.Label))
		}
		if want := []string{"0/1000 9 worker-1:7,reading", "1/5 14 worker-3:9,next in line", "2/3 13 me,"}; !slices.Equal(got, want) {
			r.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestFormat1Opens(t *testing.T) {
	onEach(t, func(r *rig) {
		r.load("testdata/format1.json")
		c := r.client(options{Tokens: redislease.TokensCounter})

		got := r.status(c, "held/{1}")
		want := redislease.Status{
			Name: "held/{1}", Owner: "worker-1:7", Label: "leader", State: redislease.Held, Token: 1798191000000000,
			Remaining: got.Remaining, Waiters: 1, TTL: 30 * time.Second, TakeoverDelay: 10 * time.Second,
			Holders: 1, Limit: 1, LastToken: 1798191000000000, HeldFor: got.HeldFor, FirstWaiter: "worker-2:8", WaitedFor: time.Second,
		}
		if got != want {
			r.Errorf("got %+v, want %+v", got, want)
		}
		if got := r.status(c, "revoked"); !got.Revoked {
			r.Errorf("got %+v", got)
		}
		if token := r.take(c, "counter").Token(); token != 42 {
			r.Errorf("the counter gave %d", token)
		}
		if token := r.take(r.client(options{}), "released").Token(); token != 7258118400000001 {
			r.Errorf("a counter ahead of the clock gave %d", token)
		}
		// Its holder expired long ago, so the place is handed the name, above the floor.
		_, err := c.TryAcquire(r.Context(), "line")
		r.is(err, redislease.ErrHeld)
		if got := r.status(c, "line"); got.Token != 101 || got.Owner != "worker-2:8" || got.Label != "next in line" || got.TTL != time.Minute {
			r.Errorf("got %+v", got)
		}
	})
}

func TestWatchersOfANameShareTheirLooks(t *testing.T) {
	r := onReal(t)
	const watchers = 500
	c := r.client(options{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	seen := make(chan redislease.State, 2*watchers)
	for range watchers {
		go func() {
			for status := range c.Watch(ctx, "n") {
				seen <- status.State
			}
		}()
	}
	allSee := func(want redislease.State) {
		for range watchers {
			if got := servertest.Receive(t, "a status", seen); got != want {
				t.Fatalf("saw %v, want %v", got, want)
			}
		}
	}
	allSee(redislease.Free)
	if _, commands := r.work(func() { r.take(c, "n"); allSee(redislease.Held) }); commands >= watchers {
		t.Fatalf("%d commands for %d watchers", commands, watchers)
	}
}

func TestListCrossesOtherPeoplesKeysInFewRoundTrips(t *testing.T) {
	r := onReal(t)
	const others = 100_000
	r.must(r.rdb.Eval(t.Context(), "for i = 1, ARGV[1] do redis.call('SET', i, '') end return 1", nil, others).Err())
	c, via := r.relayed(options{})
	r.take(c, "n")
	via.ResetCounts()
	listed := 0
	for _, err := range c.List(t.Context(), "") {
		r.must(err)
		listed++
	}
	if trips := via.RoundTrips(); listed != 1 || trips > others/2560 {
		t.Fatalf("%d names in %d round trips", listed, trips)
	}
}
