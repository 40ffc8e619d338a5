package fleet

import (
	"errors"
	"testing"
	"time"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
)

func TestNumbersMayComeAsDoubles(t *testing.T) {
	ctx, rdb := t.Context(), servertest.Client(t, servertest.Real(t))
	rdb.AddHook(servertest.EditReplies(servertest.AsDouble))
	s, _ := newSet(rdb, "p", "f", batch.Options{})
	opts, _ := Options{}.resolve()
	if _, err := s.add(ctx, 0, []string{"a", "b"}); err != nil {
		t.Fatal(err)
	}
	for crashes := range 2 {
		rec, _ := s.inspect(ctx, "a")
		if a, err := s.start(ctx, runID{"a", rec.stamp, newID(), 7}, time.Hour, &opts); err != nil || a.failures != crashes {
			t.Fatalf("start = %+v, %v", a, err)
		}
	}
	if rec, err := s.inspect(ctx, "a"); err != nil || rec.Attempts != 1 || rec.Token != 7 {
		t.Errorf("inspect = %+v, %v", rec, err)
	}
	if stats, err := s.stats(ctx); err != nil || stats.Waiting != 1 || stats.Running != 1 {
		t.Errorf("stats = %+v, %v", stats, err)
	}
}

func TestReplyOfTheWrongTypeIsAnError(t *testing.T) {
	var spoiler servertest.Spoiler
	ctx, rdb := t.Context(), servertest.Client(t, servertest.Real(t))
	rdb.AddHook(servertest.EditReplies(spoiler.Edit))
	s, _ := newSet(rdb, "p", "f", batch.Options{})
	opts, _ := Options{}.resolve()
	if _, err := s.add(ctx, 0, []string{"a"}); err != nil {
		t.Fatal(err)
	}
	rec, _ := s.inspect(ctx, "a")
	k := runID{"a", rec.stamp, newID(), 7}

	check := func(what string, call func() error) {
		t.Helper()
		missed := spoiler.EachSpoiled(func() error {
			if err := call(); errors.Is(err, errBadReply) {
				return err
			}
			return nil
		})
		if len(missed) > 0 {
			t.Errorf("%s did not report these misreads: %+v", what, missed)
		}
	}
	check("add", func() error { _, err := s.add(ctx, 0, []string{"a"}); return err })
	check("claim", func() error { _, err := s.claim(ctx, claimRequest{state: workerAway, room: 1}, &opts); return err })
	check("start", func() error { _, err := s.start(ctx, k, time.Hour, &opts); return err })
	check("postpone", func() error { _, err := s.postpone(ctx, "a", k.run, time.Hour); return err })
	check("check", func() error { _, err := s.check(ctx, k, time.Hour, true); return err })
	check("audit", func() error { _, err := s.audit(ctx, time.Hour, 0, 0); return err })
	check("rebuild", func() error { _, _, err := s.rebuild(ctx, "0"); return err })
	check("advance", func() error { _, err := s.advance(ctx, "permit", "a"); return err })
	check("restore", func() error { _, err := s.restore(ctx, k, time.Hour, 0, false); return err })
	check("worked", func() error { _, err := s.worked(ctx); return err })
	check("inspect", func() error { _, err := s.inspect(ctx, "a"); return err })
	check("list", func() error { _, _, err := s.list(ctx, "0"); return err })
	check("stats", func() error { _, err := s.stats(ctx); return err })
	check("report", func() error { _, err := s.report(ctx, k, result{outcome: outcomeFailed}, 1); return err })
	check("retry", func() error { _, err := s.retry(ctx, rec); return err })
	check("remove", func() error { _, err := s.remove(ctx, rec); return err })
}
