package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/settings"
	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
)

// A link is the client's end of a connection that carries PMI messages. One goroutine always reads it, so that
// questions are answered, and its loss is seen, whatever the program does.
type link struct {
	conn   io.ReadWriteCloser
	hooks  Hooks
	onLoss func() // may be nil

	reporter atomic.Pointer[func()]

	replies chan pmi.Message
	ended   chan struct{}
	cause   error       // why reading ended; set before ended is closed
	leaving atomic.Bool // the end of the connection is expected
}

func newLink(conn io.ReadWriteCloser, hooks Hooks, onLoss func()) *link {
	l := &link{conn: conn, hooks: hooks, onLoss: onLoss, replies: make(chan pmi.Message, 1), ended: make(chan struct{})}
	go l.read(pmi.NewReader(conn))
	return l
}

func (l *link) read(in *pmi.Reader) {
	defer close(l.ended)
	for {
		m, err := in.Read()
		switch {
		case err != nil:
			if l.cause = err; l.onLoss != nil && !l.leaving.Load() {
				l.onLoss()
			}
			return
		case m.Command == pmi.Waits:
			go l.tellWaits(m) // a hook that blocks must not hide the launcher's death
		case m.Command == pmi.Report:
			go l.report()
		case m.Command == pmi.Ended:
			if l.hooks.Ended != nil {
				go l.hooks.Ended(pmi.UnpackRanks(m.Payload, settings.MaxRanks))
			}
		default:
			select {
			case l.replies <- m:
			default: // nobody asked
			}
		}
	}
}

func (l *link) tellWaits(question pmi.Message) {
	l.report() // the launcher may end the job once it has the answer
	if l.hooks.Waits != nil {
		question.Payload = pmi.PackWaits(l.hooks.Waits())
	}
	_ = l.send(question) // the reader sees a broken connection too
}

// send needs no lock: files and network connections finish one Write before they start the next.
func (l *link) send(m pmi.Message) error {
	_, err := l.conn.Write(m.Encode())
	return err
}

// call sends a request and waits for the reply, which must have the given command.
func (l *link) call(ctx context.Context, request pmi.Message, want string) (pmi.Message, error) {
	// A peer that is stopped may not take a large request. If writing fails, the reader learns why.
	go func() { _ = l.send(request) }()
	return l.await(ctx, want)
}

func (l *link) await(ctx context.Context, want string) (reply pmi.Message, err error) {
	select {
	case reply = <-l.replies:
	case <-ctx.Done():
		return reply, context.Cause(ctx)
	case <-l.ended:
		select {
		case reply = <-l.replies:
		default:
			return reply, fmt.Errorf("%w: %w", errLinkLost, l.cause)
		}
	}
	if err = reply.Err(); err == nil && reply.Command != want {
		err = fmt.Errorf("expected %s, but got %s", want, reply.Command)
	}
	return reply, err
}

var errLinkLost = errors.New("the connection is lost")

// closeAfter says goodbye, waits until that is acknowledged, and closes the link.
func (l *link) closeAfter(goodbye, want string) error {
	l.leaving.Store(true)
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	_, err := l.call(ctx, pmi.Message{Command: goodbye}, want)
	if err = errors.Join(err, l.close()); err != nil {
		return fmt.Errorf("leaving the launcher: %w", err)
	}
	return nil
}

func (l *link) close() error {
	l.leaving.Store(true)
	err := l.conn.Close()
	<-l.ended
	return err
}

// linkToLauncher takes over a socket whose other end the launcher holds. The process ends with the launcher.
func linkToLauncher(fd int, hooks Hooks) (*link, error) {
	socket, err := pmi.Open(fd)
	if err != nil {
		return nil, err
	}
	return newLink(socket, hooks, func() {
		fmt.Fprintln(os.Stderr, "yonder: exiting, because the launcher is gone")
		os.Exit(1)
	}), nil
}
