package launch

import (
	"strconv"
	"time"

	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
	"github.com/yonder-hpc/yonder/internal/observe/stuck"
)

// answerTime is how long ranks get to say what they wait for.
const answerTime = time.Second

// An inquiry asks every rank what it waits for.
type inquiry struct {
	id      string // so that a late answer does not pass for one to the next inquiry
	pending map[channel]bool
	waits   map[int][]stuck.Wait
}

func (c *coordinator) inquire() {
	if c.inquiry != nil {
		return
	}
	c.inquiries++
	q := &inquiry{id: strconv.Itoa(c.inquiries), pending: map[channel]bool{}, waits: map[int][]stuck.Wait{}}
	c.inquiry = q
	for _, rank := range c.ranks {
		q.waits[rank.Rank] = c.knownWaits(rank)
	}
	asked := c.openChannels()
	for _, ch := range asked {
		q.pending[ch] = true
	}
	c.send(pmi.Message{Command: pmi.Waits, Fields: pmi.Fields{"id": q.id}}, asked...)
	if len(asked) == 0 {
		c.conclude()
	}
	c.after(answerTime, func() {
		if c.inquiry == q {
			c.conclude()
		}
	})
}

// knownWaits is what the launcher can tell without asking.
func (c *coordinator) knownWaits(rank rankState) (waits []stuck.Wait) {
	if rank.ended {
		return []stuck.Wait{{What: rank.ending.String()}}
	}
	for _, m := range c.meetings {
		if since, ok := m.since[rank.Rank]; ok {
			waits = append(waits, stuck.Wait{What: "start-up, missing " + stuck.Ranks(m.missing()), For: time.Since(since)})
		}
	}
	switch {
	case waits != nil || rank.has(jobOpen):
		return waits
	case rank.usesPMI:
		return []stuck.Wait{{What: "running, with a library that cannot be asked"}}
	case len(rank.jobs) > 0:
		return []stuck.Wait{{What: "running, after leaving the job"}}
	}
	return []stuck.Wait{{What: "running, without having joined the job"}}
}

func (c *coordinator) takeWaits(from channel, m pmi.Message) {
	if c.inquiry != nil && m.Fields["id"] == c.inquiry.id {
		waits, _ := pmi.UnpackWaits(m.Payload) // a rank without the hook sends nothing
		c.answered(from, waits)
	}
}

func (c *coordinator) answered(from channel, waits []stuck.Wait) {
	q := c.inquiry
	if q == nil || !q.pending[from] {
		return
	}
	delete(q.pending, from)
	q.waits[from.Rank] = append(q.waits[from.Rank], waits...)
	if len(q.pending) == 0 {
		c.conclude()
	}
}

func (c *coordinator) conclude() {
	q := c.inquiry
	c.inquiry = nil
	for silent := range q.pending {
		q.waits[silent.Rank] = []stuck.Wait{{What: "no answer (stopped, or starved of processor time)"}}
	}
	c.notes.push("what each rank waits for:\n" + stuck.Report(q.waits))
	if c.expired {
		c.end(c.timedOut())
	}
}
