package gaspi

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
)

// Number is the types that Allreduce works on.
type Number interface {
	~int | ~uint | ~int32 | ~uint32 | ~int64 | ~uint64 | ~float32 | ~float64
}

// Op is the operator of a reduction.
type Op int

// The operators.
const (
	OpMin Op = iota
	OpMax
	OpSum
)

var kernelOps = [...]kernel.Op{OpMin: kernel.Min, OpMax: kernel.Max, OpSum: kernel.Sum}

// Barrier (gaspi_barrier) returns once every member has called it. Each then sees the writes that any had waited for.
func (p *Proc) Barrier(group GroupID, timeout time.Duration) error {
	const operation = "barrier"
	s := p.live.Load()
	g, err := s.enter(group, inBarrier)
	if err != nil {
		return in(operation, err)
	}
	t, began := &g.tracks[inBarrier], p.stopwatch()
	if timeout != Block || t.timedOut {
		err = s.resumableBarrier(t, &deadline{timeout: timeout})
	} else if err = t.team.Barrier(s.ctx); err != nil {
		err = s.outcome(true, err)
	}
	t.leave()
	s.timed(CounterBarrierTime, began)
	return in(operation, s.counted(CounterBarrier, err))
}

func barrierArgs() *collective.Args {
	return &collective.Args{Signature: engine.Signature{Kind: schedule.Barrier}}
}

func (s *session) resumableBarrier(t *track, limit *deadline) error {
	if !t.timedOut {
		if err := t.team.Start(&t.job, barrierArgs()); err != nil {
			return err
		}
	}
	return s.await(t, pending{}, limit)
}

// await waits for a track's job, and leaves call pending if that times out.
func (s *session) await(t *track, call pending, limit *deadline) error {
	ended, err := t.job.Await(s.ctx, limit.left())
	t.timedOut, t.pending = !ended, call
	return s.outcome(ended, err)
}

// A reduction has buffers of its own, since it goes on between the calls that time out.
type reduction struct {
	src, dst, result []byte
	user             func(result, left, right []byte) error
	reduce           kernel.Reducer
}

// resize returns n aligned bytes, in b if they fit.
func resize(b []byte, n int) []byte {
	if n > cap(b) {
		b = kernel.Bytes(make([]uint64, n/8+1))
	}
	return b[:n]
}

func (s *session) reduce(g *group, args *collective.Args, timeout time.Duration) error {
	call, t, r, dst := pending{signature: args.Signature, size: len(args.Src)}, &g.tracks[reducing], &g.reduction, args.Dst
	resumed, err := g.resumes(reducing, call)
	if err == nil && !resumed {
		r.src, r.dst = resize(r.src, len(dst)), resize(r.dst, len(dst))
		copy(r.src, args.Src)
		args.Src, args.Dst = r.src, r.dst
		err = t.team.Start(&t.job, args)
	}
	if err != nil {
		return err
	}
	if err = s.await(t, call, &deadline{timeout: timeout}); err == nil {
		copy(dst, r.dst)
	}
	return err
}

// enterReduction is enter, with the checks of a reduction's lengths in elements.
func (p *Proc) enterReduction(id GroupID, dst, src int) (*session, *group, error) {
	s := p.live.Load()
	g, err := s.enter(id, reducing)
	switch {
	case err != nil:
		return nil, nil, err
	case src > s.config.AllreduceElemMax:
		err = ErrCount.errorf("%d elements are more than AllreduceElemMax, %d", src, s.config.AllreduceElemMax)
	case dst != src:
		err = ErrCount.errorf("the destination has %d elements and the source %d", dst, src)
	}
	if err != nil {
		g.tracks[reducing].leave()
	}
	return s, g, err
}

// Allreduce (gaspi_allreduce) combines the members' src, element by element, into every member's dst, which may be its src.
// src is read by the first call, and dst is written by the one that succeeds.
func Allreduce[T Number](p *Proc, dst, src []T, op Op, group GroupID, timeout time.Duration) error {
	const operation = "allreduce"
	s, g, err := p.enterReduction(group, len(dst), len(src))
	if err != nil {
		return in(operation, err)
	}
	if uint(op) >= uint(len(kernelOps)) {
		g.tracks[reducing].leave()
		return in(operation, ErrFailed.errorf("there is no operator %d", op))
	}
	element, _ := dtype.ElementOf[T]("") // every Number passes
	args := collective.Args{
		Signature: engine.Signature{Kind: schedule.Allreduce, Op: kernelOps[op], Element: element},
		Elem:      dtype.SizeOf[T](), Dst: kernel.Bytes(dst), Src: kernel.Bytes(src),
	}
	if t := &g.tracks[reducing]; timeout != Block || t.timedOut {
		err = s.reduce(g, &args, timeout)
	} else if err = t.team.Run(s.ctx, &args); err != nil {
		err = s.outcome(true, err)
	}
	g.tracks[reducing].leave()
	return in(operation, err)
}

// AllreduceUser (gaspi_allreduce_user) is Allreduce with the caller's operator, which must be associative. T must have no
// pointers.
//
// op is called on the caller's goroutine with whole vectors, which it must not keep; result overlaps neither operand.
// If it fails, so does the call on every member that needs its result, and the group takes no more reductions.
func AllreduceUser[T any](p *Proc, dst, src []T, op func(result, left, right []T) error, group GroupID,
	timeout time.Duration,
) error {
	if _, err := dtype.ElementOf[T]("allreduce"); err != nil {
		return ErrFailed.wrap(err)
	}
	var onBytes func(result, left, right []byte) error
	if op != nil {
		onBytes = func(result, left, right []byte) error {
			return op(kernel.Slice[T](result), kernel.Slice[T](left), kernel.Slice[T](right))
		}
	}
	return p.AllreduceBytes(kernel.Bytes(dst), kernel.Bytes(src), int(reflect.TypeFor[T]().Size()), onBytes, group, timeout)
}

// AllreduceBytes (gaspi_allreduce_user) is AllreduceUser for elements whose size is known only at run time.
func (p *Proc) AllreduceBytes(dst, src []byte, elementSize int, op func(result, left, right []byte) error,
	group GroupID, timeout time.Duration,
) error {
	const operation = "allreduce"
	s, g, err := p.enterReduction(group, len(dst)/max(elementSize, 1), len(src)/max(elementSize, 1))
	if err != nil {
		return in(operation, err)
	}
	defer g.tracks[reducing].leave()
	switch {
	case op == nil:
		return in(operation, ErrNullPointer.errorf("the operator is nil"))
	case elementSize <= 0 || len(src)%elementSize != 0 || len(dst) != len(src):
		return in(operation, ErrSize.errorf("%d and %d bytes are not whole elements of %d", len(dst), len(src), elementSize))
	case len(src) > s.config.AllreduceBufSize():
		return in(operation, ErrSize.errorf("%d bytes are more than AllreduceBufSize, %d", len(src), s.config.AllreduceBufSize()))
	}
	r := &g.reduction
	if r.user = op; r.reduce == nil {
		r.reduce = g.applyUser
	}
	// The vector counts as one element, so that no algorithm cuts it up.
	return in(operation, s.reduce(g, &collective.Args{
		Signature: engine.Signature{Kind: schedule.Allreduce, Op: engine.UserOp, Element: dtype.Opaque(len(src))},
		Elem:      max(len(src), 1), Dst: dst, Src: src, User: r.reduce,
	}, timeout))
}

func (g *group) applyUser(out, left, right []byte) {
	r := &g.reduction
	r.result = resize(r.result, len(out))
	if err := r.user(r.result, left, right); err != nil {
		if CodeOf(err) == ErrTimeout {
			err = errors.New(err.Error()) // or the caller would take it for the call's own, and repeat that
		}
		_ = g.tracks[reducing].job.Cancel(ErrFailed.wrap(fmt.Errorf("the operator failed: %w", err)))
		return
	}
	copy(out, r.result)
}
