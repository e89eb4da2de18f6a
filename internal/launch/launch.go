// Package launch starts the ranks of a job, here or over ssh, and sees it through: it serves PMI to the ranks, keeps
// their output lines whole, passes signals on, names the first failure and leaves no process behind.
//
// A coordinator holds all the job's state on one goroutine. Each machine has a supervisor, which owns that machine's
// processes and decides nothing. Orders go one way and events the other, by function call on this machine and through
// ssh to an agent on any other.
package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/settings"
)

// Config describes a job. Only Command, and Ranks or Hosts, are required.
type Config struct {
	Ranks int    // 0 means one for each slot of Hosts
	Hosts []Host // nil means this machine

	// Command is a program and its arguments. The program is an executable, or a Go package folder or file to build.
	Command []string
	// RootCommand, if set, is what rank 0 runs instead.
	RootCommand []string

	Transport string  // becomes YONDER_TRANSPORT, unless empty
	Bind      Binding // empty means BindAuto

	// Env and RankEnv give NAME=VALUE pairs, which override what a rank inherits.
	Env     []string
	RankEnv func(Place) []string

	Survive bool          // a failed rank does not end the others
	Timeout time.Duration // 0 means none
	Label   bool          // each output line begins with its rank

	// RootDecides, with Survive, ends the job when rank 0 fails, and forgives the others if it succeeds.
	RootDecides bool

	Stats bool   // end with a table of what each rank did
	Trace string // the file for a timeline, if any

	Stdin          io.Reader // for rank 0; nil is empty
	Stdout, Stderr io.Writer // nil discards

	// Signals are passed on to the ranks, but for SIGQUIT, which prints what each waits for. See NotifySignals.
	Signals <-chan os.Signal

	// SSH is the command, with any options, that reaches another machine. Nil means ssh.
	SSH []string
	// Agent is the path of the yonder command on other machines. Empty means this program's own path. Where there is
	// no such file, the yonder in PATH is used.
	Agent string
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
	places, err := Places(config.Hosts, config.Ranks)
	if err != nil {
		return err
	}
	out := newOutput(config.Stdout, config.Stderr, config.Label)
	reports, err := newReports(config, len(places))
	if err != nil {
		return err
	}

	var programs []program
	var built scratch
	defer built.remove()
	for _, command := range [][]string{config.Command, config.RootCommand} {
		if command != nil {
			p, err := prepare(ctx, command, &built, config.Signals)
			if err != nil {
				return err
			}
			programs = append(programs, p)
		}
	}
	return newCoordinator(config, places, out, reports).run(ctx, places, programs)
}

func (c Config) check() error {
	switch {
	case len(c.Command) == 0 || c.RootCommand != nil && len(c.RootCommand) == 0:
		return errors.New("no program to run")
	case !slices.Contains([]Binding{"", BindAuto, BindCore, BindNone}, c.Bind):
		return fmt.Errorf("the binding %q is none of auto, core and none", c.Bind)
	case c.Timeout < 0:
		return fmt.Errorf("the timeout %v is negative", c.Timeout)
	}
	if _, err := settings.Transport.Parse(c.Transport); err != nil {
		return err
	}
	for _, pair := range c.Env {
		if strings.Index(pair, "=") < 1 {
			return fmt.Errorf("the variable %q is not NAME=VALUE", pair)
		}
	}
	return nil
}

// NotifySignals catches the signals that a command should hand to Config.Signals, until stop is called.
func NotifySignals() (signals <-chan os.Signal, stop func()) {
	caught := make(chan os.Signal, 16)
	// Catching SIGPIPE turns a closed standard output into an error that ends the job in good order.
	signal.Notify(caught, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGTSTP, syscall.SIGCONT, syscall.SIGPIPE)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(caught, syscall.SIGHUP)
	}
	return caught, func() { signal.Stop(caught) }
}

func asksToEnd(s os.Signal) bool {
	return s == syscall.SIGINT || s == syscall.SIGTERM || s == syscall.SIGHUP
}

func interrupted(s syscall.Signal) *Failure {
	return &Failure{statusSignalBase + int(s), "ended by " + signalName(s)}
}
