package launch

import (
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/yonder-hpc/yonder/internal/observe"
)

// lingerTime is how long the children of a rank that has ended may go on writing to its output.
const lingerTime = 200 * time.Millisecond

// A supervisor runs one machine's ranks.
type supervisor struct {
	plan     plan
	emit     func(event) // called from many goroutines
	switches switchboard

	ranks   []*rankProcess
	running sync.WaitGroup
	input   *queue[order] // nil unless rank 0 is here, and reads from a pipe
}

// supervise starts the plan's ranks, and emits what becomes of them until eventDone. If stdin is nil, rank 0's input
// comes as orders. The function that it returns never blocks, and is for one goroutine.
func supervise(p plan, stdin *os.File, emit func(event)) (obey func(order)) {
	s := &supervisor{plan: p, emit: emit, switches: switchboard{emit: emit, outboxes: map[channel]*queue[[]byte]{}}}
	started := make(chan struct{})
	orders := newQueue(func(o order) {
		<-started
		s.obey(o)
	})
	go func() {
		var received scratch
		if failure := s.start(stdin, &received); failure != nil {
			emit(event{Kind: eventFailed, Failure: failure})
		} else {
			emit(event{Kind: eventStarted, Host: p.Host})
		}
		close(started)
		s.running.Wait()
		orders.close()
		received.remove()
		emit(event{Kind: eventDone, Host: p.Host})
	}()
	return orders.push
}

func (s *supervisor) start(stdin *os.File, received *scratch) *Failure {
	const ours, perRank = 16, 6
	go reserveDescriptors(ours + perRank*len(s.plan.Ranks)) // the first ranks start meanwhile
	var cores [][]int
	if s.plan.Bind != BindNone {
		cores = allowedCores()
	}
	// All programs are found first, so that no rank starts in vain.
	paths := map[int]string{}
	for _, rank := range s.plan.Ranks {
		if program := s.plan.Programs[rank.Program]; paths[rank.Program] == "" {
			var err error
			if paths[rank.Program], err = program.locate(received); err != nil {
				return cannotRun(program.Args[0], s.plan.Host, err)
			}
		}
	}
	for local, rank := range s.plan.Ranks {
		cpus := s.plan.Bind.share(cores, local, len(s.plan.Ranks))
		cmd := &exec.Cmd{Path: paths[rank.Program], Args: s.plan.Programs[rank.Program].Args, Env: s.environment(local)}
		if err := s.startOne(rank.Rank, cmd, cpus, stdin); err != nil {
			return cannotRun(cmd.Args[0], s.plan.Host, err)
		}
	}
	return nil
}

// environment lists a rank's variables. Of two with one name, the later counts.
func (s *supervisor) environment(local int) []string {
	env := slices.DeleteFunc(os.Environ(), startsAnotherJob)
	rank := s.plan.Ranks[local]
	return slices.Concat(env, s.plan.Env, rank.Env, []string{
		"PMI_RANK=" + strconv.Itoa(rank.Rank),
		"PMI_SIZE=" + strconv.Itoa(s.plan.Size),
		"YONDER_LOCAL_RANK=" + strconv.Itoa(local),
		"YONDER_LOCAL_SIZE=" + strconv.Itoa(len(s.plan.Ranks)),
	})
}

// startsAnotherJob reports whether a variable of ours would lead a rank to the launcher that started us.
func startsAnotherJob(pair string) bool {
	name, _, _ := strings.Cut(pair, "=")
	return slices.Contains([]string{
		"YONDER_RANK", "YONDER_SIZE", "YONDER_ROOT", "PMI_PORT", "PMIX_NAMESPACE", "PMIX_RANK", observe.ReportVariable,
	}, name)
}

func (s *supervisor) startOne(rank int, cmd *exec.Cmd, cpus []int, stdin *os.File) (err error) {
	var ours, theirs files
	defer theirs.close()
	var input *os.File
	if rank == 0 && stdin != nil {
		cmd.Stdin = stdin
	} else if rank == 0 {
		if cmd.Stdin, input, err = pipe(&theirs, &ours); err != nil {
			return err
		}
	}
	p, err := startRank(cmd, cpus)
	if err != nil {
		ours.close()
		return err
	}
	p.ours = append(p.ours, ours...)
	s.ranks = append(s.ranks, p)
	if input != nil {
		s.input = newQueue(func(o order) { s.feed(input, o) })
	}
	feeder := s.input
	s.running.Go(func() {
		s.watch(rank, p)
		if input != nil {
			feeder.close()
		}
	})
	return nil
}

// watch sees one rank through.
func (s *supervisor) watch(rank int, p *rankProcess) {
	heard := s.switches.serveRank(rank, p.socket)
	var copying sync.WaitGroup
	for which, from := range p.outputs {
		copying.Go(func() {
			// With one rank there is nothing to keep apart, and a prompt should show.
			copyLines(from, s.plan.Size > 1, func(lines []byte) {
				s.emit(event{Kind: eventOutput, Channel: channel{Rank: rank}, Stream: stream(which), Data: lines})
			})
		})
	}
	<-p.ended

	deadline := time.Now().Add(lingerTime)
	for _, from := range p.outputs {
		_ = from.SetReadDeadline(deadline) // pipes take deadlines
	}
	select {
	case <-heard: // its last words, such as an abort, come before its end
	case <-time.After(lingerTime):
	}
	s.emit(event{Kind: eventExited, Channel: channel{Rank: rank}, Ending: p.ending})
	copying.Wait()
	p.release()
	p.ours.close()
}

func (s *supervisor) obey(o order) {
	switch o.Kind {
	case orderSend:
		s.switches.send(o.To, o.Data)
	case orderSignal:
		for _, p := range s.ranks {
			p.signal(o.Signal)
		}
	case orderInput, orderEndInput:
		if s.input != nil {
			s.input.push(o)
		}
	}
}

// feed does not ask for more input once rank 0 has closed its own.
func (s *supervisor) feed(input io.WriteCloser, o order) {
	if o.Kind == orderEndInput {
		_ = input.Close() // it is closed already if the rank has ended
	} else if _, err := input.Write(o.Data); err == nil {
		s.emit(event{Kind: eventInputTaken})
	}
}
