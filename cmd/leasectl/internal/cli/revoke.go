package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/fencepost/fencepost/internal/keys"
	"github.com/fencepost/fencepost/redislease"
)

func (a *app) revokeCommand() *cobra.Command {
	var token int64
	cmd := &cobra.Command{
		Use:   "revoke NAME --token N",
		Short: "End a holder's lease, or a finished one's minimum hold",
		Long: `End a holder's lease. It learns at once, or without Pub/Sub at its next renewal. The name
is free once the holder releases it, or else after its expiry and takeover delay.
If the lease is over already, this ends what is left of its minimum hold.

The token, which show prints, picks the holder: if the name has moved on, nothing is revoked.`,
		Args: cobra.MatchAll(oneName, func(cmd *cobra.Command, _ []string) error {
			if !cmd.Flags().Changed("token") {
				return errors.New("revoke needs --token N: 'leasectl show NAME' prints the holder's")
			}
			return keys.CheckToken(token)
		}),
		ValidArgsFunction: a.completeName,
		RunE: a.once(func(ctx context.Context, c *connection, args []string) error {
			if err := c.leases.Revoke(ctx, args[0], token); err != nil {
				return err
			}
			if a.json {
				return writeJSON(a.stdout, struct {
					jsonName
					Token   int64 `json:"token"`
					Revoked bool  `json:"revoked"`
				}{newJSONName(args[0]), token, true})
			}
			var next string
			if s, err := c.leases.Inspect(ctx, args[0]); err == nil && (s.Token == token || s.State == redislease.Free) {
				next = " " + outlook(s)
			}
			_, err := fmt.Fprintf(a.stdout, "Revoked token %d of %s.%s\n", token, cell(args[0]), next)
			return err
		}),
	}
	cmd.Flags().Var((*decimal)(&token), "token", "the holder's token")
	return cmd
}

// A decimal is a flag's whole number. pflag's own would read 010 as 8.
type decimal int64

func (d *decimal) Set(text string) error {
	n, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return errors.New("not a whole number in range")
	}
	*d = decimal(n)
	return nil
}

func (d *decimal) String() string { return strconv.FormatInt(int64(*d), 10) }
func (*decimal) Type() string     { return "N" }
