package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/fencepost/fencepost/internal/units"
	"github.com/fencepost/fencepost/redislease/fleet"
)

const (
	// progressWithin stands in for a stall limit that is longer or absent. A worker
	// that dies before it has seen a touch leaves the attempts as they were.
	progressWithin = 5 * time.Second
	// longestSleepText is far more than any duration needs.
	longestSleepText = 1024
)

// fleetFiles are how one run of a command and its fleet talk to each other. They
// are apart from $LEASE_PROGRESS, since a sign of life must restore no attempts.
type fleetFiles struct {
	dir              string
	sleep, cancelled string // paths, absent until they are written
	progress         progressFile
}

func newFleetFiles() (*fleetFiles, error) {
	dir, err := os.MkdirTemp("", "leasectl-fleet-")
	if err == nil {
		dir, err = filepath.Abs(dir) // the command may change its directory
	}
	if err != nil {
		return nil, fmt.Errorf("fleet work needs a directory in $TMPDIR: %w", err)
	}
	return &fleetFiles{
		dir: dir, sleep: filepath.Join(dir, "sleep"), cancelled: filepath.Join(dir, "cancelled"),
		progress: progressFile{path: filepath.Join(dir, "progress")},
	}, nil
}

func (f *fleetFiles) remove() { _ = os.RemoveAll(f.dir) }

func (f *fleetFiles) variables() map[string]string {
	return map[string]string{"FLEET_SLEEP": f.sleep, "FLEET_PROGRESS": f.progress.path, "FLEET_CANCELLED": f.cancelled}
}

// watch passes progress on to the fleet, and closes stopping when the handler's ctx
// ends, once the reason for a cancel has been written. Call done after the command.
func (f *fleetFiles) watch(ctx context.Context, stallLimit time.Duration) (stopping <-chan struct{}, done func()) {
	stop := make(chan struct{})
	forget := context.AfterFunc(ctx, func() {
		if cancelled, ok := errors.AsType[*fleet.CancelledError](context.Cause(ctx)); ok {
			_ = os.WriteFile(f.cancelled, []byte(cancelled.Reason+"\n"), 0o600) // the command must stop in any case
		}
		close(stop)
	})
	within := min(cmp.Or(stallLimit, progressWithin), progressWithin)
	unwatch := watchSign(context.WithoutCancel(ctx), within, f.progress.touched, func() { fleet.Progressed(ctx) })
	return stop, func() {
		if !forget() {
			<-stop
		}
		if unwatch(); f.progress.touched(ctx) {
			fleet.Progressed(ctx)
		}
	}
}

// outcome is what the handler returns for a command that has succeeded.
func (f *fleetFiles) outcome() error {
	if _, err := os.Stat(f.dir); err != nil {
		return fmt.Errorf("cannot tell whether the command asked to sleep: %w", err)
	}
	d, err := f.readSleep()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("the command's $FLEET_SLEEP: %w", err)
	}
	return fleet.After(d)
}

func (f *fleetFiles) readSleep() (time.Duration, error) {
	file, err := os.Open(f.sleep)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, longestSleepText))
	if err != nil {
		return 0, err
	}
	return units.ParseDuration(strings.TrimSpace(string(text)))
}
