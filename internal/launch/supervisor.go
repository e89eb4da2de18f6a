package launch

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/settings"
	"github.com/yonder-hpc/yonder/internal/gaspicore/gaspilog"
)

// lingerTime is how long the launcher waits, in all, for more output from the children of a rank that has ended.
const lingerTime = 2 * time.Second

// A supervisor runs one machine's ranks.
type supervisor struct {
	plan     plan
	emit     func(event) // called from many goroutines
	switches *switchboard

	ranks   []*rankProcess
	running sync.WaitGroup
	asked   atomic.Bool   // the ranks have been asked to end
	input   *queue[order] // nil unless rank 0 is here, and reads from a pipe
}

// supervise starts the plan's ranks, and emits what becomes of them until eventDone. If stdin is nil, rank 0's input
// comes as orders. The function that it returns never blocks.
func supervise(p plan, stdin *os.File, emit func(event)) (obey func(order)) {
	s := &supervisor{plan: p, emit: emit, switches: newSwitchboard(emit)}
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
		go s.switches.serveSideDoor()
		s.running.Wait()
		orders.close()
		<-orders.drained
		s.switches.close()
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
	commands := map[int]exec.Cmd{}
	for _, rank := range s.plan.Ranks {
		if _, found := commands[rank.Program]; !found {
			program := s.plan.Programs[rank.Program]
			cmd, err := program.command(received)
			if err != nil {
				return cannotRun(program.Args[0], s.plan.Host, err)
			}
			cmd.Env = s.environment(cmd)
			commands[rank.Program] = cmd
		}
	}
	for local, rank := range s.plan.Ranks {
		cmd := commands[rank.Program]
		cmd.Env = slices.Concat(cmd.Env, rank.Env, []string{
			"PMI_RANK=" + strconv.Itoa(rank.Rank), settings.LocalRank.Name + "=" + strconv.Itoa(local),
		})
		if err := s.startOne(rank.Rank, cmd, s.plan.Bind.share(cores, local, len(s.plan.Ranks)), stdin); err != nil {
			return cannotRun(cmd.Args[0], s.plan.Host, err)
		}
	}
	return nil
}

// environment lists the variables that all of a program's ranks get. Of two with one name, the later counts.
func (s *supervisor) environment(cmd exec.Cmd) []string {
	env := slices.Concat(slices.DeleteFunc(os.Environ(), startsAnotherJob), s.plan.Env, cmd.Env, []string{
		"PMI_SIZE=" + strconv.Itoa(s.plan.Size),
		settings.LocalSize.Name + "=" + strconv.Itoa(len(s.plan.Ranks)),
		settings.SideDoor.Name + "=" + s.switches.address,
	})
	if ours := libraryFolder(cmd.Path); ours != "" {
		env = append(env, "LD_LIBRARY_PATH="+strings.TrimPrefix(lookUp(env, "LD_LIBRARY_PATH")+":"+ours, ":"))
	}
	return env
}

// startsAnotherJob reports whether a variable of ours would lead a rank to the launcher that started us.
func startsAnotherJob(pair string) bool {
	name, _, _ := strings.Cut(pair, "=")
	return slices.Contains([]string{
		settings.Rank.Name, settings.Size.Name, settings.Root.Name, settings.Report.Name, "PMI_PORT", "PMIX_NAMESPACE", "PMIX_RANK",
	}, name)
}

func (s *supervisor) startOne(rank int, cmd exec.Cmd, cpus []int, stdin *os.File) (err error) {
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
	p, err := startRank(cmd, cpus, &s.plan)
	if errors.Is(err, syscall.ENOEXEC) {
		if script, isText := throughShell(cmd); isText {
			p, err = startRank(script, cpus, &s.plan)
		}
	}
	if err != nil {
		ours.close()
		return err
	}
	p.rank, p.ours = rank, append(p.ours, ours...)
	s.ranks = append(s.ranks, p)
	s.switches.connect(rank, p.pid, p.socket)
	stopFeeding := func() {}
	if input != nil {
		stopFeeding = s.startFeeding(input)
	}
	s.running.Go(func() { s.watch(p, stopFeeding) })
	return nil
}

func (s *supervisor) startFeeding(input *os.File) (stop func()) {
	ended := make(chan struct{})
	s.input = newQueue(func(o order) {
		if o.Kind == orderEndInput {
			_ = input.Close() // pipes hold nothing back
		} else {
			s.emit(event{Kind: eventInputTaken, Count: feed(input, o.Data, ended)})
		}
	})
	return func() {
		close(ended)
		_ = input.SetWriteDeadline(time.Now()) // a child may hold the other end
		s.input.close()
		<-s.input.drained
	}
}

// watch sees one rank through.
func (s *supervisor) watch(p *rankProcess, stopFeeding func()) {
	var copying sync.WaitGroup
	var cut atomic.Bool
	for which, c := range p.outputs {
		copying.Go(func() {
			if c.run(func(lines []byte) {
				s.emit(event{Kind: eventOutput, Channel: channel{Rank: p.rank}, Stream: which, Data: lines})
			}) {
				cut.Store(true)
			}
		})
	}
	<-p.ended
	if s.asked.Load() {
		s.switches.awaitMembers(p.rank) // a wrapper dies of the signal on which its program saves its work
	}
	p.over.Store(true)
	for _, c := range p.outputs {
		c.end()
	}
	s.switches.disconnect(p.rank) // its last words, such as an abort, come before its end
	s.emit(event{Kind: eventExited, Channel: channel{Rank: p.rank}, Ending: p.ending})
	copying.Wait()
	if cut.Load() && !s.asked.Load() {
		s.emit(note("rank %d has ended, and what it left running is cut off from the output after %v", p.rank, lingerTime))
	}
	p.release()
	s.switches.signalStrays(p.rank, syscall.SIGKILL)
	stopFeeding()
	p.ours.close()
}

func (s *supervisor) obey(o order) {
	switch o.Kind {
	case orderSend:
		s.switches.send(o.To, o.Data)
	case orderSignal:
		s.signal(o.Signal, true)
	case orderEnd:
		// The ranks are held still meanwhile, or those that come later would complain of losing the first. This also
		// wakes any that were stopped.
		s.asked.Store(true)
		s.signal(syscall.SIGSTOP, false)
		s.signal(o.Signal, true)
		s.signal(syscall.SIGCONT, false)
	case orderInterrupt:
		if len(s.ranks) > 0 && s.ranks[0].rank == 0 {
			s.ranks[0].signal(syscall.SIGINT)
			s.switches.signalStrays(0, syscall.SIGINT)
		}
	case orderSuspend:
		s.signal(syscall.SIGTSTP, true)
	case orderResume:
		s.signal(syscall.SIGCONT, true)
	case orderInput, orderEndInput:
		if s.input != nil {
			s.input.push(o)
		}
	case orderLog:
		gaspilog.Send(s.plan.Logger, o.Data)
	case orderPulse:
	}
}

// signal reaches the ranks' process groups and, if asked, the programs that a wrapper has moved out of them.
func (s *supervisor) signal(number syscall.Signal, strays bool) {
	for _, p := range s.ranks {
		if p.over.Load() && number != syscall.SIGCONT {
			continue
		}
		if p.signal(number); strays {
			s.switches.signalStrays(p.rank, number)
		}
	}
}
