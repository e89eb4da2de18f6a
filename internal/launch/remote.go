package launch

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/settings"
)

// AgentCommand is the subcommand of yonder that must call ServeAgent.
const AgentCommand = "agent"

// planTime is how long an agent waits for its job.
const planTime = 2 * time.Minute

// greeting comes before the agent's version, and after whatever the login scripts print.
const greeting = "yonder agent, protocol "

// A patientReader fails once it has heard nothing for too long. It counts only the time in which it was waiting and its
// process was running.
type patientReader struct {
	from interface {
		io.Reader
		SetReadDeadline(time.Time) error
	}
	limit atomic.Int64 // a Duration; 0 means none
}

var errSilent = errors.New("it has stopped answering (" + settings.NetworkTimeout.Name + ")")

func (r *patientReader) Read(p []byte) (int, error) {
	const step = 250 * time.Millisecond
	for waited := time.Duration(0); r.limit.Load() == 0 || int64(waited) < r.limit.Load(); waited += step {
		_ = r.from.SetReadDeadline(time.Now().Add(step)) // if this fails, so does reading
		if n, err := r.from.Read(p); !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
	}
	return 0, errSilent
}

// pulse calls beat often enough for a patientReader with that limit, or with abandonDelay, until stop is closed.
func pulse(silence time.Duration, stop <-chan struct{}, beat func()) {
	for {
		beat()
		select {
		case <-stop:
			return
		case <-time.After(min(silence, abandonDelay) / 5):
		}
	}
}

// ServeAgent supervises this machine's ranks for a launcher at the other end of in and out. They die if in ends or
// falls silent. The arguments are those that follow AgentCommand.
func ServeAgent(in io.Reader, out io.Writer, args ...string) error {
	if _, err := fmt.Fprintln(out, greeting+agentVersion); err != nil {
		return err
	}
	// Standard input and output have no deadlines, and cannot be interrupted.
	wire, far := net.Pipe()
	relay := func(to io.Writer, from io.Reader) {
		_, _ = io.Copy(to, from) // however it ends, the launcher is gone
		_ = far.Close()
	}
	go relay(far, in)
	go relay(out, far)
	heard := &patientReader{from: wire}
	heard.limit.Store(int64(planTime))
	var conn io.ReadWriter = duplex{from: heard, to: wire}
	if len(args) > 0 {
		var err error
		if conn, err = answerSecurely(conn.(duplex), args[0]); err != nil {
			return fmt.Errorf("meeting yonder run: %w", err)
		}
	}
	orders, events := gob.NewDecoder(conn), gob.NewEncoder(conn)
	var p plan
	if err := orders.Decode(&p); err != nil {
		return fmt.Errorf("reading the job from yonder run: %w", err)
	}
	heard.limit.Store(int64(p.Silence))
	done := make(chan struct{})
	emit := func(e event) {
		_ = events.Encode(e) // an Encoder has its own lock; if the launcher is gone, reading fails too
		if e.Kind == eventDone {
			close(done)
		}
	}
	go pulse(p.Silence, done, func() { emit(event{Kind: eventPulse}) })
	if err := os.Chdir(p.Dir); err != nil {
		emit(note("ranks on %s start in the login folder: %v", p.Host, err))
	} else {
		p.Env = append(p.Env, "PWD="+p.Dir)
	}
	p.Signals.ignore()
	obey := supervise(p, nil, emit)
	for {
		var o order
		if orders.Decode(&o) != nil {
			break // which is also how the launcher acknowledges eventDone
		}
		if obey(o); o.Kind == orderSuspend {
			heard.limit.Store(0)
		} else if o.Kind == orderResume {
			heard.limit.Store(int64(p.Silence))
		}
	}
	obey(order{Kind: orderSignal, Signal: syscall.SIGKILL})
	_ = wire.Close()
	<-done
	return nil
}

// superviseRemotely is supervise through an agent. AbandonAfter shortens the silence after which the host is lost.
func superviseRemotely(config Config, p plan, emit func(event)) (obey func(order), abandonAfter func(time.Duration), err error) {
	cmd, identity, err := agentCommand(config, p.Host)
	if err != nil {
		return nil, nil, err
	}
	var ours, theirs files
	defer theirs.close()
	var toAgent, fromAgent, complaints *os.File
	var inErr, outErr, errErr error
	cmd.Stdin, toAgent, inErr = pipe(&theirs, &ours)
	fromAgent, cmd.Stdout, outErr = pipe(&ours, &theirs)
	complaints, cmd.Stderr, errErr = pipe(&ours, &theirs)
	var ssh *child
	if err = errors.Join(inErr, outErr, errErr); err == nil {
		ssh, err = startChild(cmd, nil, 0)
	}
	if err != nil {
		ours.close()
		return nil, nil, cannotRun(cmd.Args[0], LocalHost, err)
	}

	// Whatever fails in writing shows in reading too.
	encoder, planSent := gob.NewEncoder(io.Discard), make(chan struct{})
	orders := newQueue(func(o order) {
		<-planSent
		_ = encoder.Encode(o)
	})

	tell := func(text []byte) {
		for line := range strings.Lines(string(text)) {
			emit(note("%s: %s", p.Host, strings.TrimSpace(line)))
		}
	}
	var reading sync.WaitGroup
	complaining := &copier{from: complaints, whole: true}
	reading.Go(func() { complaining.run(tell) })
	over := make(chan struct{})
	go pulse(p.Silence, over, func() { orders.push(order{Kind: orderPulse}) })
	heard := &patientReader{from: fromAgent}
	go func() {
		in := bufio.NewReader(heard)
		var conn io.ReadWriter = duplex{from: in, to: toAgent}
		err := readGreeting(in, tell)
		if err == nil && identity != nil {
			conn, err = callSecurely(conn.(duplex), identity)
		}
		if err == nil {
			encoder = gob.NewEncoder(conn)
		}
		go func() {
			_ = encoder.Encode(p)
			close(planSent)
		}()
		if err == nil {
			err = readEvents(conn, p, func(e event) {
				heard.limit.CompareAndSwap(0, int64(p.Silence)) // until now, the start-up's own limit has held
				if e.Kind != eventPulse {
					emit(e)
				}
			})
		}
		close(over)
		orders.close()
		if _ = toAgent.Close(); errors.Is(err, errSilent) { // closing tells ssh and the agent to end
			ssh.signal(syscall.SIGTERM)
		}
		select {
		case <-ssh.ended:
		case <-time.After(killDelay):
			ssh.signal(syscall.SIGKILL)
			<-ssh.ended
		}
		complaining.end() // a ControlMaster keeps that pipe open
		reading.Wait()
		ours.close()
		emit(event{Kind: eventDone, Host: p.Host, Failure: explainLoss(p.Host, filepath.Base(cmd.Args[0]), err, ssh.ending)})
	}()
	return orders.push, func(silence time.Duration) { heard.limit.Store(int64(min(silence, p.Silence))) }, nil
}

var errNoGreeting = errors.New("no greeting")

// readGreeting tells what comes before it.
func readGreeting(in *bufio.Reader, tell func([]byte)) error {
	for {
		line, err := in.ReadSlice('\n')
		if _, version, ok := strings.Cut(strings.TrimSpace(string(line)), greeting); ok && version == agentVersion {
			return nil
		} else if ok {
			return fmt.Errorf("its yonder speaks protocol %q and this one %q: install one version on both", version, agentVersion)
		}
		if tell(line); err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return errors.Join(errNoGreeting, err)
		}
	}
}

// readEvents emits the agent's events, all but the last.
func readEvents(in io.Reader, p plan, emit func(event)) error {
	for events := gob.NewDecoder(in); ; {
		var e event
		if err := events.Decode(&e); err != nil || e.Kind == eventDone {
			return err
		}
		if e.Channel.Rank < 0 || e.Channel.Rank >= p.Size || e.Stream != stdout && e.Stream != stderr || e.Count < 0 {
			return errors.New("its agent sent nonsense")
		}
		e.Host = p.Host
		emit(e)
	}
}

func explainLoss(host, via string, err error, ssh ending) *Failure {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errNoGreeting) && ssh.Code == statusNotFound:
		return &Failure{statusNotFound, fmt.Sprintf("cannot start on %s: install yonder there, at the same path as here or in PATH", host)}
	case errors.Is(err, errNoGreeting):
		return &Failure{statusFailed, fmt.Sprintf("cannot start on %s: %s %v", host, via, ssh)}
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return &Failure{statusFailed, fmt.Sprintf("lost %s: %s %v", host, via, ssh)}
	}
	return &Failure{statusFailed, fmt.Sprintf("lost %s: %v", host, err)}
}

// forwarded reports whether one of our variables goes to other machines unasked: the library's and the Go runtime's.
func forwarded(pair string) bool {
	name, _, _ := strings.Cut(pair, "=")
	return strings.HasPrefix(name, "YONDER_") && !startsAnotherJob(pair) ||
		slices.Contains([]string{"GOMAXPROCS", "GOGC", "GOMEMLIMIT", "GODEBUG", "GOTRACEBACK", "GORACE"}, name)
}
