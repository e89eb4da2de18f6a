// Command gaspi_logger shows what the ranks of jobs started by gaspi_run print with gaspi_printf.
package main

import (
	"bytes"
	"fmt"
	"os"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/yonder-hpc/yonder/internal/gaspicore/gaspilog"
)

func main() {
	var port string
	cmd := &cobra.Command{
		Use:           "gaspi_logger",
		Short:         "Show what your jobs print with gaspi_printf. Run it on the machine of rank 0.",
		Args:          cobra.NoArgs,
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE:          func(*cobra.Command, []string) error { return show(port) },
	}
	cmd.Flags().StringVarP(&port, "port", "p", gaspilog.Port(), "a `PORT` that tells your loggers apart; give gaspi_run the same in $"+gaspilog.PortVariable)
	cmd.Flags().StringP("address", "a", "", "")
	_ = cmd.Flags().MarkDeprecated("address", "the logger does not listen on the network")
	if err := cmd.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "gaspi_logger:", err)
		os.Exit(1)
	}
}

func show(port string) error {
	logger, err := gaspilog.Listen(port)
	if err != nil {
		return err
	}
	defer logger.Close()
	fmt.Fprintln(os.Stderr, "gaspi_logger: listening on", logger.Addr())
	for {
		text, err := logger.Next()
		if err != nil {
			return err
		}
		if _, err := os.Stdout.Write(bytes.Map(harmless, text)); err != nil {
			return err
		}
	}
}

// harmless keeps a program's data from controlling the terminal.
func harmless(r rune) rune {
	if unicode.IsControl(r) && r != '\n' && r != '\t' {
		return unicode.ReplacementChar
	}
	return r
}
