//go:build linux

package main

// #include "armci_shared.h"
import "C"

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"unsafe"

	"github.com/yonder-hpc/yonder/internal/armcicore"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
)

// By their values in armci.h.
var (
	armciElements = [...]kernel.Type{kernel.Int32, kernel.Int64, kernel.Float32, kernel.Float64, kernel.Complex64, kernel.Complex128}
	armciAtomics  = [...]engine.AtomicOp{engine.Add32, engine.Add64, engine.Swap32, engine.Swap64}
)

func armciAction(call *C.struct_yonder_armci_call) (armcicore.Action, error) {
	action := armcicore.Action{Kind: armcicore.Kind(call.kind)}
	if action.Kind != armcicore.Accumulate {
		return action, nil
	}
	if uint(call._type) >= uint(len(armciElements)) {
		return action, armcicore.Invalid("type %d is none of the ARMCI_ACC constants", call._type)
	}
	action.Element = armciElements[call._type]
	scale, err := armciArray[byte]("the scale", call.scale, action.Element.Size())
	copy(action.Scale.Bytes(), scale)
	return action, err
}

type armciDims = [armcicore.MaxStrideLevels]kernel.Dim

// armciShape returns a transfer's shape, and as much of its local side as that reaches, which is nil if it is empty.
// C has checked the levels and the arrays.
func armciShape(t *C.struct_yonder_armci_strided, localIsDst bool, storage *armciDims) (shape kernel.Shape, local []byte, err error) {
	count := unsafe.Slice((*int32)(t.count), t.levels+1)
	dst, src := unsafe.Slice((*int32)(t.dst_stride), t.levels), unsafe.Slice((*int32)(t.src_stride), t.levels)
	if shape, err = armcicore.ShapeOf(storage, 1, count, dst, src); err != nil {
		return shape, nil, err
	}
	_, dstSpan, span, ok := shape.Measure()
	if !ok {
		return shape, nil, armcicore.Invalid("the counts and strides overflow")
	}
	if localIsDst {
		span = dstSpan
	}
	local, err = armciArray[byte]("the local buffer", t.local, span)
	return shape, local, err
}

//export yonder_armci_transfer
func yonder_armci_transfer(call *C.struct_yonder_armci_call, t *C.struct_yonder_armci_strided) C.int {
	return armciCall(func(ctx context.Context, s *armciState) error {
		action, err := armciAction(call)
		if err != nil {
			return err
		}
		var storage armciDims
		shape, local, err := armciShape(t, action.Kind == armcicore.Get, &storage)
		if local == nil {
			return err
		}
		p, offset, err := s.rt.Find(int(call.proc), uint64(t.remote))
		if err != nil {
			return err
		}
		if !call.nonblocking {
			return p.Start(&action, offset, local, shape, 0).Finish(ctx)
		}
		return s.handles.start(call, func(h *armcicore.Handle) error {
			if !call.by_value {
				return h.Start(p, &action, offset, local, shape)
			}
			var value kernel.Scalar
			n := copy(value.Bytes(), local)
			return h.StartPutValue(p, offset, value, n)
		})
	})
}

//export yonder_armci_put_flag
func yonder_armci_put_flag(t *C.struct_yonder_armci_strided, flag C.uintptr_t, value, proc C.int) C.int {
	return armciCall(func(ctx context.Context, s *armciState) error {
		flagPart, flagOffset, err := s.rt.Find(int(proc), uint64(flag))
		if err != nil {
			return fmt.Errorf("flag: %w", err)
		}
		var storage armciDims
		shape, local, err := armciShape(t, false, &storage)
		p, offset := flagPart, 0 // where nothing is to be put, any place will do
		if local != nil {
			p, offset, err = s.rt.Find(int(proc), uint64(t.remote))
		}
		if err != nil {
			return err
		}
		return p.PutFlag(ctx, offset, local, shape, armcicore.Segment{Part: flagPart, Offset: flagOffset}, int32(value))
	})
}

//export yonder_armci_vectors
func yonder_armci_vectors(call *C.struct_yonder_armci_call, first unsafe.Pointer, n C.int) C.int {
	return armciCall(func(ctx context.Context, s *armciState) error {
		action, actionErr := armciAction(call)
		vectors, err := armciArray[C.struct_yonder_armci_vector]("the array of descriptors", first, n)
		if err = cmp.Or(actionErr, err); err != nil {
			return err
		}
		var segments []armcicore.Segment
		for i := range vectors {
			if segments, err = s.appendSegments(segments, &vectors[i], action.Kind, int(call.proc)); err != nil {
				return fmt.Errorf("descriptor %d: %w", i, err)
			}
		}
		segment := func(i int) armcicore.Segment { return segments[i] }
		if !call.nonblocking {
			return armcicore.Vector(ctx, &action, len(segments), segment)
		}
		return s.handles.start(call, func(h *armcicore.Handle) error {
			return armcicore.StartVector(&action, len(segments), segment, h)
		})
	})
}

func (s *armciState) appendSegments(segments []armcicore.Segment, v *C.struct_yonder_armci_vector, kind armcicore.Kind, rank int) ([]armcicore.Segment, error) {
	if v.bytes == 0 {
		return segments, nil
	}
	localSide, remoteSide := v.src, v.dst
	if kind == armcicore.Get {
		localSide, remoteSide = remoteSide, localSide
	}
	locals, localErr := armciArray[unsafe.Pointer]("the array of local addresses", localSide, v.count)
	remotes, err := armciArray[uint64]("the array of remote addresses", remoteSide, v.count)
	if err = cmp.Or(localErr, err); err != nil {
		return nil, err
	}
	segments = slices.Grow(segments, len(remotes))
	var p *armcicore.Part // most segments lie in the same part as the one before
	for i, address := range remotes {
		local, err := armciArray[byte]("the local buffer", locals[i], v.bytes)
		if err == nil && (p == nil || address-p.Address >= uint64(p.Remote.Size())) {
			p, _, err = s.rt.Find(rank, address)
		}
		if err != nil {
			return nil, fmt.Errorf("segment %d: %w", i, err)
		}
		segments = append(segments, armcicore.Segment{Part: p, Offset: int(address - p.Address), Local: local})
	}
	return segments, nil
}

// yonder_armci_rmw takes the operand in word, and leaves the old value there. The caller has checked op.
//
//export yonder_armci_rmw
func yonder_armci_rmw(op C.int, word *C.uint64_t, remote C.uintptr_t, proc C.int) C.int {
	return armciCall(func(ctx context.Context, s *armciState) error {
		p, offset, err := s.rt.Find(int(proc), uint64(remote))
		if err != nil {
			return err
		}
		old, err := p.Rmw(ctx, armciAtomics[op], offset, uint64(*word))
		*word = C.uint64_t(old)
		return err
	})
}
