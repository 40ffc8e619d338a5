package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/fleet"
)

// rowsAtOnce is how many names a list holds, sorts and aligns before it prints them.
const rowsAtOnce = 2000

func (a *app) fleetListCommand() *cobra.Command {
	var only fleetState
	cmd := &cobra.Command{
		Use:     "list [FLEET]",
		Short:   "List the fleets, or one fleet's unfinished names and who is running them",
		Example: "  leasectl fleet list\n  leasectl fleet list threads --state parked",
		Args: func(_ *cobra.Command, args []string) error {
			switch {
			case len(args) == 1:
				return keys.CheckName(args[0])
			case len(args) > 1:
				return fmt.Errorf("list takes one FLEET, not %d", len(args))
			case only != 0:
				return errors.New("--state needs a FLEET")
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return a.listFleets(cmd)
			}
			return a.withFleet(cmd, args[0], func(c *connection, f *fleet.Fleet) error {
				return a.listEntries(cmd.Context(), c, f, fleet.State(only))
			})
		},
	}
	cmd.Flags().Var(&only, "state", "only names that are waiting, running, sleeping or parked")
	_ = cmd.RegisterFlagCompletionFunc("state", // the flag exists
		cobra.FixedCompletions([]string{"waiting", "running", "sleeping", "parked"}, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (a *app) listEntries(ctx context.Context, c *connection, f *fleet.Fleet, only fleet.State) error {
	found, warned := false, false
	err := a.eachPage(ctx, f, only, func(entries []fleet.Entry) error {
		first := !found
		found = true
		owners, err := a.owners(ctx, c, entries)
		if err != nil && !warned {
			warned = true
			a.warn("some owners are left out: " + err.Error())
		}
		if a.json {
			return a.writeEntriesJSON(entries, owners)
		}
		return a.writeEntries(entries, owners, first)
	})
	if err == nil && !found && !a.json {
		fmt.Fprintf(a.stderr, "No such names in the fleet %s under the key prefix %s.\n", cell(f.Name()), cell(c.settings.Lease.Prefix))
	}
	return err
}

// eachPage passes on the names in a state, or all if it is zero, a page at a time
// and each page in byte order. --timeout bounds each silence of Redis, not the
// whole of a long list, nor a slow reader.
func (a *app) eachPage(ctx context.Context, f *fleet.Fleet, only fleet.State, use func([]fleet.Entry) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	patience := cmp.Or(a.timeout, math.MaxInt64)
	silence := time.AfterFunc(patience, cancel)
	defer silence.Stop()

	var page []fleet.Entry
	flush := func() error {
		if silence.Stop(); len(page) == 0 {
			return nil
		}
		slices.SortFunc(page, func(x, y fleet.Entry) int { return strings.Compare(x.Name, y.Name) })
		defer func() { page = page[:0] }()
		return use(page)
	}
	for entry, err := range f.List(ctx) {
		if err != nil && ctx.Err() != nil {
			return fmt.Errorf("no answer from Redis within %v", a.timeout)
		} else if err != nil {
			return err
		}
		if only == 0 || entry.State == only {
			page = append(page, entry)
		}
		if len(page) == rowsAtOnce {
			if err := flush(); err != nil {
				return err
			}
		}
		silence.Reset(patience)
	}
	return flush()
}

// owners returns, for each entry, the owner of the lease that its run has. There is
// none unless the name is running, and its worker is still renewing.
func (a *app) owners(ctx context.Context, c *connection, entries []fleet.Entry) ([]string, error) {
	var running []int
	for i, e := range entries {
		if e.State == fleet.Running {
			running = append(running, i)
		}
	}
	owners := make([]string, len(entries))
	return owners, cmp.Or(a.together(ctx, len(running), func(ctx context.Context, i int) error {
		e := entries[running[i]]
		s, err := c.leases.Inspect(ctx, e.Name)
		if s.State == redislease.Held && s.Token == e.Token {
			owners[running[i]] = s.Owner
		}
		return err
	})...)
}

func (a *app) writeEntries(entries []fleet.Entry, owners []string, heading bool) error {
	out := bufio.NewWriter(a.stdout)
	table := newTable(out)
	if heading {
		fmt.Fprintln(table, "NAME\tSTATE\tFOR\tDUE IN\tATTEMPTS\tTOKEN\tOWNER\tLAST ERROR")
	}
	for i, e := range entries {
		state, due, token := e.State.String(), "-", "-"
		if e.Again {
			state += "+again"
		}
		if e.DueIn > 0 {
			due = rounded(e.DueIn)
		}
		if e.Token > 0 {
			token = strconv.FormatInt(e.Token, 10)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\t%s\t%s\t%s\n", cell(e.Name), state, rounded(e.Age), due, e.Attempts, token, cell(owners[i]), cell(e.LastError))
	}
	return errors.Join(table.Flush(), out.Flush())
}

func (a *app) writeEntriesJSON(entries []fleet.Entry, owners []string) error {
	out := bufio.NewWriter(a.stdout)
	for i, e := range entries {
		err := writeJSON(out, struct {
			jsonName
			State     string `json:"state"`
			Again     bool   `json:"again"`
			Age       int64  `json:"age_ms"`
			DueIn     int64  `json:"due_in_ms"`
			Attempts  int    `json:"attempts"`
			Token     int64  `json:"token"`
			LastError string `json:"last_error"`
			Owner     string `json:"owner"`
		}{newJSONName(e.Name), e.State.String(), e.Again, e.Age.Milliseconds(), e.DueIn.Milliseconds(), e.Attempts, e.Token, e.LastError, owners[i]})
		if err != nil {
			return err
		}
	}
	return out.Flush()
}

// A fleetState is the value of --state.
type fleetState fleet.State

func (s *fleetState) Set(text string) error {
	for _, state := range []fleet.State{fleet.Waiting, fleet.Running, fleet.Sleeping, fleet.Parked} {
		if text == state.String() {
			*s = fleetState(state)
			return nil
		}
	}
	return errors.New("not waiting, running, sleeping or parked")
}

func (s *fleetState) String() string {
	if *s == 0 {
		return ""
	}
	return fleet.State(*s).String()
}

func (*fleetState) Type() string { return "STATE" }
