package tcp

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/yonder-hpc/yonder/internal/transport"
)

// On the wire a frame is five little-endian words (its payload's length, then its header), the payload, and zeros up
// to a multiple of 8 bytes.
const (
	prefixSize = 40
	maxPayload = 1 << 20
	// goodbye, as a length, says that the sender's port has closed. No frame follows it.
	goodbye = 1<<64 - 1
)

const (
	firstReadBuffer = 1 << 10
	// The read buffer grows to busyReadBuffer under a stream of frames, and beyond it only to hold a whole one.
	busyReadBuffer = 64 << 10
	// minPlaced is the least that is worth a read of its own, straight to its destination.
	minPlaced    = 4 << 10
	readsPerPoll = 4
)

var (
	errProtocol     = errors.New("the peer broke the protocol")
	errAfterGoodbye = fmt.Errorf("%w: a frame after its port closed", errProtocol)
)

var zeros [7]byte

func padding(length int) int { return -length & 7 }

func appendPrefix(b []byte, length uint64, h transport.Header) []byte {
	b = append(b, make([]byte, prefixSize)...)
	prefix := (*[prefixSize]byte)(b[len(b)-prefixSize:])
	binary.LittleEndian.PutUint64(prefix[0:], length)
	binary.LittleEndian.PutUint64(prefix[8:], h.Meta)
	binary.LittleEndian.PutUint64(prefix[16:], h.A)
	binary.LittleEndian.PutUint64(prefix[24:], h.B)
	binary.LittleEndian.PutUint64(prefix[32:], h.C)
	return b
}

// A source fills first, then second, with what has arrived, which may be nothing.
type source interface {
	read(first, second []byte) (int, error)
}

// A receiver is the part of a sink that takes frames.
type receiver interface {
	Deliver(peer int, h transport.Header, payload []byte) bool
	Place(peer int, h transport.Header, n int) []byte
}

// A decoder turns one peer's bytes into frames.
type decoder struct {
	peer       int
	buffer     []byte
	start, end int  // what is read but not yet used
	crowded    bool // the last read filled the buffer

	inFrame  bool // a prefix has been parsed, and its payload is not all delivered
	header   transport.Header
	left     int  // payload bytes to deliver
	pad      int  // bytes between the payload and the next prefix
	mayPlace bool // a Stream frame for which Place has not answered nil

	declined bool // the sink refused the frame that is first in line
	departed bool // the goodbye has come
}

// receive delivers a bounded batch of frames. It returns an error only after every whole frame before it.
func (d *decoder) receive(from source, to receiver) (moved bool, err error) {
	if d.declined {
		if moved, err = d.deliver(to); d.declined || err != nil {
			return moved, err
		}
	}
	for range readsPerPoll {
		progress, more, err := d.read(from, to)
		if moved = moved || progress; !progress || err != nil {
			return moved, err
		}
		if _, err := d.deliver(to); err != nil || d.declined || !more {
			return true, err
		}
	}
	return true, nil
}

// deliver hands over the whole frames in the buffer.
func (d *decoder) deliver(to receiver) (moved bool, err error) {
	for {
		if !d.inFrame {
			if d.end-d.start < d.pad+prefixSize {
				return moved, nil
			}
			if err := d.parse(); err != nil {
				return moved, err
			}
			continue
		}
		if d.end-d.start < d.left {
			return moved, nil
		}
		if d.start%8 != 0 { // Only after a frame that was placed in part.
			d.slide(d.buffer)
		}
		next := d.start + d.left
		if d.declined = !to.Deliver(d.peer, d.header, d.buffer[d.start:next:next]); d.declined {
			return moved, nil
		}
		d.start, d.inFrame, moved = next, false, true
	}
}

func (d *decoder) parse() error {
	prefix := (*[prefixSize]byte)(d.buffer[d.start+d.pad:])
	d.start += d.pad + prefixSize
	d.pad = 0
	length := binary.LittleEndian.Uint64(prefix[0:])
	switch {
	case d.departed:
		return errAfterGoodbye
	case length == goodbye:
		d.departed = true
		return nil
	case length > maxPayload:
		return fmt.Errorf("%w: a frame of %d bytes, where %d is the most", errProtocol, length, maxPayload)
	}
	d.header = transport.Header{
		Meta: binary.LittleEndian.Uint64(prefix[8:]),
		A:    binary.LittleEndian.Uint64(prefix[16:]),
		B:    binary.LittleEndian.Uint64(prefix[24:]),
		C:    binary.LittleEndian.Uint64(prefix[32:]),
	}
	d.inFrame, d.left, d.pad = true, int(length), padding(int(length))
	d.mayPlace = d.header.Meta&transport.Stream != 0
	return nil
}

// read reads once. It reports whether it got anywhere, and whether the source may hold more.
func (d *decoder) read(from source, to receiver) (progress, more bool, err error) {
	if d.inFrame && d.mayPlace && d.left >= minPlaced {
		if destination := to.Place(d.peer, d.header, d.left); destination != nil {
			return d.readPlaced(from, to, destination[:d.left])
		}
		d.mayPlace = false
	}
	room := d.makeRoom()
	n, err := from.read(room, nil)
	d.end += n
	d.crowded = n == len(room)
	return n > 0, d.crowded, err
}

// readPlaced reads into the frame's destination. Beyond that it takes only the next prefix, so that the next
// payload can go straight to its place too.
func (d *decoder) readPlaced(from source, to receiver, destination []byte) (progress, more bool, err error) {
	have := copy(destination, d.buffer[d.start:d.end])
	d.start = padding(d.pad)
	next := d.buffer[d.start:][:d.pad+prefixSize]
	n, err := from.read(destination[have:], next)
	piece := min(have+n, d.left)
	d.end, d.crowded = d.start+have+n-piece, false
	if piece == 0 {
		return false, false, err
	}
	to.Deliver(d.peer, d.header, destination[:piece])
	d.header.C += uint64(piece)
	d.left -= piece
	d.inFrame = d.left > 0
	return true, d.end-d.start == len(next), err
}

// makeRoom returns where to read next. There is room for the rest of the frame, and the prefix after it.
func (d *decoder) makeRoom() []byte {
	need := 16 + prefixSize
	if d.inFrame {
		need += d.left
	}
	buffer := d.buffer
	if len(buffer) < need || d.crowded && len(buffer) < busyReadBuffer {
		buffer = make([]byte, max(need, firstReadBuffer, min(2*len(buffer), maxPayload+16+prefixSize)))
	}
	d.slide(buffer)
	return buffer[d.end:min(len(buffer), max(need, busyReadBuffer))]
}

// slide moves the unused bytes to the front of a buffer, so that the next payload is aligned.
func (d *decoder) slide(buffer []byte) {
	front := 0
	if !d.inFrame {
		front = padding(d.pad)
	}
	if d.end > d.start && (front != d.start || len(buffer) != len(d.buffer)) {
		copy(buffer[front:], d.buffer[d.start:d.end])
	}
	d.buffer, d.start, d.end = buffer, front, front+d.end-d.start
}
