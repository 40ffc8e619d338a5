package redislease_test

import (
	"testing"
	"time"

	"github.com/fencepost/fencepost/redislease"
)

// These records have the counter n, which those of format1.json lack.
func TestFormat1WithACounterOpens(t *testing.T) {
	const handle = "AS6OQ79sQnpoT29HMzV5Zk4AAAAAAAAAAQAAAAAAAAAAAAAAZXhwb3J0ZWQ-e2Wc"
	onEach(t, func(r *rig) {
		r.load("testdata/format1-counted.json")
		c := r.client(options{Tokens: redislease.TokensCounter})

		if got := r.refused(c, "held"); got.Owner != "worker-1:7" || got.Token != 1798880391792346 {
			r.Errorf("got %+v", got)
		}
		if got := r.status(c, "revoked"); !got.Revoked || got.Token != 1798880391801973 {
			r.Errorf("got %+v", got)
		}
		for name, want := range map[string]int64{"counter": 42, "was shared": 2} {
			if token := r.take(c, name).Token(); token != want {
				r.Errorf("%s gave the token %d, want %d", name, token, want)
			}
		}
		if token := r.take(r.client(options{}), "released").Token(); token <= 1798880391792640 {
			r.Errorf("a released name gave the token %d", token)
		}
		if token := r.resume(c, handle).Token(); token != 2 {
			r.Errorf("the handle gave the token %d", token)
		}
		// Its holder expired long ago, so the place is handed the name, at its minimum token.
		r.refused(c, "line")
		if got := r.status(c, "line"); got.Token != 100 || got.Owner != "worker-2:8" || got.Label != "next in line" || got.TTL != time.Minute {
			r.Errorf("got %+v", got)
		}
	})
}

// These records have the field e, or the flag p.
func TestFormat1AfterALossOpens(t *testing.T) {
	onEach(t, func(r *rig) {
		r.load("testdata/format1-losses.json")
		c := r.client(options{})
		for name, token := range map[string]int64{"taken back": 1798880391792346, "pinned": 1798880391801973} {
			if got := r.refused(c, name); got.Owner != "worker-1:7" || got.Token != token {
				r.Errorf("got %+v", got)
			}
		}
		_, err := c.Acquire(r.Context(), "taken back", redislease.WithWaitLimit(50*time.Millisecond)) // a waiter reads e
		r.is(err, redislease.ErrHeld)
		for _, name := range []string{"released unknown", "pinned and dead"} {
			r.release(r.take(c, name))
			if r.rdb.PTTL(r.Context(), key(name)).Val() < 0 {
				r.Errorf("%s has no expiry", name)
			}
		}
	})
}

// These records have the field g.
func TestFormat1WithTheTimeOfAGrantOpens(t *testing.T) {
	onEach(t, func(r *rig) {
		r.load("testdata/format1-ages.json")
		c := r.client(options{})
		if got := r.status(c, "counted").HeldFor; (got - time.Since(time.UnixMilli(1700000000000))).Abs() > time.Minute {
			r.Errorf("held for %v", got)
		}
		if got := r.status(c, "counted by an older client"); got.HeldFor != 0 || got.Token != 8 {
			r.Errorf("got %+v", got)
		}
	})
}

// This record has a cohort's place, behind a dead holder with token 6 and three more reserved.
func TestFormat1WithACohortOpens(t *testing.T) {
	onEach(t, func(r *rig) {
		r.load("testdata/format1-cohort.json")
		if got := r.refused(r.client(options{}), "turn"); got.Token != 10 || got.Owner != "worker-2:8" || got.Label != "a member" {
			r.Errorf("got %+v", got)
		}
	})
}
