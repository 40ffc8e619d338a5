package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/fencepost/fencepost/cmd/leasectl/internal/supervise"
	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/redislease"
)

// acquire gets run's lease, and raises its fence. A signal that asks us to end ends the wait.
func (a *app) acquire(cmd *cobra.Command, r *runner, flags runFlags, name string, signals <-chan os.Signal) (*redislease.Lease, error) {
	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	var (
		lease *redislease.Lease
		err   error
		done  = make(chan struct{})
	)
	go func() {
		defer close(done)
		lease, err = a.waitInLine(ctx, cmd, r.connection, flags, name)
		if err == nil {
			err = extend(ctx, lease, r.settings.Lease.TTL)
		}
		if err == nil {
			err = r.raiseFence(ctx, lease)
		}
	}()
	var interrupted error
	slow := time.After(time.Second)
	for waiting := true; waiting; {
		select {
		case sig := <-signals:
			if status, ending := supervise.Ending(sig); ending {
				interrupted = &exitError{status: status}
				cancel()
			}
		case <-slow:
			if !a.json && isTerminal(a.stderr) {
				fmt.Fprintf(a.stderr, "leasectl: waiting for %s\n", cell(name))
			}
		case <-done:
			waiting = false
		}
	}
	if err == nil && interrupted == nil {
		return lease, nil
	}

	if lease != nil {
		releasing, stop := a.bounded(cmd.Context())
		defer stop()
		_ = lease.Decline(releasing) // or it expires
	}
	switch {
	case interrupted != nil:
		return nil, interrupted
	case errors.Is(err, fencedstore.ErrFenced):
		return nil, &exitError{statusLost, fmt.Errorf("%w; the command did not run, and the next token will be above the fence", err)}
	case errors.Is(err, redislease.ErrInvalid):
		return nil, usageError(err)
	case errors.Is(err, redislease.ErrHeld) && !errors.Is(err, redislease.ErrUnavailable):
		if flags.heldStatus == 0 {
			err = nil
		}
		return nil, &exitError{int(flags.heldStatus), err}
	}
	return nil, &exitError{statusUnavailable, err}
}

// waitInLine, when it has no limit, first tries once, so that a wrong address is
// an error and not an endless wait. Once in line, it waits through outages.
func (a *app) waitInLine(ctx context.Context, cmd *cobra.Command, c *connection, flags runFlags, name string) (*redislease.Lease, error) {
	options, limited := append(flags.leaseOptions(), flags.kindOptions(cmd)...), cmd.Flags().Changed("wait")
	if flags.wait > 0 {
		return c.leases.Acquire(ctx, name, append(options, redislease.WithWaitLimit(flags.wait))...)
	}
	trying, cancel := a.bounded(ctx)
	defer cancel()
	if lease, err := c.leases.TryAcquire(trying, name, options...); limited || !errors.Is(err, redislease.ErrHeld) {
		return lease, err
	}
	return c.leases.Acquire(ctx, name, options...)
}

// extend brings a handed-over lease, which starts with little time left, to its
// full TTL, so that the command does not start already due to be stopped.
func extend(ctx context.Context, lease *redislease.Lease, ttl time.Duration) error {
	if time.Until(lease.Deadline()) > ttl-ttl/10 {
		return lease.Err()
	}
	for lease.Renew(ctx) != nil {
		lease.Progress()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-lease.Context().Done():
			return lease.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
	return lease.Err()
}
