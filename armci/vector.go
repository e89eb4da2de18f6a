package armci

import (
	"context"

	"github.com/yonder-hpc/yonder/internal/armcicore"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
)

// A Segment (armci_giov_t) is one contiguous piece of a vector transfer, of len(Local) elements. The segments of a
// transfer may differ in length, allocation and rank. They are all checked before any moves, and those with one rank take
// effect in order: where destinations repeat, every accumulate counts and the last put wins.
type Segment[T any] struct {
	Local  []T
	Remote Ptr[T]
}

func (s *Segment[T]) core() armcicore.Segment {
	return armcicore.Segment{Part: s.Remote.part, Offset: s.Remote.offset, Local: kernel.Bytes(s.Local)}
}

func blockingVector[T any](ctx context.Context, action armcicore.Action, segments []Segment[T]) error {
	return armcicore.Vector(ctx, &action, len(segments), func(i int) armcicore.Segment { return segments[i].core() })
}

func nonblockingVector[T any](action armcicore.Action, segments []Segment[T], handle *Handle) error {
	return armcicore.StartVector(&action, len(segments), func(i int) armcicore.Segment { return segments[i].core() }, handle.core())
}

// PutV (ARMCI_PutV) is Put for each segment.
func PutV[T any](ctx context.Context, segments []Segment[T]) error {
	return blockingVector(ctx, putting(), segments)
}

// GetV (ARMCI_GetV) is Get for each segment.
func GetV[T any](ctx context.Context, segments []Segment[T]) error {
	return blockingVector(ctx, getting(), segments)
}

// AccV (ARMCI_AccV) is Acc for each segment.
func AccV[T Addend](ctx context.Context, scale T, segments []Segment[T]) error {
	return blockingVector(ctx, adding(scale), segments)
}

// NbPutV (ARMCI_NbPutV) starts a PutV.
func NbPutV[T any](segments []Segment[T], handle *Handle) error {
	return nonblockingVector(putting(), segments, handle)
}

// NbGetV (ARMCI_NbGetV) starts a GetV.
func NbGetV[T any](segments []Segment[T], handle *Handle) error {
	return nonblockingVector(getting(), segments, handle)
}

// NbAccV (ARMCI_NbAccV) starts an AccV.
func NbAccV[T Addend](scale T, segments []Segment[T], handle *Handle) error {
	return nonblockingVector(adding(scale), segments, handle)
}
