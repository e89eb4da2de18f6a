package transporttest

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/yonder-hpc/yonder/internal/transport"
)

const flagBits = transport.More | transport.Stream

// noise is what payloads are cut from.
var noise = sync.OnceValue(func() []byte {
	b := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // It never fails.
	return b
})

// A frame is known by its route and its number, from which the receiver works out every bit that it must hold.
type frame struct {
	lane     transport.LaneID
	from, to int
	number   int
}

func (f frame) seed() uint64 {
	return (uint64(f.lane)*1009 + uint64(f.from)*101 + uint64(f.to)*11 + uint64(f.number)*100003 + 1) * 0x9e3779b97f4a7c15
}

// header is that of the piece that starts at offset.
func (f frame) header(size, offset int, flags uint64) transport.Header {
	seed := f.seed()
	return transport.Header{Meta: seed&^flagBits | flags, A: ^uint64(f.number), B: uint64(size)<<32 | flags, C: seed>>1 + uint64(offset)}
}

// content returns a non-empty run of the payload from offset on.
func (f frame) content(offset int) []byte {
	return noise()[(int(f.seed()>>40)+offset)%len(noise()):]
}

func (f frame) fill(payload []byte) {
	for done := 0; done < len(payload); {
		done += copy(payload[done:], f.content(done))
	}
}

func (f frame) matches(piece []byte, offset int) bool {
	for len(piece) > 0 {
		want := f.content(offset)
		n := min(len(want), len(piece))
		if !bytes.Equal(want[:n], piece[:n]) {
			return false
		}
		piece, offset = piece[n:], offset+n
	}
	return true
}

// A peer is what one end knows of another rank.
type peer struct {
	link           transport.Link
	sent, received int
	offset         int    // bytes delivered of the frame that is arriving in pieces
	placed         []byte // Place's answer, until it is used or the Poll ends
	memory         []byte // where Place points
	killed, lost   bool
	dropped        bool
}

// An end is a port with a sink that checks everything it is given.
type end struct {
	job     *job
	rank    int
	lane    transport.LaneID
	port    transport.Port
	peers   []peer
	scratch []byte
	wakes   chan struct{}
	polling bool
	events  int // frames, pieces and losses taken

	accept func(peer int) bool   // if set, decides whether Deliver takes a frame that was not placed
	place  func(offset int) bool // if set, decides whether Place answers
}

func newEnd(j *job, rank int, lane transport.LaneID) *end {
	e := &end{job: j, rank: rank, lane: lane, peers: make([]peer, len(j.ranks)), wakes: make(chan struct{}, 1)}
	for i := range e.peers {
		e.peers[i].killed = j.ranks[i] == nil
	}
	return e
}

func (e *end) errorf(format string, args ...any) {
	if !e.job.Failed() {
		e.job.Errorf("rank %d, lane %d: "+format, append([]any{e.rank, e.lane}, args...)...)
	}
}

func (e *end) close() {
	if err := e.port.Close(); err != nil {
		e.errorf("Close: %v", err)
	}
	e.job.ends = slices.DeleteFunc(e.job.ends, func(other *end) bool { return other == e })
}

func (e *end) link(to int) transport.Link {
	if e.peers[to].link == nil {
		e.peers[to].link = e.port.Link(to)
	}
	return e.peers[to].link
}

func (e *end) largest(to int) int { return e.link(to).Limits().Payload }

func (e *end) poll() bool {
	before := e.events
	e.polling = true
	moved := e.port.Poll()
	e.polling = false
	if e.events != before && !moved {
		e.errorf("Poll used the sink, but reported that nothing moved")
	}
	for i := range e.peers {
		e.peers[i].placed = nil
	}
	return moved
}

// try offers the next frame for a peer once.
func (e *end) try(to, size int, flags uint64) bool {
	f := frame{e.lane, e.rank, to, e.peers[to].sent}
	e.scratch = slices.Grow(e.scratch[:0], size+8)
	payload := e.scratch[f.number%8 : f.number%8+size] // The sender's alignment is arbitrary.
	f.fill(payload)
	if !e.link(to).Send(f.header(size, 0, flags), payload) {
		return false
	}
	clear(payload) // A transport that kept a reference delivers zeros.
	e.peers[to].sent++
	return true
}

// send polls the given ends until there is room for the frame.
func (e *end) send(to, size int, flags uint64, polled ...*end) {
	if !e.try(to, size, flags) {
		e.job.until("there is room", func() bool { return e.try(to, size, flags) }, polled...)
	}
}

// flush polls the given ends until closing the port would lose nothing.
func (e *end) flush(polled ...*end) {
	e.job.until("Flush succeeds", e.port.Flush, polled...)
	if e.port.Buffered() {
		e.errorf("Buffered after a Flush that succeeded")
	}
}

// fill sends to a peer that does not poll, until the link stays full.
func (e *end) fill(to, size int) {
	for total, refusals := 0, 0; refusals < 5; {
		if !e.try(to, size, 0) {
			refusals++
			time.Sleep(time.Millisecond)
			e.poll()
			continue
		}
		refusals = 0
		if total += size + 32; total > 256<<20 {
			e.job.Fatalf("the link took %d bytes for a peer that reads none", total)
		}
	}
}

// arm polls until the port is armed, with no earlier Wake left over.
func (e *end) arm() {
	e.job.until("Arm succeeds", func() bool {
		select {
		case <-e.wakes:
		default:
		}
		return e.port.Arm()
	}, e)
}

func (e *end) sleep(what string) {
	select {
	case <-e.wakes:
	case <-time.After(patience):
		e.job.Fatalf("rank %d: no Wake came in %v, waiting until %s", e.rank, patience, what)
	}
}

// await is until for a caller that sleeps whenever Poll finds nothing, so that one lost Wake is a hang.
func (e *end) await(what string, done func() bool) {
	for deadline := time.Now().Add(patience); !done(); {
		if !e.poll() && e.port.Arm() {
			e.sleep(what)
			e.port.Disarm()
		}
		if time.Now().After(deadline) {
			e.job.Fatalf("rank %d: hang: waited %v until %s", e.rank, patience, what)
		}
	}
}

// expect checks the header of the next piece from a peer, and returns its frame and the bytes still to come.
func (e *end) expect(from int, h transport.Header) (f frame, left int) {
	p := &e.peers[from]
	f = frame{e.lane, from, e.rank, p.received}
	size := int(h.B >> 32)
	switch want := f.header(size, p.offset, h.B&flagBits); {
	case !e.polling:
		e.errorf("the sink was called outside Poll")
	case p.lost || p.dropped:
		e.errorf("a frame came from rank %d after its loss or Drop", from)
	case h != want:
		e.errorf("frame %d from rank %d has the header %x, want %x", f.number, from, h, want)
	}
	return f, size - p.offset
}

func (e *end) Deliver(from int, h transport.Header, payload []byte) bool {
	p := &e.peers[from]
	f, left := e.expect(from, h)
	placed := len(payload) > 0 && len(p.placed) >= len(payload) && &payload[0] == &p.placed[0]
	p.placed = nil
	switch {
	case len(payload) > left, len(payload) < left && !placed:
		e.errorf("frame %d from rank %d brought %d bytes, want %d", f.number, from, len(payload), left)
	case !f.matches(payload, p.offset):
		e.errorf("frame %d from rank %d is corrupt", f.number, from)
	case !placed && len(payload) > 0 && reflect.ValueOf(&payload[0]).Pointer()%8 != 0:
		e.errorf("frame %d from rank %d is not aligned", f.number, from)
	}
	if !placed && e.accept != nil {
		if !e.accept(from) {
			return false
		}
		if !f.matches(payload, p.offset) {
			e.errorf("frame %d from rank %d changed during Deliver", f.number, from)
		}
	}
	e.events++
	if p.offset += len(payload); len(payload) >= left {
		p.offset = 0
		p.received++
	}
	return true
}

func (e *end) Place(from int, h transport.Header, n int) []byte {
	p := &e.peers[from]
	if _, left := e.expect(from, h); h.Meta&transport.Stream == 0 || n > left {
		e.errorf("Place asked for %d bytes of %d, with flags %#x", n, left, h.Meta&flagBits)
	}
	p.placed = nil
	if e.place != nil && e.place(p.offset) {
		p.memory = slices.Grow(p.memory[:0], n+3)
		p.placed = p.memory[3 : 3+n : 3+n]
	}
	return p.placed
}

func (e *end) Lost(from int, cause error) {
	p := &e.peers[from]
	switch {
	case !e.polling:
		e.errorf("Lost was called outside Poll")
	case !p.killed:
		e.errorf("rank %d is alive, but was reported lost: %v", from, cause)
	case p.lost:
		e.errorf("rank %d was reported lost twice", from)
	case cause == nil:
		e.errorf("rank %d was reported lost without a cause", from)
	case errors.Is(cause, transport.ErrEnded) != (e.job.ranks[from] == nil):
		e.errorf("rank %d has ended: %v; but it was reported lost because %v", from, e.job.ranks[from] == nil, cause)
	}
	p.lost = true
	e.events++
}

func (e *end) Wake() {
	select {
	case e.wakes <- struct{}{}:
	default:
	}
}
