package launch

import (
	"fmt"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/settings"
	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
	"github.com/yonder-hpc/yonder/internal/observe"
)

const (
	// reportEvery is how much of its record a rank can take with it when it is killed.
	reportEvery = 250 * time.Millisecond
	// reportCost stretches that in a job so large that the launcher would do nothing else.
	reportCost = time.Millisecond
)

// reports gathers what the ranks record for Config.Stats and Config.Trace.
type reports struct {
	*observe.Collection
	eventsPerRank int
	refused       bool // a report could not be read, and the user has been told
}

// newReports returns nil if none are wanted.
func newReports(config Config, ranks int) (*reports, error) {
	if !config.Stats && config.Trace == "" {
		return nil, nil
	}
	events := 0
	if config.Trace != "" {
		if err := observe.CheckTrace(config.Trace); err != nil {
			return nil, fmt.Errorf("cannot write the trace: %w", err)
		}
		limit, err := settings.TraceEvents.Get()
		if err != nil {
			return nil, err
		}
		events = observe.Share(limit, ranks)
	}
	return &reports{Collection: observe.NewCollection(ranks, events), eventsPerRank: events}, nil
}

// variable tells the ranks what to record.
func (r *reports) variable() string {
	return fmt.Sprintf("%s=%d", observe.ReportVariable, r.eventsPerRank)
}

func (c *coordinator) keepAskingForReports() {
	c.askForReports()
	c.after(max(reportEvery, reportCost*time.Duration(len(c.ranks))), c.keepAskingForReports)
}

func (c *coordinator) askForReports() {
	if c.reports != nil {
		c.send(pmi.Message{Command: pmi.Report}, c.openChannels()...)
	}
}

func (c *coordinator) takeReport(from channel, m pmi.Message) {
	// After a timeout the record stands as it was, or the first rank to be ended would close the others' open waits.
	if c.reports == nil || c.expired && c.failure != nil {
		return
	}
	if err := c.reports.Add(from.Rank, from.Job, m.Payload); err != nil && !c.reports.refused {
		c.reports.refused = true
		c.notes.push(fmt.Sprintf("cannot use what rank %d has recorded: %v", from.Rank, err))
	}
}

// publishReports prints the table and writes the trace.
func (c *coordinator) publishReports() error {
	if !c.ran {
		return nil // a mistyped program must not cost the last trace
	}
	if c.config.Stats {
		c.notes.push("where the time went:\n" + c.reports.Table())
	}
	if c.config.Trace == "" {
		return nil
	}
	notes, err := c.reports.WriteTrace(c.config.Trace)
	for _, note := range notes {
		c.notes.push(note)
	}
	return err
}
