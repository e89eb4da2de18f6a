package launch

import (
	"bufio"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// AgentCommand is the subcommand of yonder that must call ServeAgent.
const AgentCommand = "agent"

// greeting comes before the agent's version, and after whatever the login scripts print.
const greeting = "yonder agent, protocol "

// ServeAgent supervises this machine's ranks for a launcher at the other end of in and out. They die if in ends.
func ServeAgent(in io.Reader, out io.Writer) error {
	if _, err := fmt.Fprintln(out, greeting+agentVersion); err != nil {
		return err
	}
	orders, events := gob.NewDecoder(in), gob.NewEncoder(out)
	var p plan
	if err := orders.Decode(&p); err != nil {
		return fmt.Errorf("reading the job from yonder run: %w", err)
	}
	done := make(chan struct{})
	emit := func(e event) {
		_ = events.Encode(e) // an Encoder has its own lock; if the launcher is gone, in ends too
		if e.Kind == eventDone {
			close(done)
		}
	}
	if err := os.Chdir(p.Dir); err != nil {
		emit(note("ranks on %s start in the login folder: %v", p.Host, err))
	} else {
		p.Env = append(p.Env, "PWD="+p.Dir)
	}
	obey := supervise(p, nil, emit)
	go func() {
		for {
			var o order
			if orders.Decode(&o) != nil {
				obey(order{Kind: orderSignal, Signal: syscall.SIGKILL})
				return
			}
			obey(o)
		}
	}()
	<-done
	return nil
}

// sshCommand holds nothing of the job's: its arguments, variables and secret travel on standard input.
func sshCommand(config Config, host string) *exec.Cmd {
	ssh := config.SSH
	if len(ssh) == 0 {
		ssh = []string{"ssh"}
	}
	self, _ := os.Executable() // without it, PATH decides
	// Any login shell, csh and fish too, can run sh with quoted words.
	script := `test -x "$0" && exec "$0" ` + AgentCommand + `; exec yonder ` + AgentCommand
	remote := "exec sh -c " + shellQuote(script) + " " + shellQuote(cmp.Or(config.Agent, self, "yonder"))
	// Of two settings ssh takes the first, so the user's own win.
	return exec.Command(ssh[0], slices.Concat(ssh[1:], []string{
		"-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=30", "-o", "ServerAliveInterval=10", "--", host, remote,
	})...)
}

func shellQuote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// superviseRemotely is supervise through an agent. Abandon cuts the connection, which ends the ranks.
func superviseRemotely(cmd *exec.Cmd, p plan, emit func(event)) (obey func(order), abandon func(), err error) {
	var ours, theirs files
	defer theirs.close()
	var toAgent, fromAgent, complaints *os.File
	var inErr, outErr, errErr error
	cmd.Stdin, toAgent, inErr = pipe(&theirs, &ours)
	fromAgent, cmd.Stdout, outErr = pipe(&ours, &theirs)
	complaints, cmd.Stderr, errErr = pipe(&ours, &theirs)
	var ssh *child
	if err = errors.Join(inErr, outErr, errErr); err == nil {
		ssh, err = startChild(cmd, nil)
	}
	if err != nil {
		ours.close()
		return nil, nil, cannotRun(cmd.Args[0], LocalHost, err)
	}

	// Whatever fails in writing shows in reading too.
	encoder := gob.NewEncoder(toAgent)
	sendPlan := sync.OnceFunc(func() { _ = encoder.Encode(p) })
	go sendPlan()
	orders := newQueue(func(o order) {
		sendPlan()
		_ = encoder.Encode(o)
	})

	tell := func(text []byte) {
		for line := range strings.Lines(string(text)) {
			emit(note("%s: %s", p.Host, strings.TrimSpace(line)))
		}
	}
	var reading sync.WaitGroup
	reading.Go(func() { copyLines(complaints, true, tell) })
	go func() {
		err := readAgent(bufio.NewReader(fromAgent), p, tell, emit)
		orders.close()
		_ = toAgent.Close() // which tells ssh and the agent to end
		select {
		case <-ssh.ended:
		case <-time.After(killDelay):
			ssh.signal(syscall.SIGKILL)
			<-ssh.ended
		}
		_ = complaints.SetReadDeadline(time.Now()) // a ControlMaster keeps that pipe open
		reading.Wait()
		ours.close()
		emit(event{Kind: eventDone, Host: p.Host, Failure: explainLoss(p.Host, err, ssh.ending)})
	}()
	return orders.push, func() {
		_ = fromAgent.SetReadDeadline(time.Now()) // fails only once the host is done
		ssh.signal(syscall.SIGTERM)
	}, nil
}

var errNoGreeting = errors.New("no greeting")

// readAgent emits the agent's events, all but the last.
func readAgent(in *bufio.Reader, p plan, tell func([]byte), emit func(event)) error {
	for {
		line, err := in.ReadSlice('\n')
		if _, version, ok := strings.Cut(strings.TrimSpace(string(line)), greeting); ok && version == agentVersion {
			break
		} else if ok {
			return fmt.Errorf("its yonder speaks protocol %q and this one %q: install one version on both", version, agentVersion)
		}
		if tell(line); err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return errNoGreeting
		}
	}
	for events := gob.NewDecoder(in); ; {
		var e event
		if err := events.Decode(&e); err != nil || e.Kind == eventDone {
			return err
		}
		if e.Channel.Rank < 0 || e.Channel.Rank >= p.Size || e.Stream != stdout && e.Stream != stderr {
			return errors.New("its agent sent nonsense")
		}
		e.Host = p.Host
		emit(e)
	}
}

func explainLoss(host string, err error, ssh ending) *Failure {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errNoGreeting) && ssh.Code == statusNotFound:
		return &Failure{statusNotFound, fmt.Sprintf("cannot start on %s: install yonder there, at the same path as here or in PATH", host)}
	case errors.Is(err, errNoGreeting):
		return &Failure{statusFailed, fmt.Sprintf("cannot start on %s: ssh %v", host, ssh)}
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return &Failure{statusFailed, fmt.Sprintf("lost %s: ssh %v", host, ssh)}
	}
	return &Failure{statusFailed, fmt.Sprintf("lost %s: %v", host, err)}
}

// forwarded reports whether one of our variables goes to other machines unasked: the library's and the Go runtime's.
func forwarded(pair string) bool {
	name, _, _ := strings.Cut(pair, "=")
	return strings.HasPrefix(name, "YONDER_") && !startsAnotherJob(pair) ||
		slices.Contains([]string{"GOMAXPROCS", "GOGC", "GOMEMLIMIT", "GODEBUG", "GOTRACEBACK", "GORACE"}, name)
}
