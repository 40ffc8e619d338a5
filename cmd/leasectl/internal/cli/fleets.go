package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

// A fleetSummary is one line of the list of fleets.
type fleetSummary struct {
	jsonName
	Waiting  int   `json:"waiting"`
	Running  int   `json:"running"`
	Sleeping int   `json:"sleeping"`
	Parked   int   `json:"parked"`
	LagMS    int64 `json:"lag_ms"`
	Worked   bool  `json:"worked"`
}

func (a *app) listFleets(cmd *cobra.Command) error {
	c, err := a.connect(cmd)
	if err != nil {
		return err
	}
	defer c.close()
	if err := a.reach(cmd, c); err != nil {
		return err
	}
	// Like the list of leases, this scan takes as long as the database is large.
	names, err := fleet.Names(cmd.Context(), c.rdb, c.settings.Lease.Prefix)
	if err != nil && len(names) == 0 {
		return err
	}
	if len(names) == 0 && !a.json {
		fmt.Fprintf(a.stderr, "No fleets found under the key prefix %s.\n", cell(c.settings.Lease.Prefix))
		return nil
	}

	table := newTable(a.stdout)
	if !a.json {
		fmt.Fprintln(table, "FLEET\tWAITING\tRUNNING\tSLEEPING\tPARKED\tLAG\tWORKED")
	}
	faults := []error{err} // one master or set that cannot be read must not hide the others
	summaries := make([]fleetSummary, len(names))
	for i, err := range a.together(cmd.Context(), len(names), func(ctx context.Context, i int) (err error) {
		summaries[i], err = summarise(ctx, c, names[i])
		return err
	}) {
		name, s := names[i], summaries[i]
		switch {
		case errors.Is(err, redislease.ErrUnavailable), errors.Is(err, context.DeadlineExceeded):
			return errors.Join(table.Flush(), err)
		case err != nil:
		case a.json:
			err = writeJSON(a.stdout, s)
		default:
			fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%s\t%s\n", cell(name), s.Waiting, s.Running, s.Sleeping, s.Parked,
				rounded(time.Duration(s.LagMS)*time.Millisecond), map[bool]string{true: "yes", false: "no"}[s.Worked])
		}
		faults = append(faults, err)
	}
	return errors.Join(append(faults, table.Flush())...)
}

func summarise(ctx context.Context, c *connection, name string) (fleetSummary, error) {
	f, err := openFleet(c, name)
	if err != nil {
		return fleetSummary{}, err
	}
	s, err := f.Stats(ctx)
	if err != nil {
		return fleetSummary{}, err
	}
	worked, err := f.Worked(ctx)
	return fleetSummary{newJSONName(name), s.Waiting, s.Running, s.Sleeping, s.Parked, s.Lag.Milliseconds(), worked}, err
}
