package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/fencepost/fencepost/internal/settings"
)

func (a *app) configCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "config",
		Short: "Print the settings in force and where each came from",
		Long: `Print the settings in force and where each came from, with passwords masked.
It also checks the password and TLS files. It does not connect to Redis.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := a.load(cmd)
			if err != nil {
				return err
			}
			if err := a.writeSettings(s.All()); err != nil {
				return err
			}
			if !s.HasRedis() {
				a.warn("no Redis address is set, and there is no default")
			}
			if err := s.CheckFiles(); err != nil {
				return usageError(err)
			}
			return nil
		},
	}
}

func (a *app) writeSettings(all []settings.Setting) error {
	if a.json {
		type jsonSetting struct {
			Value  string `json:"value"`
			From   string `json:"from"`
			Source string `json:"source,omitempty"`
		}
		object := map[string]jsonSetting{}
		for _, s := range all {
			object[s.Key] = jsonSetting{s.Value, s.Layer.String(), s.Source}
		}
		return writeJSON(a.stdout, object)
	}
	table := newTable(a.stdout)
	fmt.Fprintln(table, "KEY\tVALUE\tFROM")
	for _, s := range all {
		from := s.Layer.String()
		if s.Source != "" {
			from += " " + cell(s.Source)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", s.Key, cell(s.Value), from)
	}
	return table.Flush()
}
