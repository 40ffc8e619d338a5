package redislease_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/redislease"
)

var errWork = errors.New("the work failed")

func TestDoReleasesAfterAnErrorAndAPanic(t *testing.T) {
	onEach(t, func(r *rig) {
		c := r.client(options{})
		err := c.Do(r.Context(), "n", func(ctx context.Context, _ *redislease.Lease) error {
			r.is(c.TryDo(ctx, "n", func(context.Context, *redislease.Lease) error { return nil }), redislease.ErrHeld)
			return errWork
		})
		if !errors.Is(err, errWork) || errors.Is(err, redislease.ErrLost) {
			r.Fatal(err)
		}
		defer func() {
			if got := recover(); got != "boom" {
				r.Fatalf("recovered %v", got)
			}
			r.take(c, "n")
		}()
		_ = c.TryDo(r.Context(), "n", func(context.Context, *redislease.Lease) error { panic("boom") })
	})
}

func TestDoReportsALossBesideTheFunctionsError(t *testing.T) {
	onEach(t, func(r *rig) {
		c := r.client(options{})
		for _, own := range []error{nil, errWork} {
			err := c.Do(r.Context(), "n", func(ctx context.Context, lease *redislease.Lease) error {
				lease.Lose(nil)
				select {
				case <-ctx.Done():
					r.is(context.Cause(ctx), redislease.ErrLost)
				default:
					r.Error("the context outlived Lose")
				}
				return own
			})
			if r.is(err, redislease.ErrLost); own != nil {
				r.is(err, own)
			}
		}
	})
}

func TestDoKeepsRenewingAfterItsContextEnds(t *testing.T) {
	onEach(t, func(r *rig) {
		var events journal
		c := r.client(options{RenewEvery: 20 * time.Millisecond, OnEvent: events.add})
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		r.must(c.Do(ctx, "n", func(ctx context.Context, lease *redislease.Lease) error {
			cancel()
			r.is(ctx.Err(), context.Canceled)
			r.awaitEvents(&events, redislease.Renewed, len(events.of(redislease.Renewed))+2)
			return lease.Context().Err()
		}))
		r.take(c, "n")
	})
}

func TestDoIgnoresAReleaseThatMerelyFailed(t *testing.T) {
	r := onReal(t)
	c, via := r.relayed(options{})
	r.must(c.Do(t.Context(), "n", func(context.Context, *redislease.Lease) error {
		via.Refuse()
		return nil
	}))
}

func TestShutdownLetsWorkFinish(t *testing.T) {
	onEach(t, func(r *rig) {
		c, other := r.client(options{}), r.client(options{})
		plain := r.take(c, "plain")
		waiting, _ := r.queue("plain", c)
		shutDown := make(chan error, 1)
		r.must(c.Do(r.Context(), "work", func(ctx context.Context, lease *redislease.Lease) error {
			go func() { shutDown <- c.Shutdown(r.Context()) }()
			servertest.Receive(r, "Do's context ends", ctx.Done())
			r.is(context.Cause(ctx), redislease.ErrClosed)
			return lease.Renew(lease.Context())
		}))
		r.is(servertest.Receive(r, "the wait ends", waiting[0]).err, redislease.ErrClosed)
		r.must(plain.Renew(r.Context()))
		if len(shutDown) > 0 {
			r.Fatal("Shutdown returned with a lease held")
		}
		r.release(plain)
		r.must(servertest.Receive(r, "Shutdown", shutDown))
		r.take(other, "work")
		r.awaitState(other, "plain", redislease.Free)
	})
}

func TestShutdownClosesWhenItsContextEnds(t *testing.T) {
	onEach(t, func(r *rig) {
		c := r.client(options{})
		lease := r.take(c, "n")
		ctx, cancel := context.WithTimeout(r.Context(), 10*time.Millisecond)
		defer cancel()
		r.is(c.Shutdown(ctx), context.DeadlineExceeded)
		r.lostFor(lease, redislease.ReasonClosed)
	})
}

func TestShutdownEndsADoThatReenteredAnAcquiredLease(t *testing.T) {
	onEach(t, func(r *rig) {
		c, working := r.client(options{}), make(chan struct{})
		lease := r.take(c, "n")
		done := make(chan error, 1)
		go func() {
			done <- c.Do(lease.Context(), "n", func(ctx context.Context, _ *redislease.Lease) error {
				close(working)
				<-ctx.Done()
				return context.Cause(ctx)
			}, redislease.WithReentry())
			_ = lease.Release(context.Background())
		}()
		<-working
		ctx, cancel := context.WithTimeout(r.Context(), servertest.Patience)
		defer cancel()
		r.must(c.Shutdown(ctx))
		r.is(<-done, redislease.ErrClosed)
	})
}

// A last save can go through code that takes the name for itself.
func TestReentryWorksDuringAShutdown(t *testing.T) {
	onEach(t, func(r *rig) {
		c, shutDown, saves := r.client(options{}), make(chan error, 1), 0
		r.must(c.Do(r.Context(), "n", func(ctx context.Context, lease *redislease.Lease) error {
			go func() { shutDown <- c.Shutdown(r.Context()) }()
			<-ctx.Done()
			save := func(ctx context.Context, _ *redislease.Lease) error { saves++; return ctx.Err() }
			saveAll := func(ctx context.Context, _ *redislease.Group) error { return save(ctx, nil) }
			held, reenter := lease.Context(), redislease.WithReentry()
			r.is(c.Do(held, "other", save, reenter), redislease.ErrClosed)
			r.is(c.DoAll(held, []string{"n", "other"}, saveAll, reenter), redislease.ErrClosed)
			return errors.Join(c.Do(held, "n", save, reenter), c.DoAll(held, []string{"n"}, saveAll, reenter))
		}))
		if r.must(<-shutDown); saves != 2 {
			r.Errorf("%d saves ran", saves)
		}
	})
}
