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
	"syscall"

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

// startChild starts cmd on the given processors, or on any if they are nil.
func startChild(cmd *exec.Cmd, cpus []int) (*child, error) {
	cmd.SysProcAttr = childAttributes()
	c := &child{ended: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The child dies with the thread that started it, so nobody else may get that thread and end it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := withAffinity(cpus, cmd.Start)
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

// release kills what is left of the group and forgets its number, which may soon be another's.
func (c *child) release() {
	c.signal(syscall.SIGKILL)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.released = true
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

// A rankProcess is a running rank, with our ends of its descriptors.
type rankProcess struct {
	*child
	socket  *net.UnixConn
	outputs [2]*os.File // by stream
	ours    files
}

// startRank gives cmd its PMI socket, its output pipes and its lifeline, and starts it.
func startRank(cmd *exec.Cmd, cpus []int) (_ *rankProcess, err error) {
	p := &rankProcess{}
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
	original, socket := os.NewFile(uintptr(pair[0]), "PMI socket"), os.NewFile(uintptr(pair[1]), "PMI_FD")
	theirs = append(theirs, original, socket)
	conn, err := net.FileConn(original)
	if err != nil {
		return nil, err
	}
	p.socket, p.ours = conn.(*net.UnixConn), append(p.ours, conn)
	id, idErr := pmi.SocketID(pair[1])
	lifeline, _, lifelineErr := pipe(&theirs, &p.ours)
	var outErr, errErr error
	p.outputs[stdout], cmd.Stdout, outErr = pipe(&p.ours, &theirs)
	p.outputs[stderr], cmd.Stderr, errErr = pipe(&p.ours, &theirs)
	if err := errors.Join(idErr, lifelineErr, outErr, errErr); err != nil {
		return nil, err
	}

	// Shell scripts use 3 to 9 as they please.
	const socketFD = 10
	cmd.ExtraFiles = append(make([]*os.File, socketFD-3), socket, lifeline)
	cmd.Env = append(cmd.Env, "PMI_FD="+strconv.Itoa(socketFD), pmi.ExtensionVariable+"="+pmi.Version+":"+id)
	if p.child, err = startChild(cmd, cpus); err != nil {
		return nil, err
	}
	_ = armLifeline(lifeline, p.pid) // the rank may have ended already, and has its parent-death signal in any case
	return p, nil
}
