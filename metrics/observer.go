package metrics

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/internal/notify"
	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/redislease"
)

// ObserverOptions configure an [Observer]. The zero value works.
type ObserverOptions struct {
	// Prefix is that of the workers' [redislease.Options]: "fencepost".
	Prefix string
	// NamePrefix, if set, leaves out the names that do not start with it.
	NamePrefix string
	// WarnBefore is the time left below which a lease is overdue. The default is
	// a third of each lease's own TTL, which suits workers that renew at least
	// every half of it.
	WarnBefore time.Duration
	// StuckAfter is how long a name that has waiters may go without a grant before
	// its line counts as stuck: 2m.
	StuckAfter time.Duration
	// LongHeld matches the names that are meant to be held for long, such as a
	// leader's. Their lines are never stuck, and their holds and waits never the longest.
	LongHeld *regexp.Regexp
	// Budget is about how many keys one look examines on each Redis master,
	// whether or not they are leases: 5,000.
	Budget int
	// Timeout bounds a look, and so a scrape: 4s. Keep it below Prometheus's
	// scrape_timeout. A look that has used half of it stops short of its Budget.
	Timeout time.Duration
	// MinInterval is the least time from the end of one look to the next: 1s.
	// Scrapes that come sooner get the last look's result.
	MinInterval time.Duration
	// Logger is told what a metric cannot say: which name is about to expire,
	// who holds it, and why a look failed. The default is slog.Default().
	Logger *slog.Logger
}

// Observer is a [prometheus.Collector] that reads leases from Redis, and so sees
// a holder that is frozen, dead or cut off. Run it outside the workers.
//
// A scrape takes one look, which examines up to Budget keys from where the last
// look stopped. A pass is the looks that it takes to cover every key. Each gauge
// is the worse of the last whole pass and the one under way, so a finding stays
// until a later pass has been over the same ground.
//
// An Observer is safe for concurrent use, and changes no lease.
type Observer struct {
	scanner     scanner
	timeout     time.Duration
	minInterval time.Duration
	log         *notify.Log

	up, partial, age                    *prometheus.Desc
	leases, overdue, remaining, waiting *prometheus.Desc
	stuck, longestHold, longestWait     *prometheus.Desc

	mu       sync.Mutex // held for a whole look, which timeout bounds; only scrapes wait for it
	masters  map[string]progress
	view     view
	lookedAt time.Time
}

// view is the result of a look.
type view struct {
	tally
	answered bool      // by at least one master; if not, the tally means nothing
	failed   bool      // on at least one master
	partial  bool      // some keys were not examined in this look
	since    time.Time // no part of the tally is older
}

// NewObserver returns an Observer of the leases in rdb, which it borrows. It
// does no I/O. Invalid options match [redislease.ErrInvalid].
func NewObserver(rdb redis.UniversalClient, opts ObserverOptions) (*Observer, error) {
	if err := opts.validate(); err != nil {
		return nil, fmt.Errorf("metrics: new observer: %w: %w", redislease.ErrInvalid, err)
	}
	client, err := redislease.New(rdb, redislease.Options{Prefix: opts.Prefix, Logger: opts.Logger})
	if err != nil {
		return nil, fmt.Errorf("metrics: new observer: %w", err)
	}
	space := keys.New(cmp.Or(opts.Prefix, keys.DefaultPrefix), "lease")
	return &Observer{
		scanner: scanner{
			rdb: rdb, leases: client, space: space,
			pattern:    space.Pattern(opts.NamePrefix),
			budget:     cmp.Or(opts.Budget, 5000),
			warnBefore: opts.WarnBefore,
			stuckAfter: cmp.Or(opts.StuckAfter, 2*time.Minute),
			longHeld:   opts.LongHeld,
		},
		timeout:     cmp.Or(opts.Timeout, 4*time.Second),
		minInterval: cmp.Or(opts.MinInterval, time.Second),
		log:         notify.NewLog(cmp.Or(opts.Logger, slog.Default())),

		up:        newDesc("observer_up", "1 if every Redis master answered the last look."),
		partial:   newDesc("observer_partial", "1 if the last look did not cover every key."),
		age:       newDesc("observer_view_age_seconds", "Age of the oldest reading in the observed metrics."),
		leases:    newDesc("observed_leases", "Leases in Redis that are held or cooling in the takeover delay, and names that are unreadable.", "state"),
		overdue:   newDesc("observed_overdue_leases", "Held leases in Redis with less than WarnBefore left."),
		remaining: newDesc("observed_min_remaining_seconds", "Least time that any held lease in Redis had left when it was read."),
		waiting:   newDesc("observed_waiters", "Waiters in line, over all names."),

		stuck:       newDesc("observed_stuck_lines", "Names that have waiters, and no grant for StuckAfter."),
		longestHold: newDesc("observed_longest_hold_seconds", "Longest time that any holder in Redis has had its name."),
		longestWait: newDesc("observed_longest_wait_seconds", "Longest time that the first waiter of any line has waited."),
	}, nil
}

func (o ObserverOptions) validate() error {
	switch {
	case o.Budget < 0:
		return fmt.Errorf("the Budget of %d is negative", o.Budget)
	case o.WarnBefore != 0 && o.WarnBefore < time.Millisecond:
		return fmt.Errorf("the WarnBefore of %v is below 1ms", o.WarnBefore)
	case o.Timeout != 0 && o.Timeout < time.Millisecond:
		return fmt.Errorf("the Timeout of %v is below 1ms", o.Timeout)
	case o.StuckAfter < 0:
		return fmt.Errorf("the StuckAfter of %v is negative", o.StuckAfter)
	case o.MinInterval < 0:
		return fmt.Errorf("the MinInterval of %v is negative", o.MinInterval)
	case len(o.NamePrefix) > keys.MaxName:
		return fmt.Errorf("the NamePrefix has %d bytes, and no name has more than %d", len(o.NamePrefix), keys.MaxName)
	}
	return nil
}

// Close ends the Observer's use of Redis. Unregister it first, or it reports
// itself as down.
func (o *Observer) Close() error {
	o.scanner.closed.Store(true)
	err := o.scanner.leases.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	o.log.Flush(ctx)
	return err
}

// Describe implements [prometheus.Collector].
func (o *Observer) Describe(ch chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{o.up, o.partial, o.age, o.leases, o.overdue, o.remaining, o.waiting, o.stuck, o.longestHold, o.longestWait} {
		ch <- desc
	}
}

// Collect implements [prometheus.Collector]. It never fails the scrape. If no
// master answers, it leaves the observed metrics out rather than report zeros.
func (o *Observer) Collect(ch chan<- prometheus.Metric) {
	v := o.currentView()
	ch <- gauge(o.up, oneIf(!v.failed))
	ch <- gauge(o.partial, oneIf(v.partial || v.failed))
	if !v.answered {
		return
	}
	ch <- gauge(o.age, time.Since(v.since).Seconds())
	ch <- gauge(o.leases, float64(v.held), "held")
	ch <- gauge(o.leases, float64(v.cooling), "cooling")
	ch <- gauge(o.leases, float64(v.unreadable), "unreadable")
	ch <- gauge(o.overdue, float64(v.overdue))
	ch <- gauge(o.waiting, float64(v.waiters))
	ch <- gauge(o.stuck, float64(v.stuck))
	ch <- gauge(o.longestHold, v.longestHold.Seconds())
	ch <- gauge(o.longestWait, v.longestWait.Seconds())
	if v.least.set {
		ch <- gauge(o.remaining, v.least.value.Seconds())
	}
}

// currentView looks, unless a look ended while this scrape waited for its turn
// or shortly before. So scrapes never queue up behind a Redis that hangs.
func (o *Observer) currentView() view {
	arrived := time.Now()
	o.mu.Lock()
	defer o.mu.Unlock()
	if arrived.Sub(o.lookedAt) >= o.minInterval {
		o.view = o.look()
		o.lookedAt = time.Now()
	}
	return o.view
}

// look advances the pass on every master, each at its own pace, so that one
// which is down does not hide the others.
func (o *Observer) look() view {
	start := time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), o.timeout)
	defer cancel()

	masters, err := o.scanner.masters(ctx)
	if err != nil {
		o.log.Print(slog.LevelWarn, "observer cannot read leases", slog.Any("error", err))
		return view{failed: true}
	}
	steps := make([]step, len(masters))
	pause.Together(len(masters), func(i int) {
		steps[i] = o.scanner.advance(ctx, masters[i], o.masters[masters[i].Addr], start.Add(o.timeout/2))
	})

	v := view{since: start}
	o.masters = make(map[string]progress, len(masters))
	for i, s := range steps {
		o.masters[masters[i].Addr] = s.progress
		o.report(s)
		if s.err != nil {
			v.failed = true
			continue
		}
		v.answered = true
		v.partial = v.partial || !s.whole
		v.add(worse(s.last, s.current))
		if s.since.Before(v.since) {
			v.since = s.since
		}
	}
	return v
}

// report logs what a step found. By the time someone reads the alert, the
// lease has usually moved on, and only the log can say whose it was.
func (o *Observer) report(s step) {
	if s.err != nil {
		o.log.Print(slog.LevelWarn, "observer cannot read leases", slog.Any("error", s.err))
	}
	if s.unreadable != nil {
		o.log.Print(slog.LevelWarn, "observer cannot read a lease", slog.Any("error", s.unreadable))
	}
	for _, status := range s.stuck {
		o.log.Print(slog.LevelWarn, "line is not moving",
			slog.String("name", status.Name), slog.String("owner", status.Owner), slog.Int64("token", status.Token),
			slog.Duration("held_for", status.HeldFor), slog.Int("waiters", status.Waiters), slog.Duration("waited", status.WaitedFor))
	}
	for _, status := range s.suspects {
		message := "holder has stopped renewing"
		if status.State == redislease.Cooling {
			message = "lease expired without a release"
		}
		o.log.Print(slog.LevelWarn, message,
			slog.String("name", status.Name), slog.String("owner", status.Owner),
			slog.Int64("token", status.Token), slog.Duration("remaining", status.Remaining))
	}
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
