package engine

import (
	"cmp"
	"context"

	"github.com/yonder-hpc/yonder/internal/base/fault"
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
		if mine && o.phase == posted && o.kind == opReceive {
			if n := o.space.peekAll(requests[i:]); n > 0 {
				i += n - 1
				continue
			}
		}
		if mine && o.phase == done && !o.rare && o.err == nil && o.call == nil && (r.Elem == 0 || o.size == len(o.buf)) {
			l.recyclePlain(o)
			continue
		}
		var st Status
		err := l.wait(ctx, r.Request, &st)
		first = cmp.Or(first, err, st.Whole(r.Elem))
	}
	if held != nil {
		held.unlock()
	}
	return first
}
