package sqlstore_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/fencepost/fencepost"
	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/testbed/relay"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/leasetest"
)

func increment(_ context.Context, last fencedstore.Checkpoint) ([]byte, error) {
	n, _ := strconv.Atoi(string(last.Data)) // 0 at first
	return []byte(strconv.Itoa(n + 1)), nil
}

func TestUpdateLosesNothing(t *testing.T) {
	on(t, engines, func(t *testing.T, e *engine) {
		f, env := e.fixture(t, fencedstore.Options{}), leasetest.New(t)
		for _, turn := range []time.Duration{0, time.Second} {
			name := turn.String()
			ok(t, errors.Join(together(12, func(int) error {
				_, err := fencepost.Update(t.Context(), env.Client, f.Store, name, increment, redislease.WithCohort(turn))
				return err
			})...))
			f.want(t, name, 12, "12")
		}

		_, err := fencepost.Update(t.Context(), env.Client, f.Store, "n", func(ctx context.Context, last fencedstore.Checkpoint) ([]byte, error) {
			f.put(t, "n", last.Fence+1, "successor")
			return increment(ctx, last)
		})
		is(t, err, fencedstore.ErrFenced)
		f.want(t, "n", 1, "successor")
	})
}

func TestS5UpdateSettlesALostCommitWithinTheLast64Writes(t *testing.T) {
	on(t, served, func(t *testing.T, e *engine) {
		for _, later := range []int64{0, 63, 64} {
			t.Run(fmt.Sprint(later), func(t *testing.T) {
				f, env := e.fixture(t, fencedstore.Options{}), leasetest.New(t)
				far, link := f.relayed(t)
				var version int64
				opened, proceed := make(chan int64, 1), make(chan struct{})
				update := background(t, func() (err error) {
					defer close(opened)
					version, err = fencepost.Update(t.Context(), env.Client, far.Store, "n", func(ctx context.Context, last fencedstore.Checkpoint) ([]byte, error) {
						opened <- last.Fence
						select {
						case <-proceed:
						case <-ctx.Done():
						}
						return increment(ctx, last)
					})
					return err
				})
				token := <-opened
				ok(t, f.blocked(t, func() error { close(proceed); return nil }, func() { link.BlackHole(relay.Replies) })())
				f.awaitVersion(t, 1)
				for range later {
					f.put(t, "n", token+1, "1")
				}
				link.Cut()
				link.Heal()

				if err := update(); later == 64 {
					is(t, err, fencedstore.ErrUnknownOutcome)
				} else {
					ok(t, err)
					equal(t, "the version", version, 1)
				}
				f.want(t, "n", 1+later, "1")
			})
		}
	})
}
