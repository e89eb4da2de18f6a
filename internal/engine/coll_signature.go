package engine

import (
	"fmt"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
)

// A Signature is what the members of a collective must agree on. Every message of the call carries it.
type Signature struct {
	Kind      schedule.Kind
	Algorithm schedule.Algorithm
	Purpose   Purpose
	Op        kernel.Op // zero for none, or UserOp
	Element   dtype.Element
	Count     int
	Root      int
}

// UserOp stands for an operator that the user supplies.
const UserOp kernel.Op = 0xff

// A Purpose tells apart the library's own uses of a collective.
type Purpose uint8

// The purposes besides a user's call, which is zero.
const (
	ForSplit Purpose = iota + 1
	ForAlloc
	ForSync
	ForLengths // the first half of an allgatherv

	ForValues  Purpose = 8
	ForMailbox Purpose = 9
	ForService Purpose = 10
	ForDrain   Purpose = 11

	ForSelectMin Purpose = 12
	ForSelectMax Purpose = 13

	// These mark a reduction whose caller transforms the data, so that it does not pass for a plain one.
	ForMagnitudes Purpose = 14
	ForDifference Purpose = 15
)

// label packs a signature. Counts and roots too large for their bits are compared by what is left of them.
func (s *Signature) label() label {
	return label{
		word:  uint64(s.Count)<<24 | uint64(s.Purpose)<<20 | uint64(s.Kind)<<14 | uint64(s.Algorithm)<<8 | uint64(s.Op),
		extra: uint64(s.Root)%(1<<20)<<dtype.Bits | uint64(s.Element),
	}
}

func (lb label) signature() Signature {
	return Signature{
		Count: int(lb.word >> 24), Purpose: Purpose(lb.word >> 20 & 15), Kind: schedule.Kind(lb.word >> 14 & 63),
		Algorithm: schedule.Algorithm(lb.word >> 8 & 63), Op: kernel.Op(lb.word),
		Root: int(lb.extra >> dtype.Bits), Element: dtype.Element(lb.extra % (1 << dtype.Bits)),
	}
}

// String spells out a signature.
func (lb label) String() string {
	s := lb.signature()
	kind, op, element := s.Kind, s.Op, s.Element
	switch s.Purpose {
	case ForSplit:
		return "split"
	case ForAlloc:
		return fmt.Sprintf("alloc of %v", element)
	case ForLengths:
		kind = schedule.Allgatherv
	case ForValues:
		return "a collective of values"
	case ForMailbox:
		return "new mailbox"
	case ForService:
		return "new service"
	case ForDrain:
		return "push or drain"
	case ForSync:
		return "sync"
	case ForSelectMin:
		return fmt.Sprintf("select by %v, min", element)
	case ForSelectMax:
		return fmt.Sprintf("select by %v, max", element)
	}
	switch kind {
	case 0:
		return "another collective"
	case schedule.Barrier:
		return kind.String()
	case schedule.Exchange, schedule.Allgatherv:
		return fmt.Sprintf("%v of %v", kind, element)
	case schedule.Gatherv, schedule.Scatterv:
		return fmt.Sprintf("%v of %v, root %d", kind, element, s.Root)
	}
	text := fmt.Sprintf("%v of %d %v", kind, s.Count, element)
	if op == UserOp {
		text += ", user operator"
	} else if op != 0 {
		text += fmt.Sprintf(", %v", op)
	}
	switch s.Purpose {
	case ForMagnitudes:
		text += ", of magnitudes"
	case ForDifference:
		text += ", negated"
	}
	if kind == schedule.Broadcast || kind == schedule.Reduce || kind == schedule.Gather || kind == schedule.Scatter {
		text += fmt.Sprintf(", root %d", s.Root)
	}
	if s.Algorithm != 0 {
		text += fmt.Sprintf(", algorithm %d", s.Algorithm)
	}
	return text
}
