package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"iter"
	"log/slog"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/internal/joint"
	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/internal/notify"
	"github.com/fencepost/fencepost/internal/pause"
	"github.com/fencepost/fencepost/redislease"
)

// Errors also match [redislease.ErrInvalid] for bad input, and
// [redislease.ErrUnavailable] when Redis cannot be reached.
var (
	// ErrNotFound means that a name is not in the set. It is also the cause
	// with which a handler's context ends when its name is removed.
	ErrNotFound = errors.New("the name is not in the set")
	// ErrRunning is how Retry refuses a name that is running.
	ErrRunning = errors.New("the name is running")
	// ErrCancelled is matched by the cause with which a handler's context ends
	// after [Fleet.Cancel]. The cause wraps a [*CancelledError].
	ErrCancelled = errors.New("the name was cancelled")
)

// CancelledError matches [ErrCancelled], and has the reason given to [Fleet.Cancel].
type CancelledError struct {
	Reason string // at most 1 KiB of valid UTF-8
}

// Error returns the text of [ErrCancelled], and any reason.
func (e *CancelledError) Error() string {
	if e.Reason == "" {
		return ErrCancelled.Error()
	}
	return ErrCancelled.Error() + ": " + e.Reason
}

// Unwrap returns [ErrCancelled].
func (e *CancelledError) Unwrap() error { return ErrCancelled }

// Fleet is one named set of unfinished names. It is safe for concurrent use,
// and needs no closing.
type Fleet struct {
	name   string
	rdb    redis.UniversalClient
	leases *redislease.Client
	set    *set
	opts   Options
	events *notify.Queue[Event]
	log    *notify.Log
}

// New returns the fleet with the given name, which is any 1 to 1,024 bytes. It
// borrows rdb and leases, and does no I/O. Only Run needs leases, so a program
// that just adds or inspects names may pass nil.
//
// A name in the set is its lease's name, unchanged. So it excludes a holder
// outside the fleet, and the same name in another fleet.
func New(rdb redis.UniversalClient, leases *redislease.Client, name string, opts Options) (*Fleet, error) {
	if leases != nil {
		if opts.Prefix = cmp.Or(opts.Prefix, leases.Prefix()); opts.Prefix != leases.Prefix() {
			return nil, fmt.Errorf("fleet: %w", invalid(fmt.Errorf("the Prefix %.300q is not the lease client's, %q", opts.Prefix, leases.Prefix())))
		}
		shared := joint.Open(leases)
		opts.Replicas, opts.AllowEviction = cmp.Or(opts.Replicas, min(shared.Replicas, 0)), opts.AllowEviction || shared.AllowEviction
	}
	opts, err := opts.resolve()
	if err == nil {
		err = keys.CheckName(name)
	}
	if err != nil {
		return nil, fmt.Errorf("fleet: %w", invalid(err))
	}
	opts.Logger = opts.Logger.With("fleet", name)
	f := &Fleet{name: name, rdb: rdb, leases: leases, opts: opts, events: notify.NewQueue(opts.OnEvent, opts.Logger), log: notify.NewLog(opts.Logger)}
	f.set, err = newSet(rdb, opts.Prefix, name, batch.Options{
		Policy: batch.DataPolicy(opts.Replicas, opts.AllowEviction),
		Log:    f.log,
		OnChange: func(c batch.Change) {
			f.events.Push(Event{Kind: ServerChanged, Change: string(c.Kind), Time: time.Now()}, false)
		},
	})
	if err != nil {
		return nil, fmt.Errorf("fleet: %w", invalid(err))
	}
	return f, nil
}

// Name returns the fleet's name.
func (f *Fleet) Name() string { return f.name }

// Logger returns [Options.Logger], with the fleet's name as an attribute.
func (f *Fleet) Logger() *slog.Logger { return f.opts.Logger }

// Add puts names in the set, so that a run of each begins after the call did.
// A name that is waiting keeps its place, its backoff and its attempts. One that
// is sleeping wakes. One that is running runs once more, unless that run parks
// it. One that is parked stays parked, which [Fleet.Offer] reports.
//
// If any name is invalid, none is added. After another error some may have
// been, and it is safe to repeat the call.
func (f *Fleet) Add(ctx context.Context, names ...string) error {
	return f.AddAfter(ctx, 0, names...)
}

// AddAfter is an Add that takes effect after d, on Redis's clock. A new name
// sleeps until then, and so does a running one once it has finished.
//
// A name has one next run, and of two times the earlier wins. So the call
// changes nothing for a name that is waiting, or due to wake sooner, and any
// run that begins meanwhile stands for this one.
func (f *Fleet) AddAfter(ctx context.Context, d time.Duration, names ...string) error {
	_, err := f.Offer(ctx, d, names...)
	return err
}

// pagesAtOnce lets the pages of a large Add share round trips.
const pagesAtOnce = 64

// Offer is AddAfter, or Add if d is 0, and also returns those of the names that
// are parked. Nothing will run them until [Fleet.Retry].
func (f *Fleet) Offer(ctx context.Context, d time.Duration, names ...string) (parked []string, _ error) {
	for i, name := range names {
		if err := keys.CheckName(name); err != nil {
			if len(names) > 1 {
				err = fmt.Errorf("name %d of %d: %w", i+1, len(names), err)
			}
			return nil, f.wrap("add", invalid(err))
		}
	}
	pages := slices.Collect(slices.Chunk(names, page))
	for some := range slices.Chunk(pages, pagesAtOnce) {
		found, errs := make([][]string, len(some)), make([]error, len(some))
		pause.Together(len(some), func(i int) {
			found[i], errs[i] = f.set.add(ctx, d, some[i])
			errs[i] = f.wrap(fmt.Sprintf("add %q", some[i][0]), errs[i])
		})
		if err := cmp.Or(errs...); err != nil {
			return nil, err
		}
		parked = append(parked, slices.Concat(found...)...)
	}
	return parked, nil
}

// Retry gives a name that is not running all its attempts back, and makes it due
// now. It returns [ErrNotFound] or [ErrRunning] for any other name.
func (f *Fleet) Retry(ctx context.Context, name string) error {
	return f.withRecord(ctx, "retry", name, func(rec record) (bool, error) {
		if rec.State == Running {
			return false, ErrRunning
		}
		return f.set.retry(ctx, rec)
	})
}

// Remove takes a name out of the set, or returns [ErrNotFound]. It does not wait
// for a handler that is running: that one's context ends, and what it returns is
// ignored.
func (f *Fleet) Remove(ctx context.Context, name string) error {
	return f.takeOut(ctx, "remove", name, func(rec record) (bool, error) {
		return f.set.remove(ctx, rec)
	})
}

// Cancel takes a name out of the set, or returns [ErrNotFound]. It does not wait
// for a handler that is running. That one's context ends with a cause that
// matches [ErrCancelled] and has the first 1 KiB of reason, and its lease lasts
// for [Options.Grace] more, for a last save. An Add afterwards runs the name
// again once that handler has returned or its lease has ended.
//
// The handler is told at once, or without Pub/Sub within half a TTL. If this Fleet
// has just seen a restart or a failover, Cancel and Remove take up to 3 s, so as to
// reach a run that its worker has yet to record again.
func (f *Fleet) Cancel(ctx context.Context, name, reason string) error {
	return f.takeOut(ctx, "cancel", name, func(rec record) (bool, error) {
		return f.set.cancel(ctx, rec, storedText(reason))
	})
}

// Inspect describes a name, or returns [ErrNotFound] if it has finished, has
// been removed or cancelled, or was never added.
func (f *Fleet) Inspect(ctx context.Context, name string) (Entry, error) {
	var entry Entry
	err := f.withRecord(ctx, "inspect", name, func(rec record) (bool, error) {
		entry = rec.Entry
		return true, nil
	})
	return entry, err
}

// withRecord reads a record and calls use, until the set accepts what was read.
func (f *Fleet) withRecord(ctx context.Context, verb, name string, use func(record) (done bool, _ error)) error {
	if err := keys.CheckName(name); err != nil {
		return f.wrap(verb, invalid(err))
	}
	for {
		rec, err := f.set.inspect(ctx, name)
		done := false
		if err == nil {
			done, err = use(rec)
		}
		if done || err != nil {
			return f.wrap(fmt.Sprintf("%s %q", verb, name), err)
		}
	}
}

// List yields each name once, in no order, reading a page at a time. A name
// that comes or goes meanwhile may be left out. An error ends the sequence.
func (f *Fleet) List(ctx context.Context) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		// A scan can repeat a name. Hashes keep the memory of a long list small.
		seed, seen := maphash.MakeSeed(), map[uint64]struct{}{}
		for cursor := "0"; ; {
			records, next, err := f.set.list(ctx, cursor)
			if err != nil {
				yield(Entry{}, f.wrap("list", err))
				return
			}
			for _, rec := range records {
				hash := maphash.String(seed, rec.Name)
				if _, repeated := seen[hash]; !repeated && !yield(rec.Entry, nil) {
					return
				}
				seen[hash] = struct{}{}
			}
			if cursor = next; cursor == "0" {
				return
			}
		}
	}
}

// Stats counts the names, in one call that does not visit them.
func (f *Fleet) Stats(ctx context.Context) (Stats, error) {
	stats, err := f.set.stats(ctx)
	return stats, f.wrap("count names", err)
}

// kindError matches a sentinel without adding the sentinel's text.
type kindError struct{ kind, err error }

func (e kindError) Error() string   { return e.err.Error() }
func (e kindError) Unwrap() []error { return []error{e.kind, e.err} }

func invalid(err error) error { return kindError{redislease.ErrInvalid, err} }

// wrap says what was being done.
func (f *Fleet) wrap(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("fleet %q: %s: %w", f.name, doing, classify(err))
}

// classify marks an outage as one.
func classify(err error) error {
	// A dial that times out matches DeadlineExceeded too, so the context's own errors are compared exactly.
	ours := err == context.Canceled || err == context.DeadlineExceeded //nolint:errorlint // see above
	for _, known := range []error{ErrNotFound, ErrRunning, errBadReply, redislease.ErrInvalid, redislease.ErrClosed} {
		ours = ours || errors.Is(err, known)
	}
	if !ours && batch.Transient(err) {
		err = kindError{redislease.ErrUnavailable, err}
	}
	return err
}
