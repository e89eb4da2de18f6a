// Package cli is the command line that yonder run, yonder doctor and gaspi_run share. It takes mpirun's spellings too,
// and the host files of other launchers and schedulers.
package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/yonder-hpc/yonder/internal/base/settings"
	"github.com/yonder-hpc/yonder/internal/launch"
	"github.com/yonder-hpc/yonder/internal/observe/stuck"
)

// A Job is what a command line asks for.
type Job struct {
	launch.Config
	HostFile string

	cmd     *cobra.Command
	part    launch.Part // the one being read
	perHost int
	dryRun  bool
}

// Names are the long names of a command's -n and -m.
type Names struct{ Ranks, HostFile string }

// Attach gives a command the shared flags, and has it call run with what they ask for. The command may add its own.
func Attach(cmd *cobra.Command, names Names, run func(*Job) error) *Job {
	j := &Job{cmd: cmd}
	cmd.DisableFlagParsing, cmd.DisableFlagsInUseLine, cmd.SilenceErrors, cmd.SilenceUsage = true, true, true, true
	cmd.RunE = func(_ *cobra.Command, words []string) error {
		if err := j.parse(words); err != nil {
			return err
		}
		if cmd.Flags().Changed("help") {
			return cmd.Help()
		}
		if err := j.complete(); err != nil {
			return err
		}
		return run(j)
	}

	flags := cmd.Flags()
	flags.SortFlags = false
	flags.FuncP(names.Ranks, "n", "start `N` ranks (by default, one for each slot of the hosts)", count(&j.part.Ranks))
	flags.StringVarP(&j.HostFile, names.HostFile, "m", "", "run on the machines that `FILE` lists")
	flags.FuncP("host", "H", "run on the machines of a `LIST` such as a:4,b:4", j.addHosts)
	flags.Func("ppn", "give every host `N` slots", count(&j.perHost))
	flags.FuncP("env", "x", "give the program a variable: `NAME`=VALUE, or NAME for its value here", variable(&j.part.Env))
	flags.Func("genv", "the same, for all of several programs: `NAME`=VALUE", variable(&j.Env))
	flags.StringVar(&j.part.Dir, "wdir", "", "start the program in `FOLDER`")
	flags.StringVar(&j.Transport, "transport", "", "auto, shm, tcp or ofi (default $YONDER_TRANSPORT, or auto)")
	flags.StringVar((*string)(&j.Bind), "bind", string(launch.BindAuto), "auto (share the cores out while there are enough), core or none")
	flags.Func("timeout", "end the job after a `TIME` such as 10m, saying what each rank was waiting for", j.setTimeout)
	flags.BoolVar(&j.Label, "label", false, "prefix each output line with its rank")
	flags.BoolVar(&j.Stats, "stats", false, "end with a table of each rank's operations, bytes and time waiting")
	flags.StringVar(&j.Trace, "trace", "", "write a timeline of all ranks to `FILE`, for Perfetto")
	flags.Func("ssh", "the ssh `COMMAND`, with any options (default $YONDER_SSH, or ssh)", func(text string) error {
		j.SSH = strings.Fields(text)
		return nil
	})
	flags.BoolVar(&j.dryRun, "dry-run", false, "print where the ranks would run, and start nothing")
	for _, needless := range []string{"oversubscribe", "allow-run-as-root"} {
		flags.Bool(needless, true, "")
		flags.Lookup(needless).Hidden = true
	}
	return j
}

// count reads a decimal number, where pflag would take 016 for octal.
func count(to *int) func(string) error {
	return func(text string) (err error) {
		if *to, err = strconv.Atoi(text); err != nil || *to < 1 {
			return errors.New("it must be a whole number, and at least 1")
		}
		return nil
	}
}

func variable(to *[]string) func(string) error {
	return func(pair string) error {
		if !strings.Contains(pair, "=") {
			value, ok := os.LookupEnv(pair)
			if !ok {
				return errors.New("there is no such variable here")
			}
			pair += "=" + value
		}
		*to = append(*to, pair)
		return nil
	}
}

func (j *Job) setTimeout(text string) (err error) {
	if _, err := strconv.Atoi(text); err == nil {
		text += "s" // as mpirun has it
	}
	j.Timeout, err = time.ParseDuration(text)
	return err
}

func (j *Job) addHosts(text string) error {
	list := hostList{hosts: j.part.Hosts}
	for name := range strings.SplitSeq(text, ",") {
		if _, err := list.add(strings.TrimSpace(name), nil); err != nil {
			return err
		}
	}
	j.part.Hosts = list.hosts
	return nil
}

func (j *Job) parse(words []string) (err error) {
	for more := true; more; more = words != nil {
		if words, err = takeFlags(j.cmd.Flags(), words); err != nil {
			return err
		}
		j.part.Command, words = cutCommand(j.cmd.Flags(), words)
		j.Parts, j.part = append(j.Parts, j.part), launch.Part{}
	}
	first := &j.Parts[0]
	if j.Hosts, first.Hosts = first.Hosts, nil; len(j.Parts) == 1 {
		j.Env, first.Env = append(j.Env, first.Env...), nil
		return nil
	}
	for i, part := range j.Parts {
		if len(part.Command) == 0 || part.Ranks == 0 && part.Hosts == nil && (i > 0 || j.Hosts == nil) {
			return errors.New("a colon parts several programs, and each needs its -n and its name, as in: -n 1 ./manager : -n 4 ./worker " +
				"(to pass a colon to a program, put -- before that)")
		}
	}
	return nil
}

// complete adds what comes from files and variables.
func (j *Job) complete() error {
	env := append(os.Environ(), j.Env...)
	for _, part := range j.Parts {
		env = append(env, part.Env...)
	}
	if err := settings.Check(env); err != nil {
		return err
	}
	if j.SSH == nil && os.Getenv(settings.SSH.Name) != "" {
		j.SSH = strings.Fields(settings.SSH.Text())
	}
	j.Stdin, j.Stdout, j.Stderr, j.CatchSignals = j.cmd.InOrStdin(), j.cmd.OutOrStdout(), j.cmd.ErrOrStderr(), true
	return j.findHosts()
}

func (j *Job) findHosts() (err error) {
	switch {
	case j.HostFile != "" && j.Hosts != nil:
		return errors.New("give the hosts in a file or with --host, and not both")
	case j.HostFile != "":
		list, err := readHostFile(j.HostFile)
		if err != nil {
			return err
		}
		for _, key := range slices.Compact(slices.Sorted(slices.Values(list.ignored))) {
			fmt.Fprintf(j.Stderr, "yonder: host file %s: %s= is ignored (see --bind and %s)\n", j.HostFile, key, settings.Interface.Name)
		}
		j.Hosts = list.hosts
	case j.Hosts == nil:
		if j.Hosts, err = allocation(); err != nil {
			return err
		}
		j.Srun = j.Hosts != nil && j.SSH == nil
	}
	if j.perHost > 0 {
		if j.Hosts == nil {
			j.Hosts = []launch.Host{{Name: launch.LocalHost}}
		}
		j.Hosts = WithSlots(j.Hosts, j.perHost)
		for i := range j.Parts {
			j.Parts[i].Hosts = WithSlots(j.Parts[i].Hosts, j.perHost)
		}
	}
	return nil
}

// WithSlots returns each of the hosts once, with that many slots.
func WithSlots(hosts []launch.Host, slots int) (each []launch.Host) {
	seen := map[string]bool{}
	for _, host := range hosts {
		if name := strings.ToLower(host.Name); !seen[name] {
			seen[name], each = true, append(each, launch.Host{Name: host.Name, Slots: slots})
		}
	}
	return each
}

// Sized reports whether the command line or the allocation says how many ranks there are.
func (j *Job) Sized() bool { return j.Parts[0].Ranks > 0 || j.Hosts != nil }

// DryRun reports whether Run will start nothing.
func (j *Job) DryRun() bool { return j.dryRun }

// Run runs the job, or only prints its places.
func (j *Job) Run() error {
	if !j.dryRun {
		return launch.Run(j.cmd.Context(), j.Config)
	}
	places, err := j.Places()
	if err != nil {
		return err
	}
	for _, group := range launch.ByHost(places) {
		var ranks []int
		for _, place := range group {
			ranks = append(ranks, place.Rank)
		}
		if _, err := fmt.Fprintf(j.Stdout, "%s: %s\n", group[0].Host, stuck.Ranks(ranks)); err != nil {
			return err
		}
	}
	return nil
}
