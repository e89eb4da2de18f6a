package lci

import (
	"fmt"
	"unsafe"

	"github.com/yonder-hpc/yonder/internal/engine"
)

// A Code (errorcode_t) says how a call was answered.
type Code uint8

// The codes. Those with Backlog in their names concern the endpoint's backlog: see Options.NoRetry.
const (
	Done Code = iota
	DoneBacklog
	Posted
	PostedBacklog
	Retry         // there is nothing to report yet
	RetryNoPacket // the packet pool is empty
	RetryNoMem    // the way to the peer, or one of the device's queues, is full
	RetryBacklog
)

// IsDone reports whether the operation has finished.
func (c Code) IsDone() bool { return c < Posted }

// IsPosted reports whether the operation's completion object gets its result.
func (c Code) IsPosted() bool { return c == Posted || c == PostedBacklog }

// IsRetry reports whether the call had no effect, and should be repeated after some progress.
func (c Code) IsRetry() bool { return c >= Retry }

var codeNames = [...]string{"done", "done_backlog", "posted", "posted_backlog", "retry", "retry_nopacket", "retry_nomem", "retry_backlog"}

// String returns LCI's name for the code.
func (c Code) String() string {
	if int(c) < len(codeNames) {
		return codeNames[c]
	}
	return fmt.Sprintf("code %d", uint8(c))
}

// maxInline is the longest active message that lies inside its status.
const maxInline = 23

// A Status (status_t) is the answer to a post, or a completion. Its fields besides Code count only if it is done.
type Status struct {
	Code   Code
	origin origin
	// Rank is the peer. Size counts the bytes of the message or transfer, even of one that was truncated.
	Rank, Size int
	Tag        uint64
	// UserContext is that of the post, and nil in what a peer caused.
	UserContext any
	// Buffers stands in for Data if the operation had a list of them.
	Buffers [][]byte
	// Err says why the operation failed. Calls that return a status return its Err too.
	Err error
	// Device is the one by which a message or a signal came, and nil in any other status.
	Device *Device

	data   []byte
	inline engine.Short
}

// origin says where a status's data lies.
type origin uint8

const (
	fromCaller origin = iota
	fromInline
	fromAllocator
	fromPacket
)

// IsDone is short for s.Code.IsDone().
func (s Status) IsDone() bool { return s.Code.IsDone() }

// IsPosted is short for s.Code.IsPosted().
func (s Status) IsPosted() bool { return s.Code.IsPosted() }

// IsRetry is short for s.Code.IsRetry().
func (s Status) IsRetry() bool { return s.Code.IsRetry() }

// Data returns the operation's buffer, as far as it was used, or an active message's payload, which belongs to the
// caller. Of a payload of up to 23 bytes each call may return a copy, which is allocated only if the caller keeps it.
func (s *Status) Data() []byte {
	if s.origin == fromInline {
		payload := s.inline
		return (*[unsafe.Sizeof(payload)]byte)(unsafe.Pointer(&payload))[:s.Size:s.Size]
	}
	return s.data
}

// InPacket reports whether Data is a packet of the receiving device's pool, which must go back by Device.Release or
// PacketPool.PutUpacket.
func (s Status) InPacket() bool { return s.origin == fromPacket }
