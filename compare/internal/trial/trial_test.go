package trial_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/compare/internal/contender"
	"github.com/fencepost/fencepost/compare/internal/trial"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
)

func TestMain(m *testing.M) {
	trial.ServeVictim()
	servertest.Main(m)
}

var window = trial.Window{WarmUp: 50 * time.Millisecond, Length: 300 * time.Millisecond}

func start(t *testing.T) trial.Server {
	server := servertest.Real(t)
	admin := redis.NewClient(server.Options())
	t.Cleanup(func() { _ = admin.Close() })
	return trial.Server{Addr: server.Addr(), Admins: []*redis.Client{admin}}
}

func run(t *testing.T, work func(context.Context, trial.Server, contender.Contender, trial.Window) (trial.Sample, error), s trial.Server, c contender.Contender) trial.Sample {
	t.Helper()
	sample, err := work(t.Context(), s, c, window)
	if err != nil {
		t.Fatal(err)
	}
	return sample
}

// fake is a lock and a store whose faults a test chooses.
type fake struct {
	lock func(ctx context.Context, m *fakeMutex) error
}

type fakeMutex struct{ *fake }

func (f *fake) contender(id string) contender.Contender {
	return contender.Contender{
		ID:        id,
		Dial:      func(string, time.Duration) (contender.Client, error) { return f, nil },
		DialStore: func(string) (contender.Store, error) { return f, nil },
	}
}

func (f *fake) Mutex(context.Context) (contender.Mutex, error)        { return &fakeMutex{f}, nil }
func (f *fake) FreeIn(context.Context, string) (time.Duration, error) { return time.Second, nil }
func (f *fake) Open(context.Context, string) (contender.Saver, error) { return f, nil }
func (f *fake) Save(context.Context, []byte) error                    { return nil }
func (f *fake) Load(context.Context) ([]byte, error)                  { return []byte("other"), nil }
func (f *fake) Close() error                                          { return nil }
func (m *fakeMutex) Unlock(context.Context) error                     { return nil }

func (m *fakeMutex) Lock(ctx context.Context, name string) error {
	if strings.Contains(name, "/first/") { // a worker's own, before the trial
		return nil
	}
	return m.lock(ctx, m)
}

func grantAll(context.Context, *fakeMutex) error { return nil }

func TestTwoHoldersAtOnceAreAViolation(t *testing.T) {
	work := trial.Grants{Workers: 8, Clients: 1, Names: 1, Hold: time.Millisecond}
	if sample := run(t, work.Run, start(t), (&fake{grantAll}).contender("fake")); sample.Violations == 0 {
		t.Error("a lock that excludes nobody passed")
	}
}

func TestStarvedWorkersShowInTheWaitsAndTheFairness(t *testing.T) {
	var (
		once      sync.Once
		favourite *fakeMutex
	)
	unfair := &fake{func(ctx context.Context, m *fakeMutex) error {
		if once.Do(func() { favourite = m }); m == favourite {
			return nil
		}
		<-ctx.Done()
		return ctx.Err()
	}}
	work := trial.Grants{Workers: 16, Clients: 1, Names: 1, Hold: time.Millisecond}
	sample := run(t, work.Run, start(t), unfair.contender("fake"))
	if got := sample.Values[trial.Fairness]; got != 1.0/16 {
		t.Errorf("Jain's index is %v, want 1/16", got)
	}
	if got := sample.Values[trial.WaitP99]; got < 150 {
		t.Errorf("the p99 wait is %v ms, though 15 workers never stopped waiting", got)
	}
	if sample.Errors+sample.Violations > 0 {
		t.Errorf("an unfinished wait is no fault: %+v", sample)
	}
}

func TestScriptCallsAreCountedByTheServer(t *testing.T) {
	bare, err := contender.Find(contender.Bare)
	if err != nil {
		t.Fatal(err)
	}
	sample := run(t, trial.Grants{Workers: 1, Clients: 1, Names: 1}.Run, start(t), bare)
	if got := sample.Values[trial.ScriptCalls]; got < 0.5 || got > 2 {
		t.Errorf("%v script calls a grant, want about 1", got)
	}
}

func TestFreshNamesAreUsedOnce(t *testing.T) {
	ours, err := contender.Find(contender.Fencepost)
	if err != nil {
		t.Fatal(err)
	}
	// A released name keeps its record for a minute, and each worker takes one before the trial.
	for _, fresh := range []bool{false, true} {
		s := start(t)
		sample := run(t, trial.Grants{Workers: 4, Clients: 1, Names: 4, Fresh: fresh}.Run, s, ours)
		records, counted := s.Admins[0].DBSize(t.Context()).Val(), int64(sample.Values[trial.Rate]*window.Length.Seconds())
		if fresh && records < counted || !fresh && records > 2*4 {
			t.Errorf("fresh=%v: %d records after at least %d grants", fresh, records, counted)
		}
	}
}

func TestAJobThatOverwritesAnothersIsAViolation(t *testing.T) {
	bare, err := contender.Find(contender.Bare)
	if err != nil {
		t.Fatal(err)
	}
	// Each client has its own Redis, so neither sees the other's locks or writes.
	addrs, split := []string{start(t).Addr, start(t).Addr}, bare
	split.Dial = func(_ string, ttl time.Duration) (contender.Client, error) {
		defer slices.Reverse(addrs)
		return bare.Dial(addrs[0], ttl)
	}
	work := trial.Jobs{Workers: 4, Clients: 2, Names: 1}
	if sample := run(t, work.Run, start(t), split); sample.Violations == 0 {
		t.Error("lost updates passed")
	}
	if sample := run(t, work.Run, start(t), bare); sample.Violations+sample.Errors > 0 || sample.Values[trial.Rate] == 0 {
		t.Errorf("a sound lock gave %+v", sample)
	}
}

func TestAGroupTakesEachOfItsNames(t *testing.T) {
	s := start(t)
	run(t, trial.Grants{Workers: 2, Clients: 1, Names: 2, Group: 5}.Run, s, contender.Ours()[0])
	if records := s.Admins[0].DBSize(t.Context()).Val(); records != 2*2*5 { // each worker takes a group before the trial
		t.Errorf("%d names were taken", records)
	}
}

func TestASaveThatWasNotKeptIsAViolation(t *testing.T) {
	if sample := run(t, trial.Saves{Writers: 2, Size: 8}.Run, start(t), (&fake{}).contender("fake")); sample.Violations != 2 {
		t.Errorf("%d violations, want one for each writer", sample.Violations)
	}
}

func TestAGrantBeforeTheDeadHoldersTimeIsAViolation(t *testing.T) {
	// The process that is killed runs the real contender of this ID.
	if sample := run(t, trial.Killed{}.Run, start(t), (&fake{grantAll}).contender(contender.Bare)); sample.Violations == 0 {
		t.Error("a waiter that did not wait passed")
	}
}

func TestLeasesThatRedisForgotAreLost(t *testing.T) {
	const leases = 20
	s := start(t)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for t.Context().Err() == nil && s.Admins[0].DBSize(t.Context()).Val() < leases {
			time.Sleep(time.Millisecond)
		}
		s.Admins[0].FlushAll(t.Context())
	}()
	sample, err := trial.Held{Leases: leases, TTL: time.Minute}.Run(t.Context(), s, contender.Contender{}, trial.Window{Length: time.Second})
	if err != nil {
		t.Fatal(err)
	}
	<-done
	if got := sample.Values[trial.Lost]; got != leases {
		t.Errorf("%v leases lost, want %d", got, leases)
	}
}
