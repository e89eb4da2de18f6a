package yonder

import (
	"context"

	"github.com/yonder-hpc/yonder/internal/am"
)

// A Service is a function on every member of a group, which any goroutine of any member can call. In and Out are types that
// SendValue takes.
type Service[In, Out any] struct {
	core am.Service[In, Out]
}

// NewService is collective. serve runs on goroutines of the library's, while its rank computes or waits. It may block, may
// make calls of its own, and may run several times at once, so what it shares needs a lock. Its result is copied only after it returns.
//
// Its context has ctx's values, and ends if the call is cancelled, its caller dies, or the group is shrunk. It must not be
// used after serve has returned. A call may come as soon as NewService has returned on another member: if serve needs the
// *Service, put a Barrier before the first.
func NewService[In, Out any](ctx context.Context, g *Group,
	serve func(ctx context.Context, from int, in In) (Out, error),
) (*Service[In, Out], error) {
	s := new(Service[In, Out])
	if err := s.core.Open(ctx, g.joined.Active(), serve); err != nil {
		return nil, err
	}
	return s, nil
}

// Call runs the function on a rank, which may be this one, and returns its result. Its error or panic comes back as ErrRemote,
// with the rank and the text. A call runs at most once; one that is cancelled may still run. Shrink interrupts calls as it
// does messages.
func (s *Service[In, Out]) Call(ctx context.Context, rank int, in In) (Out, error) {
	return s.core.Call(ctx, rank, in)
}

// Free ends this rank's calls, but for those that a serve function makes with its own context. It never waits: this rank
// serves until every member has freed the service, closed or failed, even during Job.Close. Free on a nil service does nothing.
func (s *Service[In, Out]) Free() {
	if s != nil {
		s.core.Free()
	}
}
