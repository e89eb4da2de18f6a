// Command gaspi_logger shows what the ranks of jobs started by gaspi_run print with gaspi_printf.
package main

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/yonder-hpc/yonder/internal/gaspicore/gaspilog"
)

func main() {
	var address, port string
	cmd := &cobra.Command{
		Use:           "gaspi_logger",
		Short:         "Show what gaspi_printf prints. Run it on the machine of rank 0.",
		Args:          cobra.NoArgs,
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE:          func(*cobra.Command, []string) error { return show(net.JoinHostPort(address, port)) },
	}
	cmd.Flags().StringVarP(&port, "port", "p", gaspilog.Port(), "the UDP `PORT`; give gaspi_run the same in $"+gaspilog.PortVariable)
	cmd.Flags().StringVarP(&address, "address", "a", "", "listen on this `ADDRESS` alone")
	if err := cmd.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "gaspi_logger:", err)
		os.Exit(1)
	}
}

func show(address string) error {
	conn, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	fmt.Fprintln(os.Stderr, "gaspi_logger: listening on", conn.LocalAddr())
	for buffer := make([]byte, 2048); ; {
		n, _, err := conn.ReadFrom(buffer)
		if err != nil {
			return err
		}
		if _, err := os.Stdout.Write(bytes.Map(harmless, buffer[:n])); err != nil {
			return err
		}
	}
}

// harmless keeps a sender, who may be anybody, from controlling the terminal.
func harmless(r rune) rune {
	if unicode.IsControl(r) && r != '\n' && r != '\t' {
		return unicode.ReplacementChar
	}
	return r
}
