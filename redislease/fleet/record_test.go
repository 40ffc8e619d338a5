package fleet

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
)

// steps makes the calls of workers, one at a time, for the name "a".
type steps struct {
	*testing.T
	set *set
	rdb redis.UniversalClient
}

func eachSet(t *testing.T, test func(steps)) {
	servertest.Each(t, func(t *testing.T, server *servers.Server) {
		s := steps{T: t, rdb: servertest.Client(t, server)}
		var err error
		s.set, err = newSet(s.rdb, "p", "f", batch.Options{})
		s.must(err)
		test(s)
	})
}

func (s steps) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s steps) add(wait time.Duration) {
	_, err := s.set.add(s.Context(), wait, []string{"a"})
	s.must(err)
}

func (s steps) record() record {
	rec, err := s.set.inspect(s.Context(), "a")
	s.must(err)
	return rec
}

func (s steps) start(maxAttempts int) runID {
	k := runID{"a", s.record().stamp, runMark + newID(), 1}
	_, err := s.set.start(s.Context(), k, time.Hour, &Options{MaxAttempts: maxAttempts, TakeoverRate: 1000})
	s.must(err)
	return k
}

func (s steps) report(k runID, v result, maxAttempts int) {
	_, err := s.set.report(s.Context(), k, v, maxAttempts)
	s.must(err)
}

func (s steps) cancel(rec record) bool {
	ok, err := s.set.cancel(s.Context(), rec, "")
	s.must(err)
	return ok
}

func TestCancelOutlastsChangesOfStateButNotOfRecord(t *testing.T) {
	eachSet(t, func(s steps) {
		for _, readWhileRunning := range []bool{false, true} {
			s.add(0)
			read := s.record()
			k := s.start(1)
			if readWhileRunning {
				read = s.record()
			}
			s.report(k, result{outcome: outcomeSlept}, 1)
			s.start(1)
			if !s.cancel(read) {
				s.Fatal("a name that had run again was not cancelled")
			}
			if s.add(0); s.cancel(read) {
				s.Fatal("a late copy cancelled a name that had been added again")
			}
		}
	})
}

func TestLateReportKeepsItsProgress(t *testing.T) {
	eachSet(t, func(s steps) {
		for _, c := range []struct {
			late         result
			max, wantUse int
			want         State
		}{
			{result{outcome: outcomeInterrupted}, 3, 2, Waiting},
			{result{outcome: outcomeFailed}, 3, 3, Parked},
			{result{outcome: outcomeInterrupted, progressed: true}, 3, 0, Waiting},
			{result{outcome: outcomeFailed, progressed: true}, 3, 1, Waiting},
			{result{outcome: outcomeFailed, progressed: true}, 1, 1, Parked},
		} {
			s.add(0)
			var suspect runID
			for range c.max {
				suspect = s.start(c.max)
			}
			s.start(c.max) // which parks it
			for range 2 {
				s.report(suspect, c.late, c.max)
				if rec := s.record(); rec.State != c.want || rec.Attempts != c.wantUse {
					s.Errorf("%+v: got %+v", c, rec.Entry)
				}
			}
			s.cancel(s.record())
		}
	})
}

func TestAlarmsGoWithTheSet(t *testing.T) {
	eachSet(t, func(s steps) {
		s.add(0)
		s.must(s.rdb.ZAdd(s.Context(), s.set.keys[2], redis.Z{Member: "no such name", Score: 47e14}).Err())
		if s.report(s.start(1), result{outcome: outcomeFinished}, 1); s.rdb.Exists(s.Context(), s.set.keys...).Val() != 0 {
			s.Error("a key outlives the set")
		}
	})
}

func TestDeferredTakeoverRefusesALateCopyOfItsStart(t *testing.T) {
	eachSet(t, func(s steps) {
		s.add(0)
		s.start(5)
		slow := &Options{MaxAttempts: 5, TakeoverRate: 0.01}
		var k runID
		for _, want := range []string{replyStarted, replyStale} {
			k = runID{"a", s.record().stamp, runMark + newID(), 1}
			if a, err := s.set.start(s.Context(), k, time.Hour, slow); a.word != want {
				s.Fatalf("got %+v, %v; want %s", a, err, want)
			}
		}
		s.must(s.rdb.HSet(s.Context(), s.set.keys[0], "", "1 1 0 0").Err()) // its turn has come
		if a, err := s.set.start(s.Context(), k, time.Hour, slow); a.word != replyStale || s.record().Attempts != 1 {
			s.Errorf("got %+v, %v", a, err)
		}
	})
}
