package launch

import (
	"errors"
	"fmt"
	"time"

	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
)

// A meeting is a round of one job that some ranks have entered: an allgather, or a barrier of plain PMI-1.
type meeting struct {
	cards    [][]byte
	since    map[int]time.Time // by rank, for those that wait
	deadline time.Time
	timer    *time.Timer
	failure  error // it is then kept, to tell latecomers
}

// arrive enters a rank into its job's current round. A timeout of 0 means none.
func (c *coordinator) arrive(from channel, card []byte, timeout time.Duration) {
	m := c.meetings[from.Job]
	first := m == nil
	if first {
		m = &meeting{cards: make([][]byte, len(c.ranks)), since: map[int]time.Time{}}
		c.meetings[from.Job] = m
	}
	m.cards[from.Rank], m.since[from.Rank] = card, time.Now()

	switch deadline := time.Now().Add(timeout); {
	case m.failure != nil:
		c.refuse(from.Job, m.failure)
	case len(m.since) == len(c.ranks):
		reply := pmi.Message{Command: pmi.Gather, Payload: pmi.Pack(m.cards)}
		if from.Job == inheritedJob {
			reply = pmi.Message{Command: "barrier_out"}
		}
		c.dismiss(from.Job, reply)
		delete(c.meetings, from.Job)
	case timeout > 0 && (m.timer == nil || deadline.Before(m.deadline)):
		m.deadline = deadline
		m.stopTimer()
		m.timer = c.after(timeout, func() {
			if c.meetings[from.Job] == m && m.failure == nil {
				c.refuse(from.Job, pmi.Late(m.missing(), timeout))
			}
		})
	}
	if first {
		c.review(from.Job)
	}
}

func (m *meeting) stopTimer() {
	if m.timer != nil {
		m.timer.Stop()
	}
}

func (m *meeting) missing() (ranks []int) {
	for rank := range m.cards {
		if _, waits := m.since[rank]; !waits {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// dismiss answers all who wait.
func (c *coordinator) dismiss(job int, reply pmi.Message) {
	m := c.meetings[job]
	var waiting []channel
	for rank := range m.since {
		waiting = append(waiting, channel{rank, job})
	}
	c.send(reply, waiting...)
	clear(m.since)
	m.stopTimer()
}

func (c *coordinator) refuse(job int, cause error) {
	c.meetings[job].failure = cause
	command := pmi.Gather
	if job == inheritedJob {
		// MPI libraries pay no heed to the code of a barrier, so telling them is not enough.
		command = "barrier_out"
		c.after(2*settleTime, func() { c.end(&Failure{statusFailed, "a PMI barrier cannot complete: " + cause.Error()}) })
	}
	c.dismiss(job, pmi.Refusal(command, cause.Error()))
}

// review fails a round that can no longer fill.
func (c *coordinator) review(job int) {
	if m := c.meetings[job]; m == nil || m.failure != nil {
		return
	}
	for i := range c.ranks {
		rank := &c.ranks[i]
		var gone string
		switch {
		case rank.ended:
			gone = rank.obituary()
		case rank.jobs[job] == jobLeft:
			gone = fmt.Sprintf("rank %d has left", i)
		case rank.jobs[job] == jobDropped:
			gone = fmt.Sprintf("rank %d has died or given up", i)
		}
		if gone != "" {
			c.refuse(job, errors.New(gone))
			return
		}
	}
}

func (c *coordinator) depart(from channel, how jobState) {
	c.ranks[from.Rank].jobs[from.Job] = how
	c.review(from.Job)
	c.answered(from, nil)
}
