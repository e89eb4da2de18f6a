package transporttest

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/transport"
)

// attempts is how often something that a link may decline, or fail at, is tried. It must work at least once.
const attempts = 40

// offering connects a pair, and returns their links as an optional interface. It skips the test if they lack it.
func offering[T any](j *job, lane transport.LaneID) (a, b *end, ab, ba T) {
	a, b = j.pair(lane)
	ab, ok := a.link(1).(T)
	if !ok {
		j.Skipf("%s has no %T", j.ranks[0].Name(), &ab)
	}
	return a, b, ab, b.link(0).(T)
}

func immediate(j *job) {
	a, b, _, _ := offering[transport.Immediate](j, 1)
	a.send(1, 8, transport.More, b)
	if a.port.Buffered() || !a.port.Flush() {
		j.Error("a frame was held back")
	}
	j.kill(0)
	j.until("the frame arrives", func() bool { return b.peers[0].received == a.peers[1].sent }, b)
}

// took checks a frame that came through a Peeker as one that was delivered.
func (e *end) took(from int, h transport.Header, payload []byte) {
	e.polling = true
	e.Deliver(from, h, payload)
	e.polling = false
}

func expectFrames(j *job) {
	a, b, _, peeker := offering[transport.Peeker](j, 1)
	r := rand.New(rand.NewPCG(7, 8))
	var taken [2]int
	for range 1000 {
		size, flags, short := r.IntN(1<<r.IntN(11)), r.Uint64()&transport.More, r.IntN(2)
		want := frame{1, 0, 1, a.peers[1].sent}.header(size, 0, flags)
		meta := want.Meta &^ transport.More
		if _, _, ok := peeker.Expect(meta, want.A, want.B, 2, nil); ok {
			j.Fatal("Expect took a frame that was not sent")
		}
		a.send(1, size, flags, a, b)
		for _, other := range [][3]uint64{{meta ^ 1, want.A, want.B}, {meta, want.A ^ 1, want.B}, {meta, want.A, want.B ^ 1}} {
			if _, _, ok := peeker.Expect(other[0], other[1], other[2], 0, nil); ok {
				j.Fatal("Expect took a frame with another header")
			}
		}
		got, payload, ok := want, []byte(nil), false
		if short == 0 {
			got.C, payload, ok = peeker.Expect(meta, want.A, want.B, 2, new(byte))
		} else if got.B, got.C, payload, ok = peeker.ExpectShort(meta, want.A, 2); ok && size > 24 {
			j.Fatalf("ExpectShort took %d bytes", size)
		}
		if ok {
			taken[short]++
			b.took(0, got, payload)
		}
		if j.arrive(a, b); r.IntN(2) == 0 {
			j.pass(b, a, 8)
		}
	}
	if taken[0] == 0 || taken[1] == 0 {
		j.Errorf("Expect took %d frames and ExpectShort %d", taken[0], taken[1])
	}
}

func replyAndClaim(j *job) {
	a, b, ab, ba := offering[transport.Peeker](j, 1)
	replies := uint64(0)
	for i := range attempts {
		j.pass(b, a, 8)
		f, payload := frame{1, 0, 1, a.peers[1].sent}, make([]byte, 1+i%24)
		f.fill(payload)
		shared, claim := ab.Reply(f.header(len(payload), 0, 0), payload)
		if shared == nil {
			continue
		}
		if a.peers[1].sent++; !bytes.Equal(shared, payload) {
			j.Fatal("Reply did not return where its payload lies")
		}
		j.arrive(a, b)
		if atomic.AddUint64(claim, 1); atomic.LoadUint64(ba.Claim()) != replies+1 {
			j.Fatal("the two sides have different claim words, or one that was not zero")
		}
		replies++
	}
	if replies == 0 {
		j.Error("Reply never sent")
	}
}

func loans(j *job) {
	taken := 0
	for lane := range transport.LaneID(8) { // A link may deny every read.
		_, _, lender, reader := offering[transport.CMA](j, lane)
		for i := range attempts {
			data := slices.Clone(noise()[i : i+100000])
			loan, ok := lender.Lend(data)
			if !ok {
				continue
			}
			got := make([]byte, len(data)-i)
			if reader.Read(loan, i, got) && !bytes.Equal(got, data[i:]) {
				j.Fatal("Read gave other bytes than were lent")
			}
			if i%2 == 0 {
				if taken++; !reader.Take(loan) || lender.Reclaim(loan) {
					j.Fatal("a loan was not taken, or reclaimed as well")
				}
			} else if !lender.Reclaim(loan) || reader.Take(loan) {
				j.Fatal("a loan was not reclaimed, or taken as well")
			}
		}
	}
	if taken == 0 {
		j.Error("nothing was lent")
	}
}

// An rdmaPair is an origin, and a target whose memory it may reach.
type rdmaPair struct {
	*job
	origin, target *end
	ours, theirs   transport.RDMA
	memory         []byte
	exposure       transport.Exposure
	key            transport.Key
}

func newRDMAPair(j *job) *rdmaPair {
	p := &rdmaPair{job: j, memory: make([]byte, 300000)}
	p.origin, p.target, p.ours, p.theirs = offering[transport.RDMA](j, 1)
	return p
}

// start begins a transfer, with a new key if need be.
func (p *rdmaPair) start(write bool, local []byte, offset int) transport.Transfer {
	for range attempts {
		if p.exposure == nil || p.exposure.Lapsed() || !p.ours.Honours(p.key) {
			if p.exposure = p.theirs.Expose(p.memory, true); p.exposure == nil {
				continue
			}
			p.key = p.theirs.Share(p.exposure)
			p.pass(p.target, p.origin, 8) // the frame that would carry it
		}
		if t := p.ours.Start(write, local, p.key, uint64(offset)); t != nil {
			return t
		}
	}
	p.Fatal("no transfer would start")
	return nil
}

func (p *rdmaPair) finish(t transport.Transfer) (delivered bool) {
	p.until("the transfer ends", func() bool { return t.Outcome() != transport.Pending }, p.origin, p.target)
	return t.Outcome() == transport.Delivered
}

func transfers(j *job) {
	p := newRDMAPair(j)
	if p.ours.Honours(transport.Key{}) || p.ours.Start(false, make([]byte, 8), transport.Key{}, 0) != nil {
		j.Error("the zero key reaches memory")
	}
	r := rand.New(rand.NewPCG(9, 10))
	var delivered [2]int
	for i := range attempts {
		size := 1 + someSize(r, len(p.memory)/2)
		offset, local := r.IntN(len(p.memory)/2), slices.Clone(noise()[i:i+size])
		if t := p.start(i%2 == 0, local, offset); p.finish(t) {
			if delivered[i%2]++; !bytes.Equal(local, p.memory[offset:offset+size]) {
				j.Fatalf("transfer %d, of %d bytes, left the two sides different", i, size)
			}
			t.Recycle()
		}
	}
	if delivered[0] == 0 || delivered[1] == 0 {
		j.Errorf("%d writes and %d reads were delivered", delivered[0], delivered[1])
	}
}

// untouched checks that nothing changes memory from now on.
func (p *rdmaPair) untouched(memory []byte, what string) {
	clear(memory)
	if p.settle(p.origin, p.target); bytes.Count(memory, []byte{0}) != len(memory) {
		p.Errorf("memory was written after %s", what)
	}
}

func withdrawAndRecall(j *job) {
	p := newRDMAPair(j)
	local := slices.Clone(noise()[:len(p.memory)])
	t := p.start(true, local, 0)
	p.exposure.Withdraw(false)
	p.untouched(p.memory, "Withdraw")
	if p.finish(t); !p.exposure.Lapsed() {
		j.Error("an exposure that was withdrawn has not lapsed")
	}

	copy(p.memory, noise())
	t = p.start(false, local, 0)
	if t.Recall(); t.Outcome() == transport.Pending {
		j.Error("a transfer is pending after Recall")
	}
	p.untouched(local, "Recall")
}

func dropEndsRDMA(j *job) {
	p := newRDMAPair(j)
	local := noise()[:len(p.memory)]
	p.finish(p.start(true, local, 0))
	p.start(true, local, 0)
	p.target.port.Drop(0)
	p.target.peers[0].killed, p.origin.peers[1].killed = true, true
	p.ours.Start(true, local, p.key, 0)
	p.untouched(p.memory, "Drop")
}
