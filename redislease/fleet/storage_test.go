package fleet_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

func eachWorld(t *testing.T, test func(*world)) {
	servertest.Each(t, func(t *testing.T, server *servers.Server) { test(newWorld(t, servertest.Client(t, server))) })
}

// load stores a fixture, and turns the world to its prefix.
func (w *world) load(fixture string) {
	data, err := os.ReadFile("testdata/" + fixture)
	w.must(err)
	var stored map[string]map[string]string
	w.must(json.Unmarshal(data, &stored))
	for key, fields := range stored {
		for field, value := range fields {
			if slices.Contains([]string{"due", "alarms", "line", "idle"}, strings.Split(key, ":")[1]) {
				w.must(w.rdb.Do(w.Context(), "zadd", key, value, field).Err())
			} else {
				w.must(w.rdb.HSet(w.Context(), key, field, value).Err())
			}
		}
	}
	w.prefix = ""
	w.Fleet, err = fleet.New(w.rdb, nil, fleetName, fleet.Options{})
	w.must(err)
}

func TestAlarmsAndReasonsOpen(t *testing.T) {
	eachWorld(t, func(w *world) {
		w.load("format1-alarms.json")
		w.wantEntry("asleep", fleet.Sleeping, 1)
		w.wantEntry("overdue", fleet.Waiting, 0)
		if reason, err := w.Reason(w.Context(), "stopped", "~DDDDDDDDDDDDDDDD"); reason != "the user asked" {
			w.Errorf("the reason is %q, %v", reason, err)
		}
		if names, err := fleet.Names(w.Context(), w.rdb, ""); !slices.Equal(names, []string{"idle", "test"}) {
			w.Errorf("the fleets are %q, %v", names, err)
		}
		k := w.start(setup{handler: succeed, Options: fleet.Options{Concurrency: 1}})
		for _, name := range []string{"running", "overdue"} {
			if e := k.expect(fleet.Started, fleet.Finished); e.Name != name {
				w.Errorf("got %+v, want %q", e, name)
			}
		}
		w.wantStats(fleet.Stats{Sleeping: 1})
	})
}

func TestLinesAndLostRecordsOpen(t *testing.T) {
	eachWorld(t, func(w *world) {
		w.load("format1-lines.json")
		w.wantEntry("second", fleet.Sleeping, 0)
		if ended, err := w.KnowsRunEnded(w.Context(), "ended", "~WWWWWWWWDDDDDDDDDDDDDDDD"); !ended {
			w.Errorf("the mark of a takeover is not read: %v", err)
		}
		if sound, err := w.AnySound(w.Context()); !sound {
			w.Errorf("the mark of a sound worker is not read: %v", err)
		}
		k := w.start(setup{Options: fleet.Options{Concurrency: 1}, handler: func(ctx context.Context, _ *redislease.Lease) error {
			return fleet.DoWithPermit(ctx, "permit", 1, func(context.Context) error { return nil })
		}})
		for _, name := range []string{"first", "record lost", "second"} {
			if e := k.skipTo(fleet.Finished); e.Name != name {
				w.Errorf("got %+v, want %q", e, name)
			}
		}
		w.awaitEmpty()
	})
}

func TestFormat1Opens(t *testing.T) {
	eachWorld(t, func(w *world) {
		w.load("format1.json")
		w.wantEntry("new", fleet.Waiting, 0)
		if entry := w.wantEntry("crashed", fleet.Running, 1); !entry.Again || entry.Token != 1699999999999999 {
			w.Errorf("got %+v", entry)
		}
		if entry := w.wantEntry("poison", fleet.Parked, 5); entry.LastError != "two\nlines" {
			w.Errorf("got %+v", entry)
		}
		if stats, _ := w.Stats(w.Context()); stats.Waiting != 1 || stats.Running != 1 || stats.Parked != 1 {
			w.Errorf("got %+v", stats)
		}
		w.must(w.Retry(w.Context(), "poison"))
		w.start(setup{handler: succeed})
		w.awaitEmpty()
	})
}

func TestUnreadableSetIsRefusedAndLeftAlone(t *testing.T) {
	eachWorld(t, func(w *world) {
		hash, schedule := w.Keys()[0], w.Keys()[1]
		for want, command := range map[string][]any{
			"format 2":  {"hset", hash, "", "2 something new"},
			"damaged":   {"hset", hash, "", "nonsense"},
			"WRONGTYPE": {"set", schedule, "theirs"},
		} {
			w.must(w.rdb.Del(w.Context(), hash, schedule).Err())
			w.must(w.rdb.Do(w.Context(), command...).Err())
			_, statsErr := w.Stats(w.Context())
			errs := []error{statsErr, w.Add(w.Context(), "a"), w.Remove(w.Context(), "a"), w.start(setup{}).result()}
			for _, err := range w.List(w.Context()) {
				errs = append(errs, err)
			}
			for _, err := range errs {
				if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, redislease.ErrUnavailable) {
					w.Errorf("got %v, want a lasting error with %q", err, want)
				}
			}
			if len(errs) != 5 || w.rdb.HExists(w.Context(), hash, "a").Val() {
				w.Errorf("%s: List gave no error, or Add wrote", want)
			}
		}
	})
}
