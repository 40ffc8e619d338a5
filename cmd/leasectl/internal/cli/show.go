package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/fencepost/fencepost/redislease"
)

// waitersShown is for a terminal. JSON has all that Redis tells.
const waitersShown = 10

func (a *app) showCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "show NAME",
		Short:             "Say who holds a name, for how long, and who is waiting",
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
	holders, err := holdersOf(ctx, c, s)
	if err != nil {
		return err
	}
	var line []redislease.Waiter
	if s.Waiters > 0 {
		if line, err = c.leases.Waiters(ctx, s.Name); err != nil {
			return err
		}
	}
	if a.json {
		return a.showJSON(s, holders, line)
	}

	table := newTable(a.stdout)
	if s.Limit > 1 {
		showSeveral(table, s, holders)
	} else {
		showOne(table, s)
	}
	if len(line) > 0 {
		fmt.Fprintln(table, "\nWAITED\tOWNER\tLABEL")
	}
	for _, w := range line[:min(len(line), waitersShown)] {
		fmt.Fprintf(table, "%s\t%s\t%s\n", rounded(w.WaitedFor), cell(w.Owner), cell(w.Label))
	}
	if s.Waiters > waitersShown {
		fmt.Fprintln(table, "...")
	}
	if s.State == redislease.Free && s.Waiters == 0 {
		fmt.Fprintf(table, "\nNobody holds it under the key prefix %s.\n", cell(c.settings.Lease.Prefix))
	} else {
		fmt.Fprintf(table, "\n%s\n", outlook(s))
	}
	return table.Flush()
}

func (a *app) showJSON(s redislease.Status, holders []redislease.Status, line []redislease.Waiter) error {
	type jsonWaiter struct {
		Owner    string `json:"owner"`
		Label    string `json:"label"`
		WaitedMS int64  `json:"waited_ms"`
	}
	shown := struct {
		jsonStatus
		Holders []jsonStatus `json:"holders"`
		Line    []jsonWaiter `json:"line"`
	}{newJSONStatus(s), []jsonStatus{}, []jsonWaiter{}}
	for _, holder := range holders {
		shown.Holders = append(shown.Holders, newJSONStatus(holder))
	}
	for _, w := range line {
		shown.Line = append(shown.Line, jsonWaiter{w.Owner, w.Label, w.WaitedFor.Milliseconds()})
	}
	return writeJSON(a.stdout, shown)
}

func showOne(table io.Writer, s redislease.Status) {
	fmt.Fprintf(table, "Name:\t%s\nState:\t%s", cell(s.Name), s.State)
	if s.Revoked {
		fmt.Fprint(table, ", revoked")
	}
	if s.State != redislease.Free {
		fmt.Fprintf(table, "\nOwner:\t%s\nLabel:\t%s\nToken:\t%d\nHeld for:\t%s", cell(s.Owner), cell(s.Label), s.Token, age(s.HeldFor))
		fmt.Fprintf(table, "\nTime left:\t%s\nTakeover delay:\t%s", rounded(s.Remaining), rounded(s.TakeoverDelay))
	}
	fmt.Fprintf(table, "\nWaiters:\t%d\n", s.Waiters)
}

func showSeveral(table io.Writer, s redislease.Status, holders []redislease.Status) {
	fmt.Fprintf(table, "Name:\t%s\nState:\t%s\nHolders:\t%d\nWaiters:\t%d\n\n", cell(s.Name), s.State, len(holders), s.Waiters)
	fmt.Fprintln(table, "SLOT\tLIMIT\tSTATE\tTOKEN\tHELD\tLEFT\tOWNER\tLABEL")
	for _, h := range holders {
		fmt.Fprintf(table, "%d\t%d\t%s\t%d\t%s\t%s\t%s\t%s\n",
			h.Slot, h.Limit, stateWord(h), h.Token, age(h.HeldFor), rounded(h.Remaining), cell(h.Owner), cell(h.Label))
	}
}

// holdersOf asks Redis only if the status does not describe every holder.
func holdersOf(ctx context.Context, c *connection, s redislease.Status) ([]redislease.Status, error) {
	if s.Holders > 1 {
		return c.leases.Holders(ctx, s.Name)
	}
	return []redislease.Status{s}[:s.Holders], nil
}
