package launch

import (
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
)

// A child is a process that cannot outlive this one, in a process group of its own.
type child struct {
	pid    int
	ended  chan struct{}
	ending ending // set before ended is closed

	mu       sync.Mutex
	released bool
}

// startChild starts cmd on the given processors, or on any if they are nil, and with the given signals blocked.
func startChild(cmd *exec.Cmd, cpus []int, blocked signalSet) (*child, error) {
	cmd.SysProcAttr = childAttributes()
	// Without a controlling terminal, it may read that terminal from outside the foreground group.
	stdin, _ := cmd.Stdin.(*os.File)
	_, cmd.SysProcAttr.Noctty = terminalGroup(stdin)
	c := &child{ended: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The child dies with the thread that started it, so nobody else may get that thread and end it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := withAffinity(cpus, func() error { return withBlocked(blocked, cmd.Start) })
		if started <- err; err != nil {
			return
		}
		defer close(c.ended)
		if _ = cmd.Wait(); cmd.ProcessState == nil { // the state says more than the error
			c.ending.Code = statusFailed
		} else if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
			c.ending.Signal = status.Signal()
		} else {
			c.ending.Code = cmd.ProcessState.ExitCode()
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	c.pid = cmd.Process.Pid
	return c, nil
}

// signal reaches the whole group, so that a rank behind a wrapper script gets it too.
func (c *child) signal(s syscall.Signal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.released {
		_ = syscall.Kill(-c.pid, s) // the group may be empty by now
	}
}

// release gives what is left of the group a moment, in which a filter such as tee can finish. It then kills that, and
// forgets the group's number, which may soon be another's.
func (c *child) release() {
	for pause := time.Millisecond; pause < 200*time.Millisecond && syscall.Kill(-c.pid, 0) == nil; pause *= 2 {
		time.Sleep(pause)
	}
	c.signal(syscall.SIGKILL)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.released = true
}

// withDescriptor calls f, unless the file is nil or closed. Unlike Fd, it leaves the file's mode alone.
func withDescriptor(file *os.File, f func(fd int)) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { f(int(fd)) })
	}
}

// files are descriptors that are closed together.
type files []io.ReadWriteCloser

func (f *files) close() {
	for _, file := range *f {
		_ = file.Close() // pipes and sockets hold nothing back
	}
}

// pipe makes a pipe whose ends belong to two sets.
func pipe(readers, writers *files) (r, w *os.File, err error) {
	if r, w, err = os.Pipe(); err == nil {
		*readers, *writers = append(*readers, r), append(*writers, w)
	}
	return r, w, err
}

// unixConn takes over a descriptor.
func unixConn(fd int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	conn, err := net.FileConn(file)
	if socket, ok := conn.(*net.UnixConn); ok || err != nil {
		return socket, err
	}
	return nil, errors.Join(syscall.EPROTOTYPE, conn.Close())
}

// A rankProcess is a running rank, with our ends of its descriptors.
type rankProcess struct {
	*child
	rank    int
	socket  *net.UnixConn
	outputs map[stream]*copier
	ours    files
	over    atomic.Bool // its end has been reported, and what is left of it only finishes its output
}

// startRank gives cmd its PMI socket, its outputs and its lifeline, and starts it.
func startRank(cmd exec.Cmd, cpus []int, plan *plan) (_ *rankProcess, err error) {
	p := &rankProcess{outputs: map[stream]*copier{}}
	var theirs files
	defer func() {
		if theirs.close(); err != nil {
			p.ours.close()
		}
	}()

	pair, err := pmi.SocketPair()
	if err != nil {
		return nil, err
	}
	socket := os.NewFile(uintptr(pair[1]), "PMI_FD")
	theirs = append(theirs, socket)
	if p.socket, err = unixConn(pair[0]); err != nil {
		return nil, err
	}
	p.ours = append(p.ours, p.socket)
	id, idErr := pmi.SocketID(pair[1])
	lifeline, _, lifelineErr := pipe(&theirs, &p.ours)
	var outErr, errErr error
	cmd.Stdout, outErr = p.connect(stdout, plan, &theirs)
	if cmd.Stderr = cmd.Stdout; !plan.Screens.Shared {
		cmd.Stderr, errErr = p.connect(stderr, plan, &theirs)
	}
	if err := errors.Join(idErr, lifelineErr, outErr, errErr); err != nil {
		return nil, err
	}

	// Shell scripts use 3 to 9 as they please.
	const socketFD = 10
	cmd.ExtraFiles = append(make([]*os.File, socketFD-3), socket, lifeline)
	cmd.Env = append(cmd.Env, "PMI_FD="+strconv.Itoa(socketFD), pmi.ExtensionVariable+"="+pmi.Version+":"+id)
	if p.child, err = startChild(&cmd, cpus, plan.Signals.Blocked); err != nil {
		return nil, err
	}
	_ = armLifeline(lifeline, p.pid) // the rank may have ended already, and has its parent-death signal in any case
	return p, nil
}

// connect returns the rank's end of one of its outputs. That is a terminal if the launcher's is, while the machine has
// any left, since programs hold back what they write to anything else.
func (p *rankProcess) connect(which stream, plan *plan, theirs *files) (w *os.File, err error) {
	var r *os.File
	screen := plan.Screens.Sizes[which]
	if screen.Terminal {
		r, w = openTerminal(screen)
	}
	if r != nil {
		p.ours, *theirs = append(p.ours, r), append(*theirs, w)
	} else if r, w, err = pipe(&p.ours, theirs); err != nil {
		return nil, err
	}
	// With one rank there is nothing to keep apart.
	p.outputs[which] = &copier{from: r, whole: plan.Size > 1, prompt: screen.Terminal, linger: lingerTime}
	return w, nil
}
