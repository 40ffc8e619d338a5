package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/fencepost/fencepost/redislease"
)

func (a *app) watchCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "watch NAME",
		Short: "Print a name's status now, and whenever its holder or state changes",
		Long: `Print a name's status now, and whenever its holder or state changes, until Ctrl-C.
It polls, so it can miss a brief holder. It rides out an outage.`,
		Args:              oneName,
		ValidArgsFunction: a.completeName,
		RunE:              a.watch,
	}
}

func (a *app) watch(cmd *cobra.Command, args []string) error {
	c, err := a.connect(cmd)
	if err != nil {
		return err
	}
	defer c.close()
	if err := a.reach(cmd, c); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	header := fmt.Sprintf("%-12s  %s", "TIME", statusHeader())
	for status, err := range c.leases.Watch(ctx, args[0]) {
		switch {
		case errors.Is(err, redislease.ErrUnavailable):
			a.warn(err.Error())
			continue
		case err != nil:
			return err
		case a.json:
			err = writeJSON(a.stdout, struct {
				Time time.Time `json:"time"`
				jsonStatus
			}{time.Now(), newJSONStatus(status)})
		default:
			_, err = fmt.Fprintf(a.stdout, "%s%s  %s", header, time.Now().Format("15:04:05.000"), statusLine(status))
		}
		if err != nil {
			return err
		}
		header = ""
	}
	return nil
}
