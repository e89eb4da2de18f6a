package engine

import (
	"cmp"
	"context"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine/match"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
)

// Sized is a request with the size of its elements if it is a receive, and otherwise zero.
type Sized struct {
	Request
	Elem int
}

// Whole returns an error unless the message is a whole number of elements.
func (st *Status) Whole(elem int) error {
	if elem == 0 || st.Size%elem == 0 {
		return nil
	}
	return fault.New(fault.ErrInvalid, "receive from rank %d, tag %d: a message of %d bytes is not a whole number of %d-byte elements",
		st.Rank, st.Tag, st.Size, elem)
}

// WaitAll ends every request, and returns the first error. Those that follow each other on a lane share a turn at its lock.
func WaitAll(ctx context.Context, requests []Sized) (first error) {
	var held *Lane
	for i := 0; i < len(requests); i++ {
		r := &requests[i]
		o := r.op
		if o == nil {
			continue
		}
		l := o.lane
		if l == nil {
			first = cmp.Or(first, o.err)
			continue
		}
		if l != held {
			if held != nil {
				held.unlock()
			}
			held = l
			l.lock()
		}
		mine := o.gen == r.gen && o.waiter == nil
		taken := mine && l.peekReceive(o)
		if !mine || o.phase != done || o.rare || o.err != nil || r.Elem != 0 && o.size != len(o.buf) {
			var st Status
			err := l.wait(ctx, r.Request, &st)
			first = cmp.Or(first, err, st.Whole(r.Elem))
			continue
		}
		if l.recyclePlain(o); taken {
			i += o.space.takeRun(o.entry.Key, requests[i+1:])
		}
	}
	if held != nil {
		held.unlock()
	}
	return first
}

// takeRun follows an peekReceive that has succeeded, in the same turn at the lock. It ends the next requests for as long
// as they are receives of that key whose messages come and fill them, and returns how many that was.
func (s *Space) takeRun(key match.Key, requests []Sized) (n int) {
	l := s.lane
	p, spins := l.peers[key.Source], l.peekSpins()
	for ; n < len(requests); n++ {
		r := &requests[n]
		o := r.op
		if o == nil || s.posted.First(key) != o || o.gen != r.gen || o.rare || o.mode != 0 || o.waiter != nil {
			break
		}
		value, payload, ok := p.peeker.Expect(wire.Eager, s.id, key.Tag, spins, nil)
		if !ok {
			break
		}
		if len(payload) != len(o.buf) {
			l.onEager(p, s.header(wire.Eager, key.Tag, label{word: value}), payload)
			break
		}
		s.posted.PopFirst()
		cpu.Copy(o.buf, payload)
		l.recyclePlain(o)
		l.refund(p, s.pool(), len(payload))
	}
	return n
}
