package launch

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
	"github.com/yonder-hpc/yonder/internal/observe/stuck"
)

const (
	// settleTime is how long the launcher listens after a failure. The peers of a dead rank fail too, and news of
	// them can overtake news of it. They also get to say what they saw.
	settleTime = 100 * time.Millisecond
	// killDelay is the time from SIGTERM to SIGKILL.
	killDelay = 400 * time.Millisecond
	// abandonDelay is how long after that a host may be silent.
	abandonDelay = 3 * time.Second
	// newsDelay is how long a death is kept from the other ranks. Their transports nearly always tell them sooner, and
	// only after what the dead rank had sent.
	newsDelay = 250 * time.Millisecond
)

// verdict is the coordinator's record of how the job ends.
type verdict struct {
	failed    []*rankState  // in the order heard of, and before we ended any
	recovered map[int]bool  // the failed ranks that some other has gone on without
	untold    map[int][]int // by job, the ranks whose death is yet to be announced
	failure   *Failure      // why we are ending the job
	expired   bool          // the timeout has passed
	killed    bool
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
	switch {
	case !c.signals.askedAt.IsZero():
		// The others have had the signal too, and may be saving their work.
		if len(c.failed) == 1 {
			c.after(time.Second, c.explainDelay)
		}
	case c.config.Survive && (rank.Rank != 0 || !c.config.NeedsRoot):
		c.notes.push(rank.obituary() + "; the others go on")
	case c.config.Survive || len(c.failed) == 1:
		c.askForReports()
		c.after(settleTime, c.settle)
	}
}

func (c *coordinator) explainDelay() {
	var running []int
	for _, rank := range c.ranks {
		if !rank.ended {
			running = append(running, rank.Rank)
		}
	}
	if running != nil && c.failure == nil {
		c.notes.push("waiting for " + stuck.Ranks(running) + "; a second signal ends the job by force")
	}
}

// announceDeath tells a job's other ranks, who cannot see it while a child of the dead one holds its sockets.
func (c *coordinator) announceDeath(of channel) {
	if c.untold[of.Job] == nil {
		c.after(newsDelay, func() {
			told := slices.DeleteFunc(c.openChannels(), func(ch channel) bool { return ch.Job != of.Job || c.failure != nil })
			c.send(pmi.Message{Command: pmi.Ended, Payload: pmi.PackRanks(c.untold[of.Job])}, told...)
			delete(c.untold, of.Job)
		})
	}
	c.untold[of.Job] = append(c.untold[of.Job], of.Rank)
}

func (r *rankState) obituary() string {
	return fmt.Sprintf("rank %d%s %v", r.Rank, onHost(r.Host), r.ending)
}

// settle ends the job after a failure. If those that failed had all lost a peer, that peer gets time to end.
func (c *coordinator) settle() {
	c.forgive()
	end := func() { c.end(c.blame()) }
	if peer := c.culprit().mourns; peer != nil && !peer.ended {
		c.after(3*settleTime, end)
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
	c.orderAll(order{Kind: orderEnd, Signal: syscall.SIGTERM})
	c.after(killDelay, func() {
		c.killed = true
		c.orderAll(order{Kind: orderSignal, Signal: syscall.SIGKILL})
		for _, host := range c.hosts {
			if host.started {
				host.abandonAfter(abandonDelay)
			} else {
				host.abandonAfter(time.Nanosecond)
			}
		}
	})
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

func (c *coordinator) allStarted() bool {
	for name, host := range c.hosts {
		if !host.started && name != LocalHost {
			return false
		}
	}
	return true
}

// forgive drops the failures that the survivors recovered from, unless that would leave nobody to blame for a job in
// which no rank went on.
func (c *coordinator) forgive() {
	rest := slices.DeleteFunc(slices.Clone(c.failed), func(r *rankState) bool {
		return c.config.Survive && c.recovered[r.Rank] && (r.Rank != 0 || !c.config.NeedsRoot)
	})
	if len(rest) > 0 || len(c.failed) < len(c.ranks) {
		c.failed = rest
	}
}

// outcome is the result of Run.
func (c *coordinator) outcome() error {
	switch c.forgive(); {
	case c.failure != nil:
		return c.failure
	case c.expired:
		return c.timedOut()
	case len(c.failed) == 0:
		return nil
	}
	failure := c.blame()
	if c.config.Survive && c.culprit().has(jobDropped) && slices.ContainsFunc(c.ranks, func(r rankState) bool { return !r.ending.failed() }) {
		failure.Reason += ", and the others did not recover from that"
	}
	return failure
}
