package suite

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/faults/internal/history"
	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/relay"
	"github.com/fencepost/fencepost/redislease"
)

// witness is a long lease that the suite itself holds through a fault. The
// workers' leases expire during a failover, so they cannot show whether Redis
// kept them.
type witness struct {
	rdb    redis.UniversalClient
	leases *redislease.Client
	store  *fencedstore.Redis
	lease  *redislease.Lease
}

func (r *round) connectWitness() (w *witness, err error) {
	quiet := slog.New(slog.DiscardHandler)
	w = &witness{rdb: r.rig.Servers().Redis()}
	if w.store, err = fencedstore.NewRedis(w.rdb, fencedstore.Options{Replicas: r.replicas, Logger: quiet}); err == nil {
		w.leases, err = redislease.New(w.rdb, redislease.Options{TTL: time.Hour, Replicas: r.replicas, Logger: quiet})
	}
	if err != nil {
		_ = w.rdb.Close()
		return nil, err
	}
	return w, nil
}

func (r *round) newWitness() (*witness, error) {
	w, err := r.connectWitness()
	if err != nil {
		return nil, err
	}
	// It shares the first name's slot, and so its master.
	name := ""
	for i := 0; name == "" || r.rig.Cluster != nil && relay.Slot(name) != relay.Slot(names[0]); i++ {
		name = fmt.Sprintf("witness/%d/%d", len(r.tally.recoveries), i)
	}
	if w.lease, err = w.leases.Acquire(r.ctx, name, redislease.WithManualRenewal(), redislease.WithWaitLimit(time.Minute)); err != nil {
		w.close()
		return nil, fmt.Errorf("take the witness lease: %w", err)
	}
	return w, nil
}

func (w *witness) close() {
	_ = w.leases.Close()
	_ = w.rdb.Close()
}

func (w *witness) save(ctx context.Context) error {
	_, err := w.store.Put(ctx, fencedstore.Write{Name: w.lease.Name(), Token: w.lease.Token(), Expect: fencedstore.AnyVersion})
	return err
}

// unacknowledged checks that, with no replica to answer, a renewal extends
// nothing and a write reports an unknown outcome.
func (w *witness) unacknowledged(ctx context.Context) error {
	deadline := w.lease.Deadline()
	if err := w.lease.Renew(ctx); !errors.Is(err, redislease.ErrUnavailable) || !w.lease.Deadline().Equal(deadline) {
		return errors.Join(errors.New("a renewal that no replica has must be unavailable, and extend nothing"), err)
	}
	if err := w.save(ctx); !errors.Is(err, fencedstore.ErrUnknownOutcome) {
		return errors.Join(errors.New("a write that no replica has must have an unknown outcome"), err)
	}
	return nil
}

// fate is what a fault must do to the witness's lease.
type fate string

const (
	kept      fate = "kept by Redis"
	takenBack fate = "taken back" // which, like gone, shows that data was destroyed
	gone      fate = "gone"
)

// witnessed holds a lease through inject, beside a rival that knew the same server.
func (r *round) witnessed(want fate, inject func(*witness) (history.Time, error)) (history.Time, error) {
	w, err := r.newWitness()
	if err != nil {
		return 0, err
	}
	defer w.close()
	rival, err := r.connectWitness()
	if err != nil {
		return 0, err
	}
	defer rival.close()
	if _, err := rival.leases.Inspect(r.ctx, w.lease.Name()); err != nil {
		return 0, err
	}
	at, err := inject(w)
	if err != nil {
		return 0, err
	}
	if want == takenBack { // before the renewal below, so that the holder has to notice by itself
		waitErr := r.await("an answer to the witness's rival", func() bool {
			_, err = rival.leases.TryAcquire(r.ctx, w.lease.Name())
			return !errors.Is(err, redislease.ErrUnavailable)
		})
		if !errors.Is(err, redislease.ErrHeld) {
			return 0, errors.Join(errors.New("the witness's rival was not refused"), err, waitErr)
		}
	}
	got, err := r.fateOf(w)
	if err == nil && got != want {
		err = fmt.Errorf("the witness's lease should have been %s, and was %s", want, got)
	}
	return at, err
}

func (r *round) fateOf(w *witness) (_ fate, err error) {
	var status redislease.Status
	waitErr := r.await("an answer to the witness's renewal", func() bool {
		if err = w.lease.Renew(r.ctx); err == nil {
			status, err = w.leases.Inspect(r.ctx, w.lease.Name())
		}
		return err == nil || errors.Is(err, redislease.ErrLost)
	})
	if waitErr != nil {
		return "", errors.Join(waitErr, err)
	}
	// A renewal alone is no proof: a slow copy of the Acquire can run after the
	// loss, and make a new grant, with a new token, for the same holder.
	if err != nil || status.Token != w.lease.Token() {
		return gone, nil
	}
	select {
	case <-w.lease.TakenBack():
		return takenBack, nil
	default:
		return kept, nil
	}
}
