package launch

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/yonder-hpc/yonder/internal/bootstrap"
	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
)

// A coordinator runs one job. Other goroutines reach it through emit and after alone.
type coordinator struct {
	config Config
	out    *output
	notes  *queue[string] // standard error may block

	work       chan func()
	done       chan struct{}
	inputTaken chan struct{}

	hosts     map[string]*hostState // those that are not done
	ranks     []rankState
	meetings  map[int]*meeting // by job
	store     map[string]string
	spaceName string
	inquiry   *inquiry // the one under way
	inquiries int
	reports   *reports // nil unless wanted

	verdict
}

type hostState struct {
	obey    func(order)
	abandon func()
	started bool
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

func newCoordinator(config Config, places []Place, out *output, reports *reports) *coordinator {
	c := &coordinator{
		config: config, out: out, reports: reports, spaceName: newSpaceName(),
		work: make(chan func(), 64), done: make(chan struct{}), inputTaken: make(chan struct{}, 1),
		hosts: map[string]*hostState{}, meetings: map[int]*meeting{}, store: map[string]string{},
	}
	for _, place := range places {
		c.ranks = append(c.ranks, rankState{Place: place, jobs: map[int]jobState{}})
	}
	c.store[processMappingKey] = processMapping(places)
	c.notes = newQueue(func(text string) {
		_ = out.write(source{launcherRank, stderr}, []byte("yonder: "+text+"\n")) // there is nowhere else to say so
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
		case s := <-c.config.Signals:
			if asksToEnd(s) && c.killed {
				return c.outcome() // only output is left, and nobody reads it
			}
			c.passOn(s)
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
		c.hosts[e.Host].started = true
	case eventOpened:
		if e.Channel.Job != inheritedJob {
			rank.jobs[e.Channel.Job] = jobOpen
		}
	case eventMessage:
		c.serve(e.Channel, e.Message)
	case eventClosed:
		if rank.jobs[e.Channel.Job] == jobOpen {
			c.depart(e.Channel, jobDropped)
		}
	case eventInputTaken:
		select {
		case c.inputTaken <- struct{}{}:
		default:
		}
	case eventExited:
		c.rankEnded(rank, e.Ending)
	case eventNote:
		c.notes.push(string(e.Data))
	case eventFailed:
		c.end(e.Failure)
	case eventDone:
		c.hostDone(e.Host, e.Failure)
	case eventOutput: // written by emit
	}
}

func (c *coordinator) startHosts(places []Place, programs []program) error {
	timeout, err := bootstrap.StartTimeout()
	if err != nil {
		return err
	}
	// Rank 0 reads our input itself, if it can. It cannot read our terminal, being in another process group.
	stdin, _ := c.config.Stdin.(*os.File)
	_, isTerminal := terminalGroup(stdin)
	direct := stdin
	if isTerminal || places[0].Host != LocalHost {
		direct = nil
	}

	shipped := sync.OnceValues(func() ([]program, error) { return withImages(programs) })
	for _, group := range ByHost(places) {
		p, host := c.planFor(group), &hostState{abandon: func() {}}
		if p.Host == LocalHost {
			p.Programs = programs
			host.obey = supervise(p, direct, c.emit)
		} else {
			if p.Programs, err = shipped(); err != nil {
				return err
			}
			p.Env = append(slices.DeleteFunc(os.Environ(), func(pair string) bool { return !forwarded(pair) }), p.Env...)
			if host.obey, host.abandon, err = superviseRemotely(sshCommand(c.config, p.Host), p, c.emit); err != nil {
				return err
			}
		}
		c.hosts[p.Host] = host
	}
	if direct == nil {
		go c.copyInput(c.hosts[places[0].Host].obey, stdin, isTerminal)
	}
	if !c.allStarted() {
		c.after(timeout, func() { c.checkStarted(timeout) })
	}
	return nil
}

func (c *coordinator) planFor(places []Place) plan {
	dir, _ := os.Getwd() // an agent says so if it cannot go there
	p := plan{Host: places[0].Host, Size: len(c.ranks), Dir: dir, Bind: c.config.Bind, Env: slices.Clone(c.config.Env)}
	if c.config.Transport != "" {
		p.Env = append(p.Env, "YONDER_TRANSPORT="+c.config.Transport)
	}
	if c.reports != nil {
		p.Env = append(p.Env, c.reports.variable())
	}
	for _, place := range places {
		rank := rankPlan{Rank: place.Rank}
		if place.Rank == 0 && c.config.RootCommand != nil {
			rank.Program = 1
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

// copyInput keeps one piece in flight, so that input which rank 0 does not read never holds up other orders.
func (c *coordinator) copyInput(obey func(order), terminal *os.File, isTerminal bool) {
	defer obey(order{Kind: orderEndInput})
	for c.config.Stdin != nil && (!isTerminal || awaitTyping(terminal, c.done)) {
		piece := make([]byte, 256<<10)
		n, err := c.config.Stdin.Read(piece)
		if n > 0 {
			obey(order{Kind: orderInput, Data: piece[:n]})
			select {
			case <-c.inputTaken:
			case <-c.done:
				return
			}
		}
		if err != nil {
			return
		}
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

func (c *coordinator) signalAll(s syscall.Signal) {
	for _, host := range c.hosts {
		host.obey(order{Kind: orderSignal, Signal: s})
	}
}
