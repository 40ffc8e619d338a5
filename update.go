package fencepost

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/joint"
	"github.com/fencepost/fencepost/internal/nilcheck"
	"github.com/fencepost/fencepost/redislease"
)

// Update takes a name, gives fn its checkpoint, saves what fn returns, and releases. It
// means [redislease.Client.Do], [fencedstore.Open] and [fencedstore.Writer.Save], with every
// promise of theirs, on any store. An error from fn saves nothing.
//
// It returns nil, and the new version, exactly when the save is known to be applied. If
// that is open, the error matches [fencedstore.ErrUnknownOutcome]. After any other error
// nothing was saved.
//
// If store is a [fencedstore.Redis] on the Redis client of leases, a free name takes two
// round trips: one script grants and opens, and one saves and releases.
func Update(ctx context.Context, leases *redislease.Client, store fencedstore.Store, name string,
	fn func(ctx context.Context, last fencedstore.Checkpoint) (next []byte, err error), opts ...redislease.Option,
) (version int64, err error) {
	if leases == nil || nilcheck.IsNil(store) || fn == nil {
		return 0, fmt.Errorf("fencepost: update %.80q: %w", name, invalid("the lease client, the store and the function must not be nil"))
	}
	inside := joint.Open(leases)
	job := &joint.Job{IfShared: invalid("holders of one name would fence each other, so an update needs an exclusive lease")}
	if onRedis, ok := store.(*fencedstore.Redis); ok && isSame(joint.Open(onRedis).Client, inside.Client) {
		job.Store = joint.Open(onRedis)
	}

	saved := errNotSaved
	err = leases.Do(ctx, name, func(work context.Context, lease *redislease.Lease) error {
		w, err := fencedstore.Open(joint.WithJob(work, job), store, holder{lease, job})
		if unknown, ok := errors.AsType[*fencedstore.UnknownOutcomeError](err); ok { // of the fence: no save was tried
			return fmt.Errorf("fencepost: update %.80q: open: %w", name, unknown.Err)
		} else if err != nil {
			return err
		}
		next, err := fn(work, w.Last())
		if err != nil {
			return err
		}
		// Not under work, which the release that goes with the save would end, as Shutdown would.
		version, saved = w.Save(joint.WithJob(ctx, job), next)
		return saved
	}, append(slices.Clip(opts), inside.Carry(job))...)
	switch {
	case saved == nil: // the fence has vouched for it, whatever became of the lease
		return version, nil
	case errors.Is(saved, fencedstore.ErrUnknownOutcome): // and the lease's loss must not make it look refused
		return 0, saved
	}
	return 0, err
}

var errNotSaved = errors.New("no save was tried")

// holder lets a Writer settle a save whose own script has released the lease.
type holder struct {
	*redislease.Lease
	job *joint.Job
}

func (h holder) Err() error {
	if h.job.Carrier != nil {
		return h.job.Carrier.Err()
	}
	return h.Lease.Err()
}

// isSame compares two clients, whose types may be a user's own and not comparable.
func isSame[T comparable](a, b T) bool { return reflect.ValueOf(a).Comparable() && a == b }

// invalid is a bad argument, to both packages.
type invalid string

func (e invalid) Error() string { return "invalid argument: " + string(e) }

func (invalid) Is(target error) bool {
	return target == redislease.ErrInvalid || target == fencedstore.ErrInvalid
}
