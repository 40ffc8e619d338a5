package fleet

import (
	"context"
	"fmt"
	"time"

	"github.com/fencepost/fencepost/redislease"
)

// StartAndDie records a run under lease, as a worker would, and never reports.
func (f *Fleet) StartAndDie(ctx context.Context, lease *redislease.Lease) error {
	rec, err := f.set.inspect(ctx, lease.Name())
	if err != nil {
		return err
	}
	opts := f.opts
	opts.MaxAttempts = 1000
	a, err := f.set.start(ctx, runID{rec.Name, rec.stamp, newID(), lease.Token()}, 0, &opts)
	if err == nil && a.word != replyStarted {
		err = fmt.Errorf("start %q: %s", rec.Name, a.word)
	}
	return err
}

// Claim claims up to n names, and hides them for the given time.
func (f *Fleet) Claim(ctx context.Context, n int, hide time.Duration) (int, error) {
	got, err := f.set.claim(ctx, claimRequest{state: workerAway, room: n, hide: hide}, &f.opts)
	return len(got.records), err
}

// Keys returns the set's hash, its schedule and its alarms.
func (f *Fleet) Keys() []string { return f.set.keys[:3] }

// IdleKey returns the key of the idle workers.
func (f *Fleet) IdleKey() string { return f.set.keys[3] }

// Channel returns the channel on which workers are woken.
func (f *Fleet) Channel() string { return f.set.channel }

// ReasonKey returns the key where the reason for a name's cancel waits.
func (f *Fleet) ReasonKey(name string) string { return f.set.reasons + name }

// Reason returns the reason that a run would be given for its cancel.
func (f *Fleet) Reason(ctx context.Context, name, run string) (string, error) {
	n, err := f.set.check(ctx, runID{name: name, run: run}, 0, false)
	return n.reason, err
}

// KnowsRunEnded reports whether a run's late report would find that its name has ended without it.
func (f *Fleet) KnowsRunEnded(ctx context.Context, name, run string) (bool, error) {
	n, err := f.set.report(ctx, runID{name: name, run: run}, result{outcome: outcomeFinished}, 1)
	return n.word == replyRemoved, err
}

// AnySound reports whether a worker that is failing would hear of one that is not.
func (f *Fleet) AnySound(ctx context.Context) (bool, error) {
	found, err := f.set.audit(ctx, time.Hour, 0, 0)
	return found.anySound, err
}
