// Package schedule holds the collective algorithms. Each turns a call's description into one member's list of
// steps, which the engine runs and can resume at any point. Nothing here communicates.
package schedule

// Buffers that a Span can name. From Gatherv on, Parts+r is what goes to rank r and Parts+size+r what comes from it.
const (
	Src = iota // never written
	Dst
	Scratch
	Parts
)

// A Span is a range of bytes in one of a call's buffers.
type Span struct {
	Buffer, Offset, Length int
}

// Action is what a Step does.
type Action uint8

// Sends and receives only start; their spans are in use until the next Wait. The messages between two members match
// in order, and their lengths are equal. A send may not finish until its receive has started.
const (
	Send         Action = iota + 1 // Left to Peer
	Receive                        // from Peer into Out
	ReceiveLeft                    // Out = message ⊕ Right, without a copy; Out is Right or disjoint from it
	ReceiveRight                   // Out = Left ⊕ message, likewise
	SendPart                       // all of buffer Left.Buffer to Peer, who may be this member
	ReceivePart                    // from Peer, of any length, as buffer Out.Buffer
	Wait                           // for every send and receive started; the end of a plan implies one
	Copy                           // Out = Left
	Combine                        // Out = Left ⊕ Right; Out is one of them, or disjoint from both
	Share                          // a whole collective of Kind, from Left to Out, on the machine's board; Peer is the root's seat
)

// A Step is one action of one member. Peer is a group rank.
type Step struct {
	Action           Action
	Kind             Kind
	Peer             int
	Out, Left, Right Span
}

// A Plan is one member's part in a collective.
type Plan struct {
	Steps   []Step
	Scratch int // bytes
	Board   BoardUse
	// Length is the call's Count in bytes, and Starts is the spec's.
	Length int
	Starts []int
}

// Kind names a collective.
type Kind uint8

// The collectives. Broadcast works in Dst alone.
const (
	Barrier Kind = iota + 1
	Broadcast
	Reduce
	Allreduce
	ReduceScatter
	Scan
	Gather
	Scatter
	Allgather
	Alltoall
	Exscan // leaves member 0's Dst alone
	Allgatherv
	Gatherv
	Scatterv
	Exchange
)

// Algorithm overrides the choice by length and group size. A kind that lacks the one named chooses as usual.
type Algorithm uint8

// The families of algorithms.
const (
	Auto   Algorithm = iota
	Direct           // every message goes straight to where it is needed
	Tree             // fewest rounds: for short data
	Ring             // fewest bytes: for long data
)

// A Spec describes a call. Plans for equal specs without Starts are equal, so they can be kept.
type Spec struct {
	Kind      Kind
	Algorithm Algorithm
	// InPlace says that Src and Dst are the same memory, in a reduction but ReduceScatter. It may differ among members.
	InPlace bool
	// Fold allows ReceiveLeft and ReceiveRight, which a user's operator cannot serve.
	Fold bool
	// Board says that the members on this machine have a board.
	Board bool
	// Count is in elements of Elem bytes, which no step splits. Where a buffer has a block for each member, it is
	// the length of one block.
	Count, Elem int
	Root        int
	// Starts is for Allgatherv: the element of Dst at which each member's block begins, and the last ends.
	Starts *[]int
}
