//go:build cgo && linux

package ofi_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/memory"
	"github.com/yonder-hpc/yonder/internal/transport"
	"github.com/yonder-hpc/yonder/internal/transport/ofi"
	"github.com/yonder-hpc/yonder/internal/transport/ofi/ofitest"
)

const (
	// long is more than sockets buffer, so that a transfer can be caught half done.
	long = 16 << 20
	// early is among the first bytes to land.
	early = 4096
)

// A rank is an engine that moves only when the test polls it. It counts the bytes that reach it in frames.
type rank struct {
	transport.Transport
	transport.Sink
	engine   *engine.Engine
	lane     *engine.Lane
	messages *engine.Space
	framed   int
}

func (r *rank) Open(id transport.LaneID, sink transport.Sink) (transport.Port, error) {
	r.Sink = sink
	return r.Transport.Open(id, r)
}

func (r *rank) Deliver(peer int, h transport.Header, payload []byte) bool {
	r.framed += len(payload)
	return r.Sink.Deliver(peer, h, payload)
}

// A pair is rank a with a remote for a region of rank b's, which is ready for RDMA.
type pair struct {
	*testing.T
	a, b   *rank
	region *engine.Region
	remote engine.Remote
}

func newPair(t *testing.T, size int) *pair {
	var ranks []*rank
	for i, tr := range ofitest.Start(t, 2, 0) {
		r := &rank{Transport: tr}
		e, err := engine.New(engine.Config{
			Rank: i, Nodes: []int{0, 1}, Transports: []transport.Transport{r}, Route: func(int) int { return 0 },
			Memory: memory.NewArena(nil, 0, nil), Clock: cpu.Now,
		})
		must(t, err)
		t.Cleanup(func() { e.Abort(errors.New("the test is over")) })
		r.engine, r.lane, r.messages = e, e.World().Lane(), e.World().Messages()
		ranks = append(ranks, r)
	}
	p := &pair{T: t, a: ranks[0], b: ranks[1]}
	var err error
	p.region, err = p.b.lane.Adopt(make([]byte, size))
	must(t, err)
	p.remote = p.a.lane.Refer(1, p.region.Handle())
	for range 3 {
		p.finish(p.remote.Put(0, make([]byte, 1<<16), 0), p.remote.Flush())
	}
	p.a.framed, p.b.framed = 0, 0
	return p
}

func (p *pair) until(done func() bool) {
	p.Helper()
	for deadline := time.Now().Add(patience); !done(); cpu.Yield() {
		p.a.lane.Progress()
		p.b.lane.Progress()
		if time.Now().After(deadline) {
			p.Fatal("hang")
		}
	}
}

func (p *pair) outcome(r engine.Request) error {
	p.Helper()
	p.until(r.Ready)
	return r.Finish(context.Background())
}

func (p *pair) finish(requests ...engine.Request) {
	p.Helper()
	for _, r := range requests {
		must(p.T, p.outcome(r))
	}
}

func (p *pair) expect(what string, got []byte, value byte) {
	p.Helper()
	if n := bytes.Count(got, []byte{value}); n != len(got) {
		p.Fatalf("%d bytes of %s are not %d", len(got)-n, what, value)
	}
}

// filled returns memory that the garbage collector does not own.
func (p *pair) filled(size int, value byte) []byte {
	b, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	must(p.T, err)
	p.Cleanup(func() { must(p.T, unix.Munmap(b)) })
	fill(b, value)
	return b
}

func fill(b []byte, value byte) { copy(b, bytes.Repeat([]byte{value}, len(b))) }

func TestRDMACarriesTheData(t *testing.T) {
	const size = 1 << 20
	p := newPair(t, size)
	got := make([]byte, size)
	p.finish(p.remote.Put(0, p.filled(size, 1), 0))
	if !p.remote.Flush().Finished() {
		t.Error("Flush asked the target about a put that was delivered")
	}
	p.expect("the region", p.region.Bytes(), 1)
	p.finish(p.remote.Get(0, got[:8], 0), p.remote.Get(8, got[8:], 0))
	p.expect("what was got", got, 1)
	p.finish(p.a.messages.StartSend(1, 0, 0, p.filled(size, 2), 0), p.b.messages.StartReceive(0, 0, got, 0))
	p.expect("the message", got, 2)
	if p.a.framed != 0 || p.b.framed > 100 {
		t.Errorf("frames carried %d bytes one way and %d the other", p.b.framed, p.a.framed)
	}
}

// Long and short puts overlap at random, all in flight together, while cancellations fail some of the transfers.
func TestRDMAKeepsOrderWithFrames(t *testing.T) {
	const size = 1 << 19
	ofi.FreeRecalls(t)
	p := newPair(t, 2*size)
	model, random := make([]byte, size), rand.New(rand.NewPCG(1, 2))
	for round := range 40 {
		var requests []engine.Request
		for i := range 24 {
			n := 1 + random.IntN(size>>(random.IntN(4)*3+1))
			offset := random.IntN(size - n)
			data := bytes.Repeat([]byte{byte(round*24 + i)}, n)
			copy(model[offset:], data)
			requests = append(requests, p.remote.Put(offset, data, 0))
			if random.IntN(3) == 0 {
				p.finish(requests...)
				requests = nil
			}
			if random.IntN(60) == 0 {
				_, _ = p.remote.Put(size, model, 0).End()
			}
		}
		got := make([]byte, size)
		if round%2 == 0 {
			requests = append(requests, p.remote.Get(0, got, 0))
		} else {
			requests = append(requests, p.a.messages.StartSend(1, 0, 0, nil, 0))
			p.finish(p.b.messages.StartReceive(0, 0, nil, 0))
			copy(got, p.region.Bytes())
		}
		if p.finish(requests...); !bytes.Equal(got, model) {
			t.Fatalf("in round %d, something overtook a put", round)
		}
	}
}

func TestRDMARestsAfterRecalls(t *testing.T) {
	a, b := connected(t, 0)
	rdma, opened := b.Link(0).(transport.RDMA), 0
	for range 50 {
		if x := rdma.Expose(make([]byte, 8), false); x != nil {
			x.Withdraw(false)
			opened++
		}
	}
	if opened < 2 || opened > 25 {
		t.Errorf("the endpoint opened for %d of 50 recalls in a row", opened)
	}
	a.Link(1).Send(transport.Header{}, nil)
	until(t, func() bool { return b.frames == 2 && rdma.Expose(make([]byte, 8), false) != nil }, a, b)
}

// In these, the peer does not run while an operation is cancelled, and the buffer is reused at once.
func TestRDMACancelled(t *testing.T) {
	t.Run("put", func(t *testing.T) {
		p := newPair(t, long)
		target, source := p.region.Bytes(), p.filled(long, 1)
		put := p.remote.Put(0, source, 0)
		p.until(func() bool { return target[early] == 1 })
		_, _ = put.End()
		fill(source, 9)
		p.finish(p.remote.Flush())
		if bytes.Contains(target, source[:1]) {
			t.Error("the source was read after the put had ended")
		}
		p.finish(p.remote.Put(0, p.filled(long, 2), 0), p.remote.Flush())
		p.expect("the region", target, 2)
	})
	t.Run("get", func(t *testing.T) {
		p := newPair(t, long)
		fill(p.region.Bytes(), 1)
		into := p.filled(long, 0)
		get := p.remote.Get(0, into, 0)
		p.until(func() bool { return into[early] == 1 })
		_, _ = get.End()
		clear(into)
		p.finish(p.remote.Get(0, p.filled(long, 0), 0))
		p.expect("the buffer", into, 0)
	})
	t.Run("receive", func(t *testing.T) {
		p := newPair(t, 1<<16)
		first, second := p.filled(long, 0), p.filled(long, 0)
		send, receive := p.a.messages.StartSend(1, 0, 0, p.filled(long, 1), 0), p.b.messages.StartReceive(0, 0, first, 0)
		p.until(func() bool { return first[early] == 1 })
		if _, err := receive.End(); err != nil {
			clear(first)
			p.finish(p.b.messages.StartReceive(0, 0, second, 0))
			p.expect("the first buffer", first, 0)
			first = second
		}
		p.finish(send)
		p.expect("the message", first, 1)
	})
	for _, begun := range []bool{false, true} {
		t.Run("send", func(t *testing.T) {
			p := newPair(t, 1<<16)
			source, into := p.filled(long, 1), p.filled(long, 0)
			send, receive := p.a.messages.StartSend(1, 0, 0, source, 0), p.b.messages.StartReceive(0, 0, into, 0)
			if begun {
				p.until(func() bool { return into[early] == 1 })
				p.finish(p.b.lane.Ping(0)) // A device reads without the sender, which must have heard the claim.
			}
			_, err := send.End()
			if fill(source, 2); err == nil != begun {
				t.Fatalf("begun: %v, error: %v", begun, err)
			}
			want := byte(1)
			if !begun {
				want = 2
				p.finish(p.a.messages.StartSend(1, 0, 0, source, 0))
			}
			p.finish(receive)
			p.expect("the message", into, want)
		})
	}
}

func TestRDMASparesAFreedRegion(t *testing.T) {
	p := newPair(t, long)
	target, source := p.region.Bytes(), p.filled(long, 1)
	put := p.remote.Put(0, source, 0)
	p.until(func() bool { return target[early] == 1 })
	p.region.Free()
	clear(target)
	p.finish(put, p.remote.Put(0, source[:1<<20], 0))
	if err := p.outcome(p.remote.Flush()); !errors.Is(err, fault.ErrClosed) {
		t.Errorf("Flush: %v", err)
	}
	p.expect("the freed region", target, 0)
}

func TestRDMAEndsWithThePeer(t *testing.T) {
	p := newPair(t, long)
	fill(p.region.Bytes(), 1)
	into := p.filled(long, 0)
	underWay := p.remote.Get(0, into, 0)
	p.until(func() bool { return into[early] == 1 })
	requests := []engine.Request{
		p.a.messages.StartSend(1, 0, 0, p.filled(long, 1), 0), p.a.messages.StartReceive(1, 0, p.filled(long, 0), 0),
	}
	p.b.messages.StartSend(0, 0, 0, p.filled(long, 1), 0)
	p.b.engine.Abort(errors.New("crash"))
	if err := p.outcome(underWay); err == nil {
		p.expect("what was got", into, 1)
	} else if !errors.Is(err, fault.ErrRankFailed) {
		t.Error(err)
	}
	for i, r := range requests {
		if err := p.outcome(r); !errors.Is(err, fault.ErrRankFailed) {
			t.Errorf("request %d: %v", i, err)
		}
	}
}
