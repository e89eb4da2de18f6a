// Package wire defines the frames that engines exchange. Changing any of it changes layout.Version.
//
// A frame's kind is the low byte of its header's Meta, the next byte holds flags, and the bits from ExtraShift up are
// called extra. A, B and C are the header's other words.
package wire

import "encoding/binary"

// The frames of messages that need no answer are transport.Quiet. In the first two, A is the space and B the tag; extra
// and C are the label.
const (
	Eager  = iota + 0x80 // the whole payload
	Begin                // payload: id, size; Data follows unasked
	Data                 // A: id; C: offset
	Credit               // A: pool; B: bytes
	Advice               // B: 1 to have streams written past the cache
)

// The other frames of messages. Up to Withdraw, their words are as in Eager.
const (
	RTS      = iota + 1 // ready to send. Payload: id, size, and perhaps how to read it; Data follows a CTS
	Probe               // a stalled collective's signature. Payload: the digest of the group's calls up to it
	Passed              // answers a probe: that collective ended here long ago
	Withdraw            // C: the id of a rendezvous whose send was cancelled

	CTS    // clear to send. A: id; B: bytes wanted; C: 1 to write them past the cache
	FIN    // A: id; the receiver has read the data itself
	Refuse // A: id; B: 1 if the receiver is leaving, 0 if it freed the group

	Envelopes // B: how many more RTS frames may be left unmatched
	Backlog   // A: space; B: 1 if sends are withheld from now on, 0 if no longer
	Want      // A: space; B: the tag of a receive; C: 1 for every send
	Offered   // A and B as wanted; follows the message
)

// One-sided access. A is the region and C the offset.
const (
	Put    = iota + 0x20 // B: the offset after the last byte, if WantsAck
	Packed               // B: position in the packed stream; extra: type; payload: shape if Shaped, then data
	Get                  // B: size; payload: shape if Shaped
	Atomic               // B: operand; extra: operation and width; payload: the value to compare with
	Notify               // B: id; payload: nothing, or an inline put
	Signal               // B: a value above the index of its cell; payload: an inline put
	Flush
	Wake    // only makes the peer poll
	Scatter // B: how many indexes; extra: size, operator and type; payload: indexes, then data. With no indexes, C counts
	Gather  // B: an element's size; C: the indexes sent before; payload: indexes, of which more follow if NoReply
)

// Answers to one-sided access come in the order of the requests, so they name none.
const (
	Reply  = iota + 0x38 // C: position in the data got
	Ack                  // A: an atomic's old value; B: a rejection
	Reject               // B: why a write, which expects no answer, was not done
)

// Frames that steer RDMA. They overtake the queue of operations, in which each side may be waiting for the other.
const (
	AskKey    = iota + 0x40 // A: region; B: the writes sent before this
	Key                     // A and B as asked; payload: the key, if there is one
	ForgetKey               // A: a region that is freed
	Claim                   // A: the id of a message that is being read
	Commit                  // A: id; it can no longer be withdrawn
)

// Board sets up a group's shared memory. A: its space of collectives; B: how far that has got; payload: where it lies.
const Board = 0x1f

// Failures and endings.
const (
	Events  = iota + 0x50 // payload: events, or a ballot
	Arrive                // A: barrier; B: 1 if sent to every member; C: a tally of collectives
	Release               // A: barrier; C: the whole tally
)

// The parts of Meta. Bits 8 and 9 are the transport's.
const (
	KindMask   = 0xff
	Shaped     = 1 << 10
	NoReply    = 1 << 11
	WantsAck   = 1 << 12 // on a write: answer it, once whole, as a flush
	Counted    = 1 << 13 // on an RTS: it uses up an envelope
	PastCache  = 1 << 13 // on a Begin: its data is written so
	ExtraShift = 16
)

// WordSize is the length of the numbers in payloads.
const WordSize = 8

// Word returns the i-th number of a payload.
func Word(payload []byte, i int) uint64 { return binary.LittleEndian.Uint64(payload[i*WordSize:]) }

// AppendWords adds numbers to a payload.
func AppendWords(b []byte, words ...uint64) []byte {
	for _, w := range words {
		b = binary.LittleEndian.AppendUint64(b, w)
	}
	return b
}
