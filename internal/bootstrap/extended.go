package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
)

// extended is a job under `yonder run`, whose extension of PMI-1 makes an allgather one round trip.
type extended struct {
	link    *link
	timeout time.Duration
	failed  atomic.Bool
	witness sync.Once
}

// joinExtended hands the launcher a socket for a new job, over the inherited one.
func joinExtended(inherited int, hooks Hooks, timeout time.Duration) (exchanger, error) {
	pair, err := pmi.SocketPair()
	if err != nil {
		return nil, err
	}
	err = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		err = unix.Sendmsg(inherited, pmi.Message{Command: pmi.Join}.Encode(), unix.UnixRights(pair[1]), nil, 0)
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
