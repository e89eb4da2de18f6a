// Package launch starts the ranks of a job, here or on other machines, and sees it through: it serves PMI to the ranks, keeps
// their output lines whole, passes signals on, names the first failure and leaves no process behind.
//
// A coordinator holds all the job's state on one goroutine. Each machine has a supervisor, which owns that machine's
// processes and decides nothing. Orders go one way and events the other, by function call on this machine and through
// ssh or srun to an agent on any other. Package cli has the command line.
package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/settings"
)

// Config describes a job. Only Command, and Ranks or Hosts, are required.
type Config struct {
	Ranks int    // 0 means one for each slot of Hosts
	Hosts []Host // nil means this machine

	// Command is a program and its arguments. The program is an executable, or a Go package folder or file to build.
	Command []string
	// Parts, if set, stand in for Ranks and Command. Each takes the next ranks.
	Parts []Part
	// RootCommand, if set, is what rank 0 runs instead.
	RootCommand []string
	// Self says that the program is each machine's own yonder command, whatever its name in Command.
	Self bool

	Transport string  // becomes YONDER_TRANSPORT, unless empty
	Bind      Binding // empty means BindAuto

	// Env and RankEnv give NAME=VALUE pairs, which override what a rank inherits.
	Env     []string
	RankEnv func(Place) []string

	Survive bool          // a failed rank does not end the others
	Timeout time.Duration // 0 means none
	Label   bool          // each output line begins with its rank

	// NeedsRoot, with Survive, still ends the job when rank 0 fails.
	NeedsRoot bool
	// Logger is the port of the gaspi_logger on rank 0's machine that gets what the ranks log, if any.
	Logger string

	Stats bool   // end with a table of what each rank did
	Trace string // the file for a timeline, if any

	Stdin          io.Reader // for rank 0; nil is empty
	Stdout, Stderr io.Writer // nil discards

	// CatchSignals has this process's signals passed on to the ranks, but for SIGQUIT, which prints what each waits for.
	CatchSignals bool

	// SSH is the command, with any options, that reaches another machine. Nil means ssh.
	SSH []string
	// Srun has the other machines, which must be nodes of this Slurm job, reached by srun instead.
	Srun bool
	// Agent is the path of the yonder command on other machines. Empty means this program's own path. Where there is
	// no such file, the yonder in PATH is used.
	Agent string
}

// A Part is one of a job's programs.
type Part struct {
	Ranks   int    // 0 means one for each slot
	Hosts   []Host // nil means the next slots of the job's
	Command []string
	Env     []string
	Dir     string // empty means the launcher's
}

func (c Config) parts() []Part {
	if c.Parts != nil {
		return c.Parts
	}
	return []Part{{Ranks: c.Ranks, Command: c.Command}}
}

// Exit statuses that are the launcher's own. They are those of the shell and of timeout(1).
const (
	statusFailed     = 1
	statusTimeout    = 124
	statusCannotRun  = 126
	statusNotFound   = 127
	statusSignalBase = 128
)

// A Failure is a job that did not succeed.
type Failure struct {
	Status int // for the launcher to exit with
	Reason string
}

func (f *Failure) Error() string { return f.Reason }

// Status returns the exit status that stands for an error of Run.
func Status(err error) int {
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure.Status
	}
	if err != nil {
		return statusFailed
	}
	return 0
}

// Run runs a job, and returns when its ranks have ended. Ending ctx ends them.
func Run(ctx context.Context, config Config) error {
	if err := config.check(); err != nil {
		return err
	}
	places, err := config.Places()
	if err != nil {
		return err
	}
	reports, err := newReports(config, len(places))
	if err != nil {
		return err
	}
	var signals signals
	if config.CatchSignals {
		signals = catchSignals()
		defer signal.Stop(signals.caught)
	}

	parts := config.parts()
	if config.RootCommand != nil {
		parts = append(slices.Clone(parts), Part{Command: config.RootCommand, Env: parts[0].Env, Dir: parts[0].Dir})
	}
	var programs []program
	var built scratch
	defer built.remove()
	for _, part := range parts {
		p := program{Args: part.Command, Env: part.Env, Dir: part.Dir, Self: config.Self}
		if err := p.prepare(ctx, &built, signals); err != nil {
			return err
		}
		programs = append(programs, p)
	}
	return newCoordinator(config, places, signals, reports).run(ctx, places, programs)
}

func (c Config) check() error {
	if _, err := settings.Transport.Parse(c.Transport); err != nil {
		return err
	}
	env := slices.Clone(c.Env)
	for _, part := range c.parts() {
		if env = append(env, part.Env...); len(part.Command) == 0 {
			return errors.New("no program to run")
		}
	}
	switch {
	case !slices.Contains([]Binding{"", BindAuto, BindCore, BindNone}, c.Bind):
		return fmt.Errorf("the binding %q is none of auto, core and none", c.Bind)
	case c.Timeout < 0:
		return fmt.Errorf("the timeout %v is negative", c.Timeout)
	}
	for _, pair := range env {
		if strings.Index(pair, "=") < 1 {
			return fmt.Errorf("the variable %q is not NAME=VALUE", pair)
		}
	}
	return nil
}

// lookUp returns the value that a list of NAME=VALUE pairs gives a variable. Of two with one name, the later counts.
func lookUp(env []string, name string) string {
	for _, pair := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}
