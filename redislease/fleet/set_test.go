package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/reply"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
)

// TestLateCopiesChangeNothing takes random steps, with every token equal as
// after a flush, and delivers copies of earlier calls among them.
func TestLateCopiesChangeNothing(t *testing.T) {
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		ctx, rdb := t.Context(), servertest.Client(t, server)
		s, err := newSet(rdb, "p", "f", batch.Options{})
		if err != nil {
			t.Fatal(err)
		}
		opts, _ := Options{MaxAttempts: 3}.resolve()
		random := rand.New(rand.NewPCG(7, 7))
		steps := 1000
		if !server.Real() {
			steps = 400
		}

		var (
			delivered []func() error
			runs      []runID
			current   string // the run that may report, if any
			seen      = map[string]int{}
		)
		deliver := func(name string, args ...any) (word string) {
			send := func() error {
				keys := s.keys
				switch name {
				case "report", "remove":
					keys = s.keysAnd(s.reasons + "a")
				case "start":
					keys = s.keysAnd(s.workedKey, s.reasons+"a")
				}
				return s.call(ctx, batch.ForOne("fleet/"+name), keys, args, func(r *reply.Reader) { word = r.Text() })
			}
			if err := send(); err != nil {
				t.Fatal(err)
			}
			delivered = append(delivered, send)
			seen[name+" "+word]++
			return word
		}
		for step := range steps {
			rec, err := s.inspect(ctx, "a")
			if errors.Is(err, ErrNotFound) {
				current = ""
				_, err = s.add(ctx, 0, []string{"a"})
			}
			if err != nil {
				t.Fatal(err)
			}
			switch choice := random.IntN(20); {
			case rec.Name == "":
			case choice < 6 && rec.State == Sleeping: // no claim returns it
				seen["sleeping"]++
			case choice < 6:
				k := runID{"a", rec.stamp, runMark + newID(), 1}
				runs, current = append(runs, k), ""
				if deliver("start", s.channel, "a", k.stamp, k.run, 1, 0, opts.MaxAttempts, 1) == replyStarted {
					current = k.run
				}
			case choice < 11 && len(runs) > 0:
				i := max(0, len(runs)-1-random.IntN(3))
				k := runs[i]
				runs = append(runs[:i], runs[i+1:]...) // a run has one result
				outcome := []string{outcomeFinished, outcomeSlept, outcomeFailed, outcomeInterrupted}[random.IntN(4)]
				alarmed := rdb.ZCard(ctx, s.keys[2]).Val() > 0
				deliver("report", s.channel, "a", k.stamp, k.run, 1, outcome, micros(time.Hour), opts.MaxAttempts, "", 0)
				after, _ := s.inspect(ctx, "a")
				if k.run == current {
					gone := outcome == outcomeFinished && !rec.Again && !alarmed
					asleep := !rec.Again && (outcome == outcomeSlept || outcome == outcomeFinished && alarmed)
					if current = ""; after.State == Running || (after.Name == "") != gone || (after.State == Sleeping) != asleep {
						t.Fatalf("step %d: a run that %s left %+v as %+v", step, outcome, rec, after)
					}
				} else if after.Attempts > rec.Attempts || after.State != rec.State && (rec.State != Parked || after.State != Waiting) {
					t.Fatalf("step %d: a stale run that %s changed %+v to %+v", step, outcome, rec, after)
				}
			case choice == 11:
				deliver("retry", s.channel, "a", rec.stamp, newID())
			case choice == 12:
				deliver("remove", s.channel, "a", rec.stamp, "enough")
			case choice < 15:
				_, err = s.add(ctx, time.Duration(random.IntN(2))*time.Hour, []string{"a"})
			case len(delivered) > 0:
				before := rdb.HGetAll(ctx, s.keys[0]).Val()
				err = delivered[max(0, len(delivered)-1-random.IntN(8))]()
				if after := rdb.HGetAll(ctx, s.keys[0]).Val(); !maps.Equal(before, after) {
					t.Fatalf("step %d: a late copy changed %q to %q", step, before, after)
				}
			}
			if err == nil {
				err = checkCounts(ctx, s, rdb.ZCard(ctx, s.keys[1]).Val())
			}
			if err != nil {
				t.Fatalf("step %d: %v", step, err)
			}
		}
		for _, kind := range []string{"start started", "start parked", "report gone", "report waiting", "report stale", "retry ok", "remove ok", "report cancelled", "sleeping"} {
			if seen[kind] == 0 {
				t.Errorf("the steps never came to %q", kind)
			}
		}
	})
}

// checkCounts compares the header and the schedule with the records.
func checkCounts(ctx context.Context, s *set, scheduled int64) error {
	records, _, err := s.list(ctx, "0")
	if err != nil {
		return err
	}
	in := map[State]int{}
	for _, rec := range records {
		in[rec.State]++
	}
	stats, err := s.stats(ctx)
	if stats.Lag = 0; err == nil && (stats != Stats{Waiting: in[Waiting], Running: in[Running], Parked: in[Parked], Sleeping: in[Sleeping]} || int(scheduled) != in[Waiting]+in[Running]) {
		err = fmt.Errorf("the counts are %+v and %d are scheduled, for %+v", stats, scheduled, records)
	}
	return err
}

func TestReportNeedsTheRunsToken(t *testing.T) {
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		ctx := t.Context()
		s, _ := newSet(servertest.Client(t, server), "p", "f", batch.Options{})
		opts, _ := Options{}.resolve()
		if _, err := s.add(ctx, 0, []string{"a"}); err != nil {
			t.Fatal(err)
		}
		rec, _ := s.inspect(ctx, "a")
		k := runID{"a", rec.stamp, newID(), 1<<53 - 1}
		if a, err := s.start(ctx, k, time.Hour, &opts); a.word != replyStarted {
			t.Fatal(a, err)
		}
		if rec, _ := s.inspect(ctx, "a"); rec.Token != k.token {
			t.Errorf("token %d came back as %d", k.token, rec.Token)
		}
		k.token--
		if n, err := s.report(ctx, k, result{outcome: outcomeFinished}, 1); n.word != replyStale {
			t.Errorf("got %q, %v", n.word, err)
		}
	})
}
