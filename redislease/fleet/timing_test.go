package fleet

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/fencepost/fencepost/redislease"
)

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	opts, _ := Options{}.resolve()
	for attempt, most := range map[int]time.Duration{1: time.Second, 2: 2 * time.Second, 4: 8 * time.Second, 10: 5 * time.Minute, math.MaxInt: 5 * time.Minute} {
		for range 100 {
			if wait := opts.backoff(attempt); wait < most/2 || wait > most {
				t.Fatalf("attempt %d waits %v, want half to all of %v", attempt, wait, most)
			}
		}
	}
}

func TestNextLook(t *testing.T) {
	const s, ms = time.Second, time.Millisecond
	running := record{Entry: Entry{State: Running, Token: 7, Age: time.Hour}}
	for name, c := range map[string]struct {
		rec   record
		lease redislease.Status
		want  time.Duration
	}{
		"its worker holds it":  {running, redislease.Status{State: redislease.Held, Token: 7, Remaining: 20 * s, TakeoverDelay: 10 * s}, 30*s + ms},
		"its worker has died":  {running, redislease.Status{State: redislease.Cooling, Token: 7, Remaining: 9 * s, TakeoverDelay: 10 * s}, 9*s + ms},
		"an outsider holds it": {running, redislease.Status{State: redislease.Held, Token: 8, Remaining: 20 * s}, lastLook},
		"an outsider has died": {running, redislease.Status{State: redislease.Cooling, Token: 8, Remaining: 9 * s}, 9*s + ms},
		"a release is coming":  {record{Entry: Entry{State: Waiting, Token: 7}}, redislease.Status{State: redislease.Held, Token: 7, Remaining: 20 * s}, firstLook},
	} {
		if got := nextLook(c.rec, c.lease); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestHoldOffFollowsTheSilence(t *testing.T) {
	var c holdOff
	now := time.Unix(1e9, 0)
	call := func(after, took time.Duration, err error) time.Duration {
		now = now.Add(after + took)
		c.note(now.Add(-took), now, err)
		return c.left(now)
	}
	down := errors.New("down")
	if call(0, 0, nil) != 0 || call(time.Hour, 0, nil) != 0 {
		t.Error("a hold-off with no failure")
	}
	call(5*time.Millisecond, 0, down)
	if got := call(20*time.Millisecond, 0, nil); got != 100*time.Millisecond {
		t.Errorf("after a blip: %v", got)
	}
	call(time.Second, 0, down)
	if got := call(time.Minute, 0, nil); got != longestHoldOff {
		t.Errorf("after an outage: %v", got)
	}

	held := 0
	call(time.Minute, 0, nil)
	for range 20 {
		if call(0, 2*slowCall, nil) > 0 {
			held++
		}
	}
	if held == 0 || held == 20 {
		t.Errorf("%d of 20 slow calls met a hold-off, want some and not all", held)
	}
}
