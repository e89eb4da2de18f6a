package am

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/value"
)

// A Service is a function that every member of a group serves.
type Service[In, Out any] struct {
	server  *engine.Server
	in, out *value.Type
	serve   func(ctx context.Context, from int, in In) (Out, error)
	frames  sync.Pool
}

// A frame is the memory for one call, on either side. The codec needs its values on the heap.
type frame[In, Out any] struct {
	in            In
	out           Out
	sent, arrived []byte
}

// The word beside a reply. With any but the first, its data is an error's text.
const (
	answered    = iota
	failed      // in the program's function
	unencodable // the result cannot travel
	undecodable // the argument did not
	unopened
)

var replyErrors = map[uint64]error{
	failed: fault.ErrRemote, unencodable: fault.ErrInvalid, undecodable: fault.ErrMismatch, unopened: fault.ErrClosed,
}

// serving marks the contexts that a service's function gets.
type serving struct{}

// Open is collective, and makes s a service.
func (s *Service[In, Out]) Open(ctx context.Context, g *Group, serve func(context.Context, int, In) (Out, error)) (err error) {
	s.in, s.out, s.serve = value.TypeOf[In](), value.TypeOf[Out](), serve
	s.frames.New = func() any { return &frame[In, Out]{arrived: make([]byte, 0, 256)} }
	if s.server, err = g.newServer(ctx, serve != nil, s.in, s.out); err != nil {
		return fmt.Errorf("NewService: %w", err)
	}
	s.server.Start(context.WithValue(context.WithoutCancel(ctx), serving{}, true), s.work)
	return nil
}

func (g *Group) newServer(ctx context.Context, hasFunction bool, in, out *value.Type) (*engine.Server, error) {
	if err := g.agree(ctx, engine.ForService, "NewService", hasFunction, in, out); err != nil {
		return nil, err
	}
	g.services++
	server, err := g.team.Group().NewServer(engine.NameID("service").With(g.services))
	if err != nil {
		return nil, err
	}
	// No member may free it before all have made it.
	if err := g.agree(ctx, engine.ForService, "NewService", true); err != nil {
		// Others may have got through, and must not wait for this one.
		server.Start(context.Background(), func(w *engine.Worker) {
			for w.Next() {
				w.Reply(unopened, []byte("NewService failed there, so its service is closed"))
			}
		})
		server.Free()
		return nil, err
	}
	return server, nil
}

// Free waits for nobody.
func (s *Service[In, Out]) Free() { s.server.Free() }

// Call runs the function on a rank, and waits for its result.
func (s *Service[In, Out]) Call(ctx context.Context, rank int, in In) (out Out, err error) {
	switch {
	// A function that is still being served may need calls of its own.
	case s.server.Freed() != nil && ctx.Value(serving{}) == nil:
		return out, fmt.Errorf("call to rank %d: %w", rank, s.server.Freed())
	case engine.Ended(ctx):
		return out, fmt.Errorf("call to rank %d: %w", rank, ctx.Err())
	}
	f := s.frames.Get().(*frame[In, Out])
	f.in = in
	if err = s.call(ctx, rank, f); err == nil {
		out = f.out
	}
	s.recycle(f)
	return out, err
}

func (s *Service[In, Out]) recycle(f *frame[In, Out]) {
	*f = frame[In, Out]{sent: keep(f.sent), arrived: keep(f.arrived)}
	s.frames.Put(f)
}

func (s *Service[In, Out]) call(ctx context.Context, rank int, f *frame[In, Out]) (err error) {
	if f.sent, err = value.Append(s.in, f.sent, &f.in); err == nil {
		var st engine.Status
		if err := s.server.Call(ctx, rank, f.sent, f.arrived, &st); err != nil {
			return err
		}
		if f.arrived = st.Data; st.Value != answered {
			return fault.New(cmp.Or(replyErrors[st.Value], fault.ErrRemote), "call to rank %d: %s", rank, st.Data)
		}
		err = value.Decode(s.out, st.Data, &f.out)
	}
	if err != nil {
		return fmt.Errorf("call to rank %d: %w", rank, err)
	}
	return nil
}

func (s *Service[In, Out]) work(w *engine.Worker) {
	f, open := s.frames.Get().(*frame[In, Out]), false
	defer func() {
		if open {
			w.Reply(failed, errorText(aborted(recover())))
			w.Quit()
		}
	}()
	for w.Next() {
		open = true
		outcome, err := s.answer(w, f)
		if err != nil {
			f.sent = errorText(err)
		}
		if open = false; !w.Reply(outcome, f.sent) {
			f.sent = nil
		}
	}
	s.recycle(f)
}

func (s *Service[In, Out]) answer(w *engine.Worker, f *frame[In, Out]) (outcome uint64, err error) {
	if err = value.Decode(s.in, w.Data, &f.in); err != nil {
		return undecodable, err
	}
	if f.out, err = s.serve(w.Context, w.From, f.in); err != nil {
		return failed, err
	}
	if f.sent, err = value.Append(s.out, f.sent[:0], &f.out); err != nil {
		return unencodable, err
	}
	return answered, nil
}
