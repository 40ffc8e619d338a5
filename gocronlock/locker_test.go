package gocronlock_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/google/uuid"

	"github.com/fencepost/fencepost/gocronlock"
	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

func TestMain(m *testing.M) { servertest.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A replica is a scheduler with one job, which runs when it is told to and lasts until it is told to finish.
type replica struct {
	leases   *redislease.Client
	shutdown func() error
	job      gocron.Job
	started  chan *redislease.Lease
	skipped  chan error
	finish   chan struct{}
}

func newReplica(t *testing.T, s *servers.Server, opts ...redislease.Option) *replica {
	t.Helper()
	r := &replica{started: make(chan *redislease.Lease, 1), skipped: make(chan error, 1), finish: make(chan struct{}, 1)}
	var err error
	r.leases, err = redislease.New(servertest.Client(t, s), redislease.Options{TTL: time.Hour})
	must(t, err)
	t.Cleanup(func() { _ = r.leases.Close() })
	locker := gocronlock.New(r.leases, opts...)
	scheduler, err := gocron.NewScheduler(gocron.WithDistributedLocker(locker), gocron.WithStopTimeout(servertest.Patience))
	must(t, err)
	r.job, err = scheduler.NewJob(gocron.DurationJob(time.Hour), gocron.NewTask(func(ctx context.Context) {
		r.started <- locker.Lease("report")
		select {
		case <-r.finish:
		case <-ctx.Done():
		}
	}), gocron.WithName("report"), gocron.WithEventListeners(gocron.AfterLockError(func(_ uuid.UUID, _ string, err error) { r.skipped <- err })))
	must(t, err)
	scheduler.Start()
	r.shutdown = sync.OnceValue(scheduler.Shutdown) // a second call would wait out the stop timeout
	t.Cleanup(func() { _ = r.shutdown() })
	return r
}

// run returns the lease of a new run, or why gocron skipped it.
func (r *replica) run(t *testing.T) (*redislease.Lease, error) {
	t.Helper()
	// RunNow gives up if the scheduler does not take the request within 100 ms.
	servertest.Eventually(t, "the request to run", func() bool { return r.job.RunNow() == nil })
	select {
	case lease := <-r.started:
		return lease, nil
	case err := <-r.skipped:
		return nil, err
	case <-time.After(servertest.Patience):
		t.Fatal("the job neither ran nor was skipped")
		return nil, nil
	}
}

func (r *replica) awaitFree(t *testing.T) {
	t.Helper()
	servertest.Eventually(t, "the release", func() bool {
		status, err := r.leases.Inspect(t.Context(), "report")
		return err == nil && status.State == redislease.Free
	})
}

func TestReplicasTakeTurns(t *testing.T) {
	servertest.Each(t, func(t *testing.T, s *servers.Server) {
		a, b := newReplica(t, s, redislease.WithLabel("from a")), newReplica(t, s)
		first, err := a.run(t)
		must(t, err)
		if status, err := b.leases.Inspect(t.Context(), "report"); status.Label != "from a" || status.Token != first.Token() {
			t.Errorf("the status is %+v, %v", status, err)
		}
		if _, err := b.run(t); !errors.Is(err, redislease.ErrHeld) {
			t.Fatalf("a second replica's run gave %v; want ErrHeld", err)
		}

		a.finish <- struct{}{}
		b.awaitFree(t)
		second, err := b.run(t)
		must(t, err)
		if second.Token() <= first.Token() {
			t.Errorf("token %d came after %d", second.Token(), first.Token())
		}
	})
}

func TestMinimumHoldKeepsALateReplicaFromRepeatingARun(t *testing.T) {
	s, hold := servertest.Mini(t), redislease.WithMinHold(time.Hour)
	a, late := newReplica(t, s, hold), newReplica(t, s, hold)
	_, err := a.run(t)
	must(t, err)
	a.finish <- struct{}{}
	servertest.Eventually(t, "the release", func() bool {
		status, _ := a.leases.Inspect(t.Context(), "report")
		return status.Released
	})
	if _, err := late.run(t); !errors.Is(err, redislease.ErrHeld) {
		t.Errorf("the late replica's run gave %v; want ErrHeld", err)
	}
}

func TestARunThatLostItsLeaseIsToldAndIsNotJoinedHere(t *testing.T) {
	s := servertest.Mini(t)
	a := newReplica(t, s)
	lease, err := a.run(t)
	must(t, err)
	must(t, s.Do("flushall").Err())
	_ = lease.Renew(t.Context())
	if cause := context.Cause(lease.Context()); !errors.Is(cause, redislease.ErrLost) {
		t.Errorf("the lease's context ended with %v", cause)
	}
	if _, err := a.run(t); !errors.Is(err, redislease.ErrHeld) {
		t.Errorf("a second run beside the first gave %v; want ErrHeld", err)
	}
}

func TestShutdownReleases(t *testing.T) {
	a := newReplica(t, servertest.Mini(t))
	_, err := a.run(t)
	must(t, err)
	must(t, a.shutdown())
	a.awaitFree(t)
}

func TestNothingRunsWithoutRedis(t *testing.T) {
	s := servertest.Mini(t)
	a := newReplica(t, s)
	s.Kill()
	if _, err := a.run(t); !errors.Is(err, redislease.ErrUnavailable) {
		t.Errorf("got %v; want ErrUnavailable", err)
	}
}

func TestDefaultHoldCoversClocksUnderASecondApart(t *testing.T) {
	a := newReplica(t, servertest.Mini(t))
	locker, began := gocronlock.New(a.leases), time.Now()
	lock, err := locker.Lock(t.Context(), "short")
	must(t, err)
	must(t, lock.Unlock(t.Context()))
	servertest.Eventually(t, "the end of the hold", func() bool {
		_, err := gocronlock.New(a.leases).Lock(t.Context(), "short")
		return err == nil
	})
	if took := time.Since(began); took < time.Second {
		t.Errorf("the job ran again after %v", took)
	}
}

func TestDurationJobRunsOnceAnInterval(t *testing.T) {
	const interval, runs = 300 * time.Millisecond, 6
	leases, ran, began := newReplica(t, servertest.Mini(t)).leases, make(chan struct{}, 1000), time.Now()
	for range 3 {
		scheduler, err := gocron.NewScheduler(gocron.WithStopTimeout(servertest.Patience))
		must(t, err)
		must(t, every(scheduler, leases, interval, gocron.NewTask(func() { ran <- struct{}{} })))
		scheduler.Start()
		t.Cleanup(func() { _ = scheduler.Shutdown() })
		time.Sleep(interval / 3) // each counts from its own start
	}
	for range runs {
		servertest.Receive(t, "a run", ran)
	}
	if took := time.Since(began); took < runs*interval*9/10 {
		t.Errorf("%d runs in %v", runs, took)
	}
}
