package bench

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// patience bounds each step of a job, so that a hang ends the run with a name.
const patience = 2 * time.Minute

// A job is a contestant's launcher and its ranks, waiting for orders.
type job struct {
	launcher *exec.Cmd
	output   bytes.Buffer
	exit     error           // the launcher's result, once alive is done
	alive    context.Context // done when the launcher has exited
	kill     context.CancelFunc
	ranks    []rankConn
}

type rankConn struct {
	net.Conn
	replies *bufio.Reader
	pid     int
}

func startJob(ctx context.Context, c Contestant, shape Shape) (*job, error) {
	dir, err := os.MkdirTemp("", "yonder-bench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	socket := filepath.Join(dir, "driver")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: socket})
	if err != nil {
		return nil, err
	}
	defer listener.Close()

	j := &job{ranks: make([]rankConn, shape.Ranks)}
	if err := j.launch(ctx, c, append(c.Command(shape), socket)); err != nil {
		return nil, err
	}
	defer context.AfterFunc(j.alive, func() { _ = listener.Close() })()
	err = j.step(func() error {
		for range j.ranks {
			if err := j.admit(listener); err != nil {
				return err
			}
		}
		// No launcher gives cores to a few ranks of many, and left alone they may share one.
		for i, rank := range j.ranks[:shape.Active] {
			pinProcess(rank.pid, i)
		}
		return nil
	})
	return j, err
}

func (j *job) launch(ctx context.Context, c Contestant, command []string) error {
	ctx, j.kill = context.WithCancel(ctx)
	j.launcher = exec.CommandContext(ctx, command[0], command[1:]...)
	j.launcher.Env = append(os.Environ(), c.Env...)
	j.launcher.Stdout, j.launcher.Stderr = &j.output, &j.output
	j.launcher.Cancel = func() error { return j.launcher.Process.Signal(syscall.SIGTERM) }
	j.launcher.WaitDelay = 3 * time.Second
	if err := j.launcher.Start(); err != nil {
		j.kill()
		return err
	}
	alive, exited := context.WithCancel(context.WithoutCancel(ctx))
	j.alive = alive
	go func() {
		defer exited()
		j.exit = j.launcher.Wait()
	}()
	return nil
}

func (j *job) admit(listener net.Listener) error {
	conn, err := listener.Accept()
	if err != nil {
		return err
	}
	context.AfterFunc(j.alive, func() { _ = conn.Close() })
	replies := bufio.NewReader(conn)
	var version, rank, pid int
	if _, err := fmt.Fscanln(replies, &version, &rank, &pid); err != nil {
		return fmt.Errorf("read a rank's greeting: %w", err)
	}
	if version != protocol {
		return fmt.Errorf("rank %d speaks version %d of the benchmark's protocol, not %d", rank, version, protocol)
	}
	if rank < 0 || rank >= len(j.ranks) || j.ranks[rank].Conn != nil {
		return fmt.Errorf("a job of %d ranks has an extra rank %d", len(j.ranks), rank)
	}
	j.ranks[rank] = rankConn{conn, replies, pid}
	return nil
}

// measure returns rank 0's sample, with the most allocations of any rank.
func (j *job) measure(row Row, budget time.Duration) (Sample, error) {
	samples := make([]Sample, len(j.ranks))
	err := j.step(func() error {
		order := fmt.Appendln(nil, row.Name, cmp.Or(row.Twin, "-"), row.Bytes, row.Backlog, row.Shape.Active, int64(budget))
		for _, rank := range j.ranks {
			if _, err := rank.Write(order); err != nil {
				return err
			}
		}
		for i, rank := range j.ranks {
			s := &samples[i]
			if _, err := fmt.Fscanln(rank.replies, &s.Value, &s.Operations, &s.Allocations); err != nil {
				return fmt.Errorf("rank %d gave no result: %w", i, err)
			}
			samples[0].Allocations = max(samples[0].Allocations, s.Allocations)
		}
		return nil
	})
	return samples[0], err
}

// finish lets the ranks exit, and waits for the launcher.
func (j *job) finish() error {
	defer j.kill()
	return j.step(func() error {
		for _, rank := range j.ranks {
			_ = rank.Close()
		}
		<-j.alive.Done()
		return j.exit
	})
}

// abandon ends the job, unless it has ended.
func (j *job) abandon() {
	j.kill()
	<-j.alive.Done()
}

// step runs do within patience. If that fails it ends the job, and adds what the job printed to the error.
func (j *job) step(do func() error) error {
	watchdog := time.AfterFunc(patience, j.kill)
	err := do()
	inTime := watchdog.Stop()
	if err == nil {
		return nil
	}
	if !inTime {
		err = fmt.Errorf("no answer in %v", patience)
	} else if errors.Is(err, net.ErrClosed) {
		err = errors.New("the job ended early")
	}
	// A launcher that has lost a rank ends by itself, and says why.
	defer time.AfterFunc(time.Second, j.kill).Stop()
	<-j.alive.Done()
	j.kill()
	if output := bytes.TrimSpace(j.output.Bytes()); len(output) > 0 {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return err
}
