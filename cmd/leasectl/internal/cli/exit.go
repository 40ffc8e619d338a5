package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/internal/safetext"
	"github.com/fencepost/fencepost/redislease"
)

const (
	statusFailure = 1
	statusUsage   = 2

	// Those of run come from sysexits.h, to stay clear of what commands commonly return.
	statusUnavailable = 69
	statusHeld        = 75
	statusLost        = 76
)

// An exitError chooses the exit status. With no err, nothing is printed.
type exitError struct {
	status int
	err    error
}

func (e *exitError) Error() string { return fmt.Sprint(e.err) }
func (e *exitError) Unwrap() error { return e.err }

// usageError marks err as bad usage or configuration.
func usageError(err error) error { return &exitError{statusUsage, err} }

func classify(err error) error {
	var exit *exitError
	switch {
	case err == nil, errors.As(err, &exit):
		return err
	case errors.Is(err, redislease.ErrInvalid), errors.Is(err, fencedstore.ErrInvalid):
		return usageError(err)
	}
	return &exitError{statusFailure, err}
}

// exit reports err, if there is one, and returns the exit status.
func (a *app) exit(cmd *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	var exit *exitError
	if !errors.As(err, &exit) {
		err = fmt.Errorf("%w\nRun '%s --help' for usage", err, cmd.CommandPath())
		exit = &exitError{statusUsage, err}
	}
	switch {
	case exit.err == nil:
	case a.json:
		_ = writeJSON(a.stderr, struct {
			Error  string `json:"error"`
			Status int    `json:"status"`
		}{err.Error(), exit.status})
	default:
		fmt.Fprintln(a.stderr, "leasectl:", safetext.Message(err.Error()))
	}
	return exit.status
}

// oneName accepts exactly one argument, a valid name.
func oneName(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("%s takes one NAME, not %d", cmd.Name(), len(args))
	}
	return keys.CheckName(args[0])
}
