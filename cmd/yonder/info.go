package main

import (
	"fmt"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/yonder-hpc/yonder/internal/launch/survey"
)

func newInfoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "info",
		Short: "List the transports, launchers and limits found here, and why any is missing",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "yonder version", version())
			for _, section := range survey.Machine() {
				fmt.Fprintf(table, "\n%s\n", section.Title)
				for _, fact := range section.Facts {
					fmt.Fprintf(table, "  %s\t%s\n", fact.Name, fact.Finding)
				}
			}
			return table.Flush()
		},
	}
}
