package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/fencepost/fencepost/cmd/leasectl/internal/doctor"
	"github.com/fencepost/fencepost/internal/safetext"
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check that Redis and the database are fit for leases and checkpoints",
		Long: `Check that a Redis is fit for leases and checkpoints, and say what to change.

It tries a lease and a checkpoint of its own, whose keys expire within about a minute.
With sql.url it also checks the database, and the triggers of its protected tables.
Exit status: 1 if a check fails; 0 if there are only warnings, or checks that Redis denied.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              a.doctor,
	}
}

func (a *app) doctor(cmd *cobra.Command, _ []string) error {
	c, err := a.connect(cmd)
	if err != nil {
		return err
	}
	defer c.close()
	db, err := a.openDatabaseIfSet(c.settings)
	if err != nil {
		return err
	}
	defer db.Close()
	report := struct {
		Redis  string           `json:"redis"`
		SQL    string           `json:"sql,omitempty"`
		OK     bool             `json:"ok"`
		Checks []doctor.Finding `json:"checks"`
	}{Redis: c.settings.RedisAddress(), OK: true}
	report.Checks = doctor.Examine(cmd.Context(), doctor.Patient{Redis: c.rdb, Lease: c.settings.Lease, Store: c.settings.Store, Fleet: c.settings.Fleet, Bound: a.bounded})
	ofRedis := len(report.Checks)
	if db != nil {
		report.SQL = db.Address
		report.Checks = append(report.Checks, doctor.ExamineDatabase(cmd.Context(), db, a.bounded)...)
	}
	for _, finding := range report.Checks {
		report.OK = report.OK && finding.Verdict != doctor.Fail
	}

	if a.json {
		err = writeJSON(a.stdout, report)
	} else {
		err = a.writeFindings(report.Redis, report.Checks[:ofRedis])
		if err == nil && db != nil {
			fmt.Fprintln(a.stdout)
			err = a.writeFindings(report.SQL, report.Checks[ofRedis:])
		}
	}
	if err == nil && !report.OK {
		return &exitError{status: statusFailure}
	}
	return err
}

func (a *app) writeFindings(address string, findings []doctor.Finding) error {
	table := newTable(a.stdout)
	fmt.Fprintln(table, cell(address))
	node := ""
	for _, f := range findings {
		if f.Node != node {
			node = f.Node
			fmt.Fprintf(table, "\nnode %s\n", cell(node))
		}
		fmt.Fprintf(table, "  %s\t%s\t%s\n", f.Verdict, f.Check, safetext.Message(f.Detail))
		if f.Advice != "" {
			fmt.Fprintf(table, "\t\t-> %s\n", safetext.Message(f.Advice))
		}
	}
	return table.Flush()
}
