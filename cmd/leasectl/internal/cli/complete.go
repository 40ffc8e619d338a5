package cli

import (
	"context"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fencepost/fencepost/internal/safetext"
)

const (
	completionLimit   = 200
	completionTimeout = 2 * time.Second
)

// completeName offers the names that are in use. It is silent about any failure.
func (a *app) completeName(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	a.stderr = io.Discard
	c, err := a.connect(cmd)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	defer c.close()
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = c.rdb.Close() })()

	var names []cobra.Completion
	for status, err := range c.leases.List(ctx, typed) {
		if err != nil || len(names) == completionLimit {
			break
		}
		if plainWord(status.Name) {
			names = append(names, status.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// plainWord reports whether a name is inert in a shell. Bash expands the words
// that it is offered, and names come from whoever can reach Redis.
func plainWord(name string) bool {
	return safetext.Value(name) == name && !strings.ContainsAny(name, " !\"#$&'()*;<>?[\\]^`{|}~")
}
