//go:build linux

package main

// #include "armci_shared.h"
import "C"

import (
	"context"
	"unsafe"

	"github.com/yonder-hpc/yonder/internal/armcicore"
	"github.com/yonder-hpc/yonder/internal/engine"
)

//export yonder_armci_send
func yonder_armci_send(tag C.int, buffer unsafe.Pointer, bytes, to C.int) C.int {
	return armciCallTogether(func(ctx context.Context, s *armciState) error {
		data, err := armciArray[byte]("the buffer", buffer, bytes)
		if err != nil {
			return err
		}
		return s.rt.Send(ctx, int(to), uint32(tag), data)
	})
}

// yonder_armci_receive takes the buffer's length in bytes and the sender in from, or -1 for any. It leaves there the
// message's.
//
//export yonder_armci_receive
func yonder_armci_receive(tag C.int, buffer unsafe.Pointer, bytes, from *C.int) C.int {
	return armciCallTogether(func(ctx context.Context, s *armciState) error {
		into, err := armciArray[byte]("the buffer", buffer, *bytes)
		if err != nil {
			return err
		}
		wanted := int(*from)
		if wanted == -1 {
			wanted = engine.AnyRank
		}
		sender, size, err := s.rt.Receive(ctx, wanted, uint32(tag), into)
		*from, *bytes = C.int(sender), C.int(size)
		return err
	})
}

// armciCollective is armciGroupCall, save that a rank which is not among the masters has nothing to do.
func armciCollective(id C.long, scope C.int, f func(ctx context.Context, g *armcicore.Group) error) C.int {
	return armciGroupCall(id, scope, func(ctx context.Context, g *armcicore.Group) error {
		if armcicore.Scope(scope) == armcicore.ScopeMasters && g.Rank() < 0 {
			return nil
		}
		return f(ctx, g)
	})
}

//export yonder_armci_barrier
func yonder_armci_barrier(group C.long) C.int {
	return armciCollective(group, C.int(armcicore.ScopeAll), func(ctx context.Context, g *armcicore.Group) error { return g.Barrier(ctx) })
}

//export yonder_armci_broadcast
func yonder_armci_broadcast(group C.long, scope C.int, buffer unsafe.Pointer, bytes, root C.int) C.int {
	return armciCollective(group, scope, func(ctx context.Context, g *armcicore.Group) error {
		data, err := armciArray[byte]("the buffer", buffer, bytes)
		if err != nil {
			return err
		}
		return g.Broadcast(ctx, data, int(root))
	})
}

// armciNumber holds the collectives of one of message.h's types.
type armciNumber struct {
	reduce func(ctx context.Context, g *armcicore.Group, x unsafe.Pointer, n C.int, op string, root *C.int) error
	choose func(ctx context.Context, g *armcicore.Group, record []byte, op string, contribute bool) (int, error)
}

func armciNumberOf[T armcicore.Real]() armciNumber {
	return armciNumber{
		reduce: func(ctx context.Context, g *armcicore.Group, x unsafe.Pointer, n C.int, op string, root *C.int) error {
			elements, err := armciArray[T]("the array", x, n)
			if err != nil {
				return err
			}
			if root != nil {
				return armcicore.Reduce(ctx, g, elements, op, int(*root))
			}
			return armcicore.Allreduce(ctx, g, elements, op)
		},
		choose: armcicore.Select[T],
	}
}

var armciNumbers = [...]armciNumber{
	armciNumberOf[int32](), armciNumberOf[int64](), armciNumberOf[int64](), armciNumberOf[float32](), armciNumberOf[float64](),
}

// armciOperands checks a type and an operator, which in Fortran has no end mark.
func armciOperands(number C.int, op *C.char) (*armciNumber, string, error) {
	switch {
	case uint(number) >= uint(len(armciNumbers)):
		return nil, "", armcicore.Invalid("type %d is none of ARMCI_INT to ARMCI_DOUBLE", number)
	case op == nil:
		return nil, "", armcicore.Invalid("the operator is NULL")
	}
	name := make([]byte, 0, len("absmax"))
	for p := unsafe.Pointer(op); len(name) < len("absmax") && *(*byte)(p) != 0; p = unsafe.Add(p, 1) {
		name = append(name, *(*byte)(p))
	}
	return &armciNumbers[number], string(name), nil
}

// yonder_armci_reduce gives every member the result if root is NULL.
//
//export yonder_armci_reduce
func yonder_armci_reduce(group C.long, scope C.int, x unsafe.Pointer, n C.int, op *C.char, number C.int, root *C.int) C.int {
	return armciCollective(group, scope, func(ctx context.Context, g *armcicore.Group) error {
		t, name, err := armciOperands(number, op)
		if err != nil {
			return err
		}
		return t.reduce(ctx, g, x, n, name, root)
	})
}

//export yonder_armci_select
func yonder_armci_select(group C.long, scope C.int, buffer unsafe.Pointer, bytes C.int, op *C.char, number C.int, contribute C.bool) C.int {
	return armciCollective(group, scope, func(ctx context.Context, g *armcicore.Group) error {
		t, name, err := armciOperands(number, op)
		if err != nil {
			return err
		}
		record, err := armciArray[byte]("the record", buffer, bytes)
		if err == nil {
			_, err = t.choose(ctx, g, record, name, bool(contribute))
		}
		return err
	})
}
