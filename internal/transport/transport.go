// Package transport is the boundary between the engine and the wire. A transport carries frames between ranks,
// reliably and in order, and may answer "no room now". What frames mean is the engine's business.
package transport

import "errors"

// ErrEnded is wrapped by the cause of a loss if the peer's process was seen to end, or closed its transport. Such a rank
// has no vote in a Shrink, so a peer that may only have dropped this rank, or given up on it, must not pass for one.
var ErrEnded = errors.New("its process has ended")

// Header is the fixed part of a frame. It is four words so that it travels in registers. The transport delivers
// all of it unchanged, and reads only the flags below.
type Header struct {
	Meta, A, B, C uint64
}

// Flags in Header.Meta.
const (
	// Quiet marks a frame that needs no answer, and so need not wake a port that dozes.
	Quiet uint64 = 1 << 7
	// More says that another frame or a Flush follows soon, so this one need not leave alone.
	More uint64 = 1 << 8
	// Stream marks plain bytes for offset C of some destination. If Sink.Place names that destination, the
	// transport may deliver the frame in several pieces, adding to C the bytes that went before each.
	Stream uint64 = 1 << 9
	// PastCache asks that a Stream frame be written to memory, not to the sender's cache, where that makes a difference.
	PastCache uint64 = 1 << 63
)

// LaneID pairs ports: a frame sent from a port arrives at the peer's port of the same id. An id is used once.
type LaneID uint64

// A Transport is one rank's attachment to a wire. Its methods may be called from any goroutine.
type Transport interface {
	// Name is the transport's name in YONDER_TRANSPORT.
	Name() string
	// Open makes this rank's end of a lane. Frames that peers sent before it opened are kept for it.
	Open(id LaneID, sink Sink) (Port, error)
	// Close releases everything, at once and as a crash would: peers see this rank as lost. Ports are closed first.
	Close() error
}

// A Port is one rank's end of a lane. Ports are independent of each other. The caller serialises all calls on a
// port and its links, and none of them waits for a peer.
type Port interface {
	// Link returns the way to a peer other than this rank. It starts to connect, so that the peer's death is noticed
	// even if nothing is ever sent; a peer that cannot be reached is reported as lost. Calls may repeat.
	Link(peer int) Link
	// Poll sends what is buffered, hands a bounded batch of arrived frames to the sink, then sends what the sink
	// buffered meanwhile. It reports whether anything moved. Its cost grows with the active peers only.
	Poll() bool
	// Flush sends what is buffered, and reports whether nothing is left that closing the port would lose.
	Flush() bool
	// Buffered reports whether accepted frames are being held back for a Poll or a Flush.
	Buffered() bool
	// Arm asks for one Sink.Wake as soon as Poll has work: a frame or a loss, room on a link that refused a frame,
	// or room for what is buffered. It returns false if there may be work already. Polls and sends may go on while
	// the port is armed, but a refusal or buffering after Arm is covered only by the next Arm.
	Arm() bool
	// Disarm withdraws Arm, to spare peers and this process the cost of waking.
	Disarm()
	// Drop cuts a peer off for good: nothing more is delivered from it, and frames to it are discarded.
	// It is not called from within the sink.
	Drop(peer int)
	// Close releases the port. Peers do not take that for a loss, and what they send to it is discarded.
	Close() error
}

// A Link carries frames to one peer.
type Link interface {
	// Send takes the whole frame, or nothing if there is no room now. It keeps no reference to payload. Frames to a
	// lost peer are accepted and discarded. The sink may call it from Deliver. In steady state it allocates nothing.
	Send(h Header, payload []byte) bool
	// Limits is constant for the link.
	Limits() Limits
}

// Limits are a link's sizes in bytes. Both are multiples of 64, and at least MinPayload.
type Limits struct {
	// Payload is the most that one frame holds.
	Payload int
	// Chunk is the piece, at most Payload, in which long data flows fastest.
	Chunk int
}

// MinPayload is the payload that every link can carry.
const MinPayload = 2048

// A LockSharer is a Sink that may refuse a frame while a peer holds a lock in shared memory. Lost comes after that
// peer's last frame, which may be the one refused, so Ended tells it sooner. It must not call the port.
type LockSharer interface {
	Ended(peer int)
}

// A Sink receives what arrives at a port. All but Wake are called only from within Poll.
type Sink interface {
	// Deliver hands over a frame. The payload is valid during the call, and unless it was placed it is aligned to
	// 8 bytes. If Deliver returns false the frame stays first in line from that peer, to be offered at every Poll.
	// It never returns false for a placed piece.
	Deliver(peer int, h Header, payload []byte) bool
	// Place asks where the next n bytes of a Stream frame belong, so that the transport can read them straight
	// there and Deliver a prefix of that same slice, within this Poll. The answer is n bytes long, or nil, in which
	// case those n bytes are delivered in one piece. Asking is optional.
	Place(peer int, h Header, n int) []byte
	// Lost says, once and after its last frame, that a peer with which this port had a connection is gone,
	// unreachable or broke the protocol. See ErrEnded.
	Lost(peer int, cause error)
	// Wake answers Arm. It never blocks, may be called from any goroutine, and may be spurious.
	Wake()
}
