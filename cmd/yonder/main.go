// Command yonder starts parallel programs, measures the library, and reports what this machine or a cluster offers it.
package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/yonder-hpc/yonder/internal/launch"
)

func main() {
	if err := newRootCommand().Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "yonder:", err)
		os.Exit(launch.Status(err))
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "yonder",
		Short:         "Start and measure parallel Go programs",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newRunCommand(), newDoctorCommand(), newBenchCommand(), newInfoCommand(), newAgentCommand())
	return root
}

func version() string {
	module := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		module = info.Main.Version
	}
	return fmt.Sprintf("%s, %s %s/%s", module, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
