package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/fencepost/fencepost/redislease"
)

func (a *app) showCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "show NAME",
		Short:             "Say who holds a name, and when it will be free",
		Args:              oneName,
		ValidArgsFunction: a.completeName,
		RunE:              a.once(a.show),
	}
}

func (a *app) show(ctx context.Context, c *connection, args []string) error {
	s, err := c.leases.Inspect(ctx, args[0])
	if err != nil {
		return err
	}
	if a.json {
		return writeJSON(a.stdout, newJSONStatus(s))
	}
	table := newTable(a.stdout)
	fmt.Fprintf(table, "Name:\t%s\nState:\t%s", cell(s.Name), s.State)
	if s.Revoked {
		fmt.Fprint(table, ", revoked")
	}
	if s.State != redislease.Free {
		fmt.Fprintf(table, "\nOwner:\t%s\nLabel:\t%s\nToken:\t%d", cell(s.Owner), cell(s.Label), s.Token)
		fmt.Fprintf(table, "\nTime left:\t%s\nTakeover delay:\t%s", rounded(s.Remaining), rounded(s.TakeoverDelay))
	}
	fmt.Fprintf(table, "\nWaiters:\t%d\n\n%s\n", s.Waiters, outlook(s))
	return table.Flush()
}
