package launch

import (
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// echoTime is how long after a signal another counts as the same request. timeout(1) signals its command and then its
// own process group, and a terminal that hangs up and its shell each send SIGHUP.
const echoTime = 500 * time.Millisecond

// relayed are the signals that the launcher catches. Catching SIGPIPE turns a closed standard output into an error that
// ends the job in good order.
var relayed = []syscall.Signal{
	syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2,
	syscall.SIGALRM, syscall.SIGXCPU, syscall.SIGTSTP, syscall.SIGCONT, syscall.SIGPIPE,
}

// A signalSet has bit n for signal n.
type signalSet uint32

func (set signalSet) has(s syscall.Signal) bool { return set&(1<<s) != 0 }

// An inheritance is how the launcher's caller left the signals, and so how the ranks must find them.
type inheritance struct{ Ignored, Blocked signalSet }

// ignore has the processes that this one starts from now on inherit the ignored signals.
func (i inheritance) ignore() {
	for _, s := range append(relayed, syscall.SIGTTIN, syscall.SIGTTOU, syscall.SIGXFSZ) {
		if i.Ignored.has(s) {
			signal.Ignore(s)
		}
	}
}

// muted reports whether a signal would have had no effect on a program that does not ask for it.
func (i inheritance) muted(s syscall.Signal) bool { return (i.Ignored | i.Blocked).has(s) }

func (i inheritance) asksToEnd(s syscall.Signal) bool {
	return (s == syscall.SIGINT || s == syscall.SIGTERM || s == syscall.SIGHUP) && !i.muted(s)
}

// signals are those that the launcher gets. The zero value gets none.
type signals struct {
	inheritance
	caught chan os.Signal

	came      map[syscall.Signal]time.Time
	askedAt   time.Time // when the first that asks to end was passed on
	suspended *time.Timer
}

func catchSignals() signals {
	s := signals{inheritance: inheritedSignals(), caught: make(chan os.Signal, 16), came: map[syscall.Signal]time.Time{}}
	s.ignore()
	s.catch(^s.Ignored)
	return s
}

func (s *signals) catch(set signalSet) {
	for _, number := range relayed {
		if set.has(number) {
			signal.Notify(s.caught, number)
		}
	}
}

// passOn reports whether the launcher should leave at once.
func (c *coordinator) passOn(s syscall.Signal) (leave bool) {
	state := &c.signals
	if s != syscall.SIGTSTP && s != syscall.SIGCONT {
		if time.Since(state.came[s]) < echoTime {
			return false
		}
		state.came[s] = time.Now()
	}
	switch {
	case s == syscall.SIGPIPE:
	case s == syscall.SIGQUIT:
		c.inquire()
	case s == syscall.SIGINT && c.debugsRoot() && !c.ranks[0].ended:
		c.orderAll(order{Kind: orderInterrupt})
	case s == syscall.SIGTSTP && !state.muted(s):
		c.orderAll(order{Kind: orderSuspend})
		// The order needs a moment to leave for other hosts.
		state.suspended = time.AfterFunc(settleTime, func() { _ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) })
	case s == syscall.SIGCONT && state.suspended != nil:
		state.suspended.Stop()
		state.suspended = nil
		c.orderAll(order{Kind: orderResume})
	case !state.asksToEnd(s) || time.Since(state.askedAt) < echoTime:
		c.orderAll(order{Kind: orderSignal, Signal: s})
	case c.killed:
		return true // only output is left, and nobody reads it
	case !state.askedAt.IsZero() || !c.allStarted():
		c.end(interrupted(s))
	default:
		state.askedAt = time.Now()
		c.orderAll(order{Kind: orderEnd, Signal: s})
	}
	return false
}

// debugsRoot reports whether rank 0 alone runs under a debugger, for which Ctrl-C is no request to end.
func (c *coordinator) debugsRoot() bool {
	command := c.config.RootCommand
	if command == nil && (len(c.ranks) == 1 || c.ranks[1].Part > 0) {
		command = c.config.parts()[0].Command
	}
	if command == nil {
		return false
	}
	name := filepath.Base(command[0])
	return strings.HasSuffix(name, "gdb") || name == "lldb" || name == "dlv"
}

func interrupted(s syscall.Signal) *Failure {
	return &Failure{statusSignalBase + int(s), "ended by " + signalName(s)}
}
