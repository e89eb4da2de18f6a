package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/base/settings"
	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
)

// extended is a job under `yonder run`, whose extension of PMI-1 makes an allgather one round trip.
type extended struct {
	link    *link
	timeout time.Duration
	failed  atomic.Bool
	witness sync.Once
}

func extendedJoiner(fd, rank, size int) joiner {
	return func(_ context.Context, hooks Hooks, _ Network, timeout time.Duration) (*session, error) {
		via, err := joinExtended(fd, rank, hooks, timeout)
		return &session{rank: rank, size: size, via: via}, err
	}
}

// openSideDoor reaches yonder run from behind a wrapper that has closed PMI_FD, as Python's subprocess does. It returns
// nil if that is not the case.
func openSideDoor(rank, size int) joiner {
	version, id, _ := strings.Cut(os.Getenv(pmi.ExtensionVariable), ":")
	fd, _ := strconv.Atoi(os.Getenv("PMI_FD"))
	if found, _ := pmi.SocketID(fd); found == id || version != pmi.Version || hasInheritedSocket() {
		return nil
	}
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	door, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
	if err != nil {
		return nil
	}
	if unix.CloseOnExec(door); unix.Connect(door, &unix.SockaddrUnix{Name: settings.SideDoor.Text()}) != nil {
		_ = unix.Close(door)
		return nil
	}
	return extendedJoiner(door, rank, size)
}

// joinExtended hands the launcher a socket for a new job, over the inherited one.
func joinExtended(inherited, rank int, hooks Hooks, timeout time.Duration) (exchanger, error) {
	pair, err := pmi.SocketPair()
	if err != nil {
		return nil, err
	}
	request := pmi.Message{Command: pmi.Join, Fields: pmi.Fields{pmi.RankField: strconv.Itoa(rank)}}
	err = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		err = unix.Sendmsg(inherited, request.Encode(), unix.UnixRights(pair[1]), nil, 0)
	}
	if err = errors.Join(err, unix.Close(pair[1])); err != nil {
		return nil, fmt.Errorf("reaching yonder run: %w", errors.Join(err, unix.Close(pair[0])))
	}
	l, err := linkToLauncher(pair[0], hooks)
	if err != nil {
		return nil, err
	}
	return &extended{link: l, timeout: timeout}, nil
}

func (e *extended) exchange(ctx context.Context, card []byte) ([][]byte, error) {
	cards, err := gather(ctx, e.link, card, e.timeout, "yonder run")
	e.failed.Store(err != nil)
	return cards, err
}

func (e *extended) leave() error {
	if e.failed.Load() {
		return e.link.close() // a late reply could pass for the acknowledgement
	}
	return e.link.closeAfter(pmi.Leave, pmi.Leave)
}

// Witness tells `yonder run` that another rank has failed. Call it before the program can learn of that: if this rank
// then exits too, it is not taken for the cause, though news of its exit may arrive first. It waits for no answer, and
// does nothing after the first call or under another launcher.
func Witness(s Session, failed int) {
	if e := underYonderRun(s); e != nil && failed != s.Rank() {
		e.witness.Do(func() {
			_ = e.link.send(pmi.Message{Command: pmi.Witness, Fields: pmi.Fields{pmi.RankField: strconv.Itoa(failed)}}) // only a hint
		})
	}
}

// Recovered tells `yonder run` that this rank goes on without some that have failed, whose failure then does not fail
// the job. It does nothing under another launcher.
func Recovered(s Session, failed []int) {
	tell(s, pmi.Message{Command: pmi.Recovered, Payload: pmi.PackRanks(failed)})
}

// Log gives gaspi_run a text for gaspi_logger. It does nothing under another launcher.
func Log(s Session, text []byte) { tell(s, pmi.Message{Command: pmi.Log, Payload: text}) }

func tell(s Session, m pmi.Message) {
	if e := underYonderRun(s); e != nil {
		_ = e.link.send(m) // the reader sees a broken connection too
	}
}

// gather asks a server for one round. The server keeps the time, since only it knows who is missing.
func gather(ctx context.Context, l *link, card []byte, timeout time.Duration, server string) ([][]byte, error) {
	ctx, cancel := withTimeout(ctx, timeout+grace, "no word from "+server)
	defer cancel()
	request := pmi.Message{Command: pmi.Gather, Fields: pmi.Fields{pmi.TimeoutField: timeout.String()}, Payload: card}
	reply, err := l.call(ctx, request, pmi.Gather)
	if errors.Is(err, errLinkLost) {
		return nil, fmt.Errorf("%s: %w", server, err)
	} else if err != nil {
		return nil, err
	}
	return pmi.Unpack(reply.Payload)
}
