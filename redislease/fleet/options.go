package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/redislease"
)

// Options configures a [Fleet]. The zero value works. All workers of a fleet
// should have the same MaxAttempts and TakeoverRate, since each applies its own.
type Options struct {
	// Prefix starts the set's keys and its channel. The default is the lease
	// client's prefix, and another is refused. With no lease client it is
	// "fencepost", and must be set if the workers' prefix is not.
	Prefix string

	// Concurrency is how many handlers one Run calls at once. The default is 10.
	Concurrency int

	// MaxAttempts is how many errors, panics and crashes park a name. They are
	// counted until the name finishes, is retried, or its handler calls
	// Progressed. The default is 5.
	MaxAttempts int

	// Backoff is the longest wait after a first failure. It doubles with each
	// attempt, up to MaxBackoff, and each wait is a random half to all of that.
	// The defaults are 1 s and 5 min, and either gives way to the other's value.
	Backoff, MaxBackoff time.Duration

	// TakeoverRate is how many takeovers begin each second in the whole fleet,
	// after a first burst of one second's worth. It is 0.01 to 1,000,000, and
	// the default is 20.
	TakeoverRate float64

	// Grace is how long handlers keep their leases once Run's context has
	// ended, or their name has been cancelled. The default is 20 s.
	Grace time.Duration

	// PollEvery is how often an idle worker looks for names when it has no
	// subscription. With one it looks a tenth as often. The default is 1 s.
	PollEvery time.Duration

	// Replicas is how many replicas must acknowledge an Add, Cancel, Remove or Retry.
	// If it is not set, they wait for the replicas that have kept up in the last 5 s.
	// [redislease.NoReplicas], here or on the lease client, waits for none.
	Replicas int

	// AllowEviction, here or on the lease client, goes on adding names to a Redis
	// that is near its maxmemory and may evict the set.
	AllowEviction bool

	// LeaseOptions apply to each name's lease: WithTTL or WithStallLimit, say.
	LeaseOptions []redislease.Option

	// Logger is quiet while all is well. The default is slog.Default().
	Logger *slog.Logger

	// OnEvent is called in order, on a goroutine of its own, so a slow or
	// panicking one delays no work. Events are dropped if it falls far behind.
	OnEvent func(Event)
}

const longestDuration = 24 * time.Hour

// Validate reports the first option that [New] would refuse of any lease client.
// Its error matches [redislease.ErrInvalid].
func (o Options) Validate() error {
	if _, err := o.resolve(); err != nil {
		return fmt.Errorf("fleet: %w", invalid(err))
	}
	return nil
}

// resolve checks the options and fills in the defaults.
func (o Options) resolve() (Options, error) {
	o.Prefix = cmp.Or(o.Prefix, keys.DefaultPrefix)
	o.Concurrency = cmp.Or(o.Concurrency, 10)
	o.MaxAttempts = cmp.Or(o.MaxAttempts, 5)
	o.Backoff = cmp.Or(o.Backoff, min(time.Second, max(cmp.Or(o.MaxBackoff, time.Second), time.Millisecond)))
	o.MaxBackoff = cmp.Or(o.MaxBackoff, max(5*time.Minute, o.Backoff))
	o.TakeoverRate = cmp.Or(o.TakeoverRate, 20)
	o.Grace = cmp.Or(o.Grace, 20*time.Second)
	o.PollEvery = cmp.Or(o.PollEvery, time.Second)
	o.LeaseOptions = slices.Clone(o.LeaseOptions)
	o.Logger = cmp.Or(o.Logger, slog.Default())

	for _, d := range []struct {
		name  string
		value time.Duration
	}{{"Backoff", o.Backoff}, {"MaxBackoff", o.MaxBackoff}, {"Grace", o.Grace}, {"PollEvery", o.PollEvery}} {
		if d.value < time.Millisecond || d.value > longestDuration {
			return o, fmt.Errorf("%s is %v, and must be 1ms to 24h", d.name, d.value)
		}
	}
	switch {
	case o.Replicas < redislease.NoReplicas:
		return o, fmt.Errorf("the Replicas %d is negative, and is not NoReplicas", o.Replicas)
	case o.Concurrency < 0:
		return o, fmt.Errorf("Concurrency is %d, and must be positive", o.Concurrency) //nolint:staticcheck // a field's name
	case o.MaxAttempts < 0:
		return o, fmt.Errorf("MaxAttempts is %d, and must be positive", o.MaxAttempts)
	case o.MaxBackoff < o.Backoff:
		return o, fmt.Errorf("MaxBackoff is %v, which is less than Backoff, %v", o.MaxBackoff, o.Backoff)
	case !(o.TakeoverRate >= 0.01 && o.TakeoverRate <= 1e6):
		return o, fmt.Errorf("TakeoverRate is %v, and must be 0.01 to 1000000", o.TakeoverRate)
	case slices.ContainsFunc(o.LeaseOptions, func(opt redislease.Option) bool { return opt == nil }):
		return o, errors.New("LeaseOptions holds a nil option")
	case !redislease.Plain(o.LeaseOptions...):
		return o, errors.New("a name's one worker holds it until it is done: drop WithShared, WithPermits, WithMinHold and WithReentry from LeaseOptions")
	}
	return o, keys.CheckPrefix(o.Prefix)
}

// backoff is the wait after the given attempt, counted from 1, has failed.
func (o Options) backoff(attempt int) time.Duration {
	return pause.Backoff{First: o.Backoff, Max: o.MaxBackoff}.After(attempt)
}

// takeoverCost is the time that one takeover uses up.
func (o Options) takeoverCost() time.Duration {
	return time.Duration(float64(time.Second) / o.TakeoverRate)
}

// slowPoll is how often an idle worker with a subscription looks for names.
func (o Options) slowPoll() time.Duration { return 10 * o.PollEvery }
