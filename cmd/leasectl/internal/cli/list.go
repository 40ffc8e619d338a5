package cli

import (
	"bufio"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/fencepost/fencepost/internal/units"
	"github.com/fencepost/fencepost/redislease"
)

func (a *app) listCommand() *cobra.Command {
	var expiring time.Duration
	cmd := &cobra.Command{
		Use:   "list [PREFIX]",
		Short: "List the names that are held, cooling or waited for",
		Long: `List the names that are held, cooling or waited for, in no order.
PREFIX is the literal start of a name, not a pattern.`,
		Example:           "  leasectl list thread/\n  leasectl list --expiring 10s   # holders that have stopped renewing",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			keep := func(redislease.Status) bool { return true }
			if cmd.Flags().Changed("expiring") {
				keep = func(s redislease.Status) bool {
					// A lease that was just handed over is short of time by design.
					return s.State == redislease.Cooling || s.State == redislease.Held && !s.Provisional && s.Remaining <= expiring
				}
			}
			return a.list(cmd, append(args, "")[0], keep)
		},
	}
	cmd.Flags().Var((*units.Duration)(&expiring), "expiring", "only leases with at most this long left, and those that have run out")
	return cmd
}

func (a *app) list(cmd *cobra.Command, namePrefix string, keep func(redislease.Status) bool) error {
	c, err := a.connect(cmd)
	if err != nil {
		return err
	}
	defer c.close()
	if err := a.reach(cmd, c); err != nil {
		return err
	}

	out := bufio.NewWriter(a.stdout)
	header := statusHeader()
	var fault error
	for status, err := range c.leases.List(cmd.Context(), namePrefix) {
		switch {
		case err != nil:
			a.warn(err.Error())
			fault, err = errors.New("the list is incomplete"), nil
		case !keep(status):
		case a.json:
			err = writeJSON(out, newJSONStatus(status))
		default:
			_, err = out.WriteString(header + statusLine(status))
			header = ""
		}
		if err != nil {
			return err
		}
	}
	if header != "" && fault == nil && !a.json {
		fmt.Fprintf(a.stderr, "No leases found under the key prefix %s.\n", cell(c.settings.Lease.Prefix))
	}
	return errors.Join(fault, out.Flush())
}
