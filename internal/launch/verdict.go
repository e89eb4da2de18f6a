package launch

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/yonder-hpc/yonder/internal/observe/stuck"
)

const (
	// settleTime is how long the launcher listens after a failure. The peers of a dead rank fail too, and news of
	// them can overtake news of it. They also get to say what they saw.
	settleTime = 100 * time.Millisecond
	// killDelay is the time from SIGTERM to SIGKILL.
	killDelay = 400 * time.Millisecond
	// abandonDelay is how long after that a host may take to report.
	abandonDelay = 3 * time.Second
)

// verdict is the coordinator's record of how the job ends.
type verdict struct {
	failed   []*rankState // in the order heard of, and before we ended any
	failure  *Failure     // why we are ending the job
	expired  bool         // the timeout has passed
	signaled bool         // a signal that asks to end has been passed on
	killed   bool
	stopping *time.Timer
}

func (c *coordinator) rankEnded(rank *rankState, how ending) {
	if rank.ended {
		return
	}
	rank.ended, rank.ending = true, how
	for job := range c.meetings {
		c.review(job)
	}
	if !how.failed() || c.failure != nil {
		return
	}
	c.failed = append(c.failed, rank)
	if c.config.RootDecides && rank.Rank == 0 {
		c.askForReports()
		c.after(settleTime, c.settle)
	} else if c.config.Survive {
		c.notes.push(rank.obituary() + "; the others go on")
	} else if len(c.failed) == 1 {
		c.askForReports()
		c.after(settleTime, c.settle)
	}
}

func (r *rankState) obituary() string {
	return fmt.Sprintf("rank %d%s %v", r.Rank, onHost(r.Host), r.ending)
}

// settle ends the job after a failure. If those that failed had all lost a peer, that peer gets time to end.
func (c *coordinator) settle() {
	end := func() { c.end(c.blame()) }
	if peer := c.culprit().mourns; peer != nil && !peer.ended {
		c.after(lingerTime+settleTime, end)
	} else {
		end()
	}
}

// culprit picks the likeliest cause among failures that came together.
func (c *coordinator) culprit() *rankState {
	suspicion := func(r *rankState) int {
		switch {
		case r.mourns != nil:
			return 0
		case r.ending.killed():
			return 3
		case r.ending.Code != statusFailed: // which is what a program that has merely lost a peer would exit with
			return 2
		}
		return 1
	}
	return slices.MaxFunc(c.failed, func(a, b *rankState) int { return suspicion(a) - suspicion(b) }) // the first of equals
}

func (c *coordinator) blame() *Failure {
	culprit := c.culprit()
	reason := culprit.obituary()
	if culprit.mourns != nil {
		reason += fmt.Sprintf(" after losing rank %d", culprit.mourns.Rank)
	}
	if culprit.ending.Code == statusFailed {
		reason += c.circumstances()
	}
	return &Failure{culprit.ending.status(), reason}
}

// circumstances names the ranks that brought a job down without failing themselves.
func (c *coordinator) circumstances() string {
	for _, job := range slices.Sorted(maps.Keys(c.meetings)) {
		if failure := c.meetings[job].failure; failure != nil {
			return "; start-up failed: " + failure.Error()
		}
	}
	var deserters []int
	for _, rank := range c.ranks {
		if rank.ended && !rank.ending.failed() && rank.has(jobDropped) {
			deserters = append(deserters, rank.Rank)
		}
	}
	if deserters == nil {
		return ""
	}
	return "; " + stuck.Ranks(deserters) + " exited with status 0 without closing the job"
}

func (r *rankState) has(state jobState) bool {
	return slices.Contains(slices.Collect(maps.Values(r.jobs)), state)
}

func (c *coordinator) hostDone(name string, loss *Failure) {
	started := c.hosts[name].started
	delete(c.hosts, name)
	if loss != nil && started && c.config.Survive {
		c.notes.push(loss.Reason)
	} else if loss != nil {
		c.end(loss)
	}
	for i := range c.ranks {
		if c.ranks[i].Host == name {
			c.rankEnded(&c.ranks[i], ending{Lost: true})
		}
	}
}

// end ends the job, unless that is under way.
func (c *coordinator) end(failure *Failure) {
	if c.failure != nil {
		return
	}
	c.failure = failure
	c.askToEnd(syscall.SIGTERM)
	c.after(killDelay, func() {
		c.killed = true
		c.signalAll(syscall.SIGKILL)
		for _, host := range c.hosts {
			if host.started {
				c.after(abandonDelay, host.abandon)
			} else {
				host.abandon()
			}
		}
	})
}

// askToEnd holds the ranks still while it signals them, or those that come later would complain of losing the first.
// It also wakes any that were stopped.
func (c *coordinator) askToEnd(s syscall.Signal) {
	for _, step := range []syscall.Signal{syscall.SIGSTOP, s, syscall.SIGCONT} {
		c.signalAll(step)
	}
}

func (c *coordinator) outputFailed(err error) {
	status := statusFailed
	if errors.Is(err, syscall.EPIPE) {
		status = statusSignalBase + int(syscall.SIGPIPE)
	}
	c.end(&Failure{status, "cannot write the job's output: " + err.Error()})
}

func (c *coordinator) timeOut() {
	if c.failure != nil || len(c.failed) > 0 && !c.config.Survive {
		return
	}
	c.expired = true
	c.inquire()
}

func (c *coordinator) timedOut() *Failure {
	return &Failure{statusTimeout, fmt.Sprintf("timed out after %v", c.config.Timeout)}
}

func (c *coordinator) passOn(received os.Signal) {
	s, ok := received.(syscall.Signal)
	switch {
	case !ok || s == syscall.SIGPIPE:
	case s == syscall.SIGQUIT:
		c.inquire()
	case s == syscall.SIGTSTP:
		c.signalAll(s)
		// The order needs a moment to leave for other hosts.
		c.stopping = time.AfterFunc(settleTime, func() { _ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) })
	case s == syscall.SIGCONT && c.stopping != nil:
		c.stopping.Stop()
		c.signalAll(s)
	case asksToEnd(s) && (c.signaled || !c.allStarted()):
		c.end(interrupted(s))
	case asksToEnd(s):
		c.signaled = true
		c.askToEnd(s)
	default:
		c.signalAll(s)
	}
}

func (c *coordinator) allStarted() bool {
	for name, host := range c.hosts {
		if !host.started && name != LocalHost {
			return false
		}
	}
	return true
}

// outcome is the result of Run. With Survive, killed ranks are forgiven if another has succeeded, unless the user
// asked for the end. A rank that exits with a status of its own choosing is never forgiven.
func (c *coordinator) outcome() error {
	switch {
	case c.failure != nil:
		return c.failure
	case c.expired:
		return c.timedOut()
	case len(c.failed) == 0:
		return nil
	case !c.config.Survive || c.signaled || len(c.failed) == len(c.ranks):
		return c.blame()
	case c.config.RootDecides && c.ranks[0].ending.failed():
		return c.blame()
	case c.config.RootDecides:
		return nil
	}
	for _, rank := range c.failed {
		if !rank.ending.killed() {
			return &Failure{rank.ending.status(), rank.obituary()}
		}
	}
	return nil
}
