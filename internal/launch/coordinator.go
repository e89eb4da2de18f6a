package launch

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/settings"
	"github.com/yonder-hpc/yonder/internal/bootstrap"
	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
)

// A coordinator runs one job. Other goroutines reach it through emit and after alone.
type coordinator struct {
	config  Config
	signals signals
	input   *input // nil if rank 0 reads for itself
	out     *output
	notes   *queue[string] // standard error may block

	work chan func()
	done chan struct{}

	hosts     map[string]*hostState // those that are not done
	ranks     []rankState
	meetings  map[int]*meeting // by job
	store     map[string]string
	spaceName string
	inquiry   *inquiry // the one under way
	inquiries int
	ran       bool     // some host has started its ranks
	reports   *reports // nil unless wanted

	verdict
}

type hostState struct {
	obey         func(order)
	abandonAfter func(silence time.Duration)
	started      bool
}

type rankState struct {
	Place
	ended   bool
	ending  ending
	jobs    map[int]jobState // all that it has joined
	mourns  *rankState       // a rank that it has seen fail
	usesPMI bool             // it has spoken plain PMI-1
}

type jobState int

const (
	jobOpen jobState = iota + 1
	jobLeft
	jobDropped // its socket closed without a goodbye
)

func newCoordinator(config Config, places []Place, signals signals, reports *reports) *coordinator {
	c := &coordinator{
		config: config, signals: signals, reports: reports, spaceName: newSpaceName(),
		out:     newOutput(config.Stdout, config.Stderr, config.Label),
		verdict: verdict{recovered: map[int]bool{}, untold: map[int][]int{}},
		work:    make(chan func(), 64), done: make(chan struct{}),
		hosts: map[string]*hostState{}, meetings: map[int]*meeting{}, store: map[string]string{},
	}
	for _, place := range places {
		c.ranks = append(c.ranks, rankState{Place: place, jobs: map[int]jobState{}})
	}
	c.store[processMappingKey] = processMapping(places)
	c.notes = newQueue(func(text string) {
		_ = c.out.write(source{launcherRank, stderr}, []byte("yonder: "+text+"\n")) // there is nowhere else to say so
	})
	return c
}

func (c *coordinator) run(ctx context.Context, places []Place, programs []program) error {
	defer close(c.done)
	defer c.notes.close()
	if err := c.startHosts(places, programs); err != nil {
		c.end(&Failure{Status(err), err.Error()})
	}
	if c.config.Timeout > 0 {
		defer c.after(c.config.Timeout, c.timeOut).Stop()
	}
	if c.reports != nil {
		c.keepAskingForReports()
	}
	for cancelled := ctx.Done(); len(c.hosts) > 0; {
		select {
		case do := <-c.work:
			do()
		case <-cancelled:
			cancelled = nil
			c.end(&Failure{statusFailed, context.Cause(ctx).Error()})
		case s := <-c.signals.caught:
			if c.passOn(s.(syscall.Signal)) {
				return c.outcome()
			}
		}
	}
	err := c.outcome()
	if traceErr := c.publishReports(); err == nil {
		err = traceErr
	} else if traceErr != nil {
		c.notes.push(traceErr.Error())
	}
	c.notes.close()
	<-c.notes.drained
	return err
}

// do runs f on the coordinator's goroutine, unless the job is over.
func (c *coordinator) do(f func()) {
	select {
	case c.work <- f:
	case <-c.done:
	}
}

func (c *coordinator) after(d time.Duration, f func()) *time.Timer {
	return time.AfterFunc(d, func() { c.do(f) })
}

// emit writes output on the supervisor's goroutine, so that a slow reader holds up the ranks and not the coordinator.
func (c *coordinator) emit(e event) {
	if e.Kind != eventOutput {
		c.do(func() { c.handle(e) })
	} else if err := c.out.write(source{e.Channel.Rank, e.Stream}, e.Data); err != nil {
		c.do(func() { c.outputFailed(err) })
	}
}

func (c *coordinator) handle(e event) {
	rank := &c.ranks[e.Channel.Rank]
	switch e.Kind {
	case eventStarted:
		c.hosts[e.Host].started, c.ran = true, true
		if e.Host == LocalHost || c.hosts[LocalHost] == nil {
			c.signals.catch(c.signals.Ignored) // the ranks have inherited them, and may now ask for them
		}
	case eventOpened:
		if e.Channel.Job != inheritedJob {
			rank.jobs[e.Channel.Job] = jobOpen
		}
	case eventMessage:
		c.serve(e.Channel, e.Message)
	case eventClosed:
		if rank.jobs[e.Channel.Job] == jobOpen {
			c.depart(e.Channel, jobDropped)
			c.announceDeath(e.Channel)
		}
	case eventInputTaken:
		if c.input != nil {
			c.input.taken(e.Count)
		}
	case eventExited:
		c.rankEnded(rank, e.Ending)
	case eventNote:
		c.notes.push(string(e.Data))
	case eventFailed:
		c.end(e.Failure)
	case eventDone:
		c.hostDone(e.Host, e.Failure)
	case eventOutput, eventPulse: // they never get here
	}
}

func (c *coordinator) startHosts(places []Place, programs []program) error {
	timeout, err := bootstrap.StartTimeout()
	if err != nil {
		return err
	}
	silence, err := settings.NetworkTimeout.Parse(lookUp(append(os.Environ(), c.config.Env...), settings.NetworkTimeout.Name))
	if err != nil {
		return err
	}
	var direct *os.File
	if places[0].Host == LocalHost {
		direct = directInput(c.config.Stdin)
	}

	shipped := sync.OnceValues(func() ([]program, error) { return withImages(programs) })
	for _, group := range ByHost(places) {
		p, host := c.planFor(group), &hostState{abandonAfter: func(time.Duration) {}}
		if p.Host == LocalHost {
			p.Programs = programs
			host.obey = supervise(p, direct, c.emit)
		} else {
			if p.Programs, err = shipped(); err != nil {
				return err
			}
			p.Env = append(slices.DeleteFunc(os.Environ(), func(pair string) bool { return !forwarded(pair) }), p.Env...)
			p.Silence = silence
			if host.obey, host.abandonAfter, err = superviseRemotely(c.config, p, c.emit); err != nil {
				return err
			}
		}
		c.hosts[p.Host] = host
	}
	if direct == nil {
		c.input = copyInput(c.config.Stdin, c.hosts[places[0].Host].obey, c.done)
	}
	if !c.allStarted() {
		c.after(timeout, func() { c.checkStarted(timeout) })
	}
	return nil
}

func (c *coordinator) planFor(places []Place) plan {
	dir, _ := os.Getwd() // an agent says so if it cannot go there
	p := plan{
		Host: places[0].Host, Size: len(c.ranks), Dir: dir, Bind: c.config.Bind, Env: slices.Clone(c.config.Env),
		Signals: c.signals.inheritance, Screens: c.out.screens(), Logger: c.config.Logger,
	}
	if c.config.Transport != "" {
		p.Env = append(p.Env, "YONDER_TRANSPORT="+c.config.Transport)
	}
	if c.reports != nil {
		p.Env = append(p.Env, c.reports.variable())
	}
	for _, place := range places {
		rank := rankPlan{Rank: place.Rank, Program: place.Part}
		if place.Rank == 0 && c.config.RootCommand != nil {
			rank.Program = len(c.config.parts())
		}
		if c.config.RankEnv != nil {
			rank.Env = c.config.RankEnv(place)
		}
		p.Ranks = append(p.Ranks, rank)
	}
	return p
}

func withImages(programs []program) (shipped []program, err error) {
	shipped = slices.Clone(programs)
	for i, p := range shipped {
		if p.Built {
			if shipped[i].Image, err = os.ReadFile(p.Args[0]); err != nil {
				return nil, err
			}
		}
	}
	return shipped, nil
}

func (c *coordinator) checkStarted(after time.Duration) {
	var missing []int
	for _, rank := range c.ranks {
		if host := c.hosts[rank.Host]; host != nil && !host.started {
			missing = append(missing, rank.Rank)
		}
	}
	if missing != nil {
		c.end(&Failure{statusFailed, fmt.Sprintf("cannot start on %s: %v", c.ranks[missing[0]].Host, pmi.Late(missing, after))})
	}
}

// send gives one message to many channels, and to each host once.
func (c *coordinator) send(m pmi.Message, to ...channel) {
	byHost := map[*hostState][]channel{}
	for _, ch := range to {
		if host := c.hosts[c.ranks[ch.Rank].Host]; host != nil {
			byHost[host] = append(byHost[host], ch)
		}
	}
	data := m.Encode()
	for host, channels := range byHost {
		host.obey(order{Kind: orderSend, To: channels, Data: data})
	}
}

// openChannels returns those of the jobs that living ranks are in.
func (c *coordinator) openChannels() (open []channel) {
	for _, rank := range c.ranks {
		for job, state := range rank.jobs {
			if state == jobOpen && !rank.ended {
				open = append(open, channel{rank.Rank, job})
			}
		}
	}
	return open
}

func (c *coordinator) orderAll(o order) {
	for _, host := range c.hosts {
		host.obey(o)
	}
}
