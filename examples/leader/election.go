package main

import (
	"context"
	"errors"

	"github.com/fencepost/fencepost/redislease"
)

// This file is the recipe. The rest of the program shows it at work.

// campaign waits in line for the name and calls lead while it is the leader.
// After a lost lease it goes to the back of the line. It returns when ctx
// ends, or when lead returns of its own accord.
//
// lead must stop when its context ends, and should send the lease's token with
// whatever it writes: a leader that was paused does not know that it is gone.
func campaign(ctx context.Context, leases *redislease.Client, name, address string, lead func(context.Context, *redislease.Lease) error) error {
	for {
		err := leases.Do(ctx, name, lead, redislease.WithLabel(address))
		if !errors.Is(err, redislease.ErrLost) || ctx.Err() != nil {
			return err
		}
	}
}

// follow calls changed with the leader's address, now and whenever it changes.
// The address is empty while no leader is known, as in an outage. It returns
// when ctx ends, or with an error that waiting cannot cure.
func follow(ctx context.Context, leases *redislease.Client, name string, changed func(address string)) error {
	for status, err := range leases.Watch(ctx, name) {
		if err == nil && status.State == redislease.Held && !status.Revoked {
			changed(status.Label)
		} else {
			changed("")
		}
		if err != nil && !errors.Is(err, redislease.ErrUnavailable) {
			return err
		}
	}
	return ctx.Err()
}
