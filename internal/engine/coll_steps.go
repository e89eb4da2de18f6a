package engine

import (
	"cmp"

	"github.com/yonder-hpc/yonder/internal/engine/schedule"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
)

// localBurst is how much a call copies or combines before other goroutines get a turn at the lock.
const localBurst = 1 << 20

func (c *Call) span(s schedule.Span) []byte {
	return c.Buffers[s.Buffer][s.Offset : s.Offset+s.Length]
}

func (l *Lane) runCalls() {
	for range callsPerProgress {
		c := l.runnable.Pop()
		if c == nil {
			return
		}
		c.queued = false
		if c.advance(); c.queued {
			return // it has had its burst
		}
	}
}

func (c *Call) schedule() {
	if !c.queued {
		l := c.group.lane
		c.queued, l.unsettled = true, true
		l.runnable.Push(&c.ready)
	}
}

// messageDone does not advance the call, since the queues that it would change may be in use.
func (c *Call) messageDone(o *op) {
	if o.err != nil && c.err == nil {
		c.err = o.err
	} else if o.mode&Grow != 0 && o.err == nil {
		c.Buffers[o.part] = o.buf
	}
	o.lane.recycle(o)
	if c.outstanding--; c.state == callRunning && c.blocked && (c.outstanding == 0 || c.err != nil) {
		c.schedule()
	}
}

// advance takes steps until one must wait.
func (c *Call) advance() {
	if c.state != callRunning {
		return
	}
	if c.blocked = c.gated && c.outstanding > 0 && c.err == nil; c.blocked {
		return
	}
	if c.gated = false; c.inLine && c.err == nil && c.awaitsVerdict() {
		return
	}
	steps := c.Plan.Steps
	for ; c.err == nil && c.next < len(steps); c.next++ {
		switch step := &steps[c.next]; step.Action {
		case schedule.Send:
			c.send(step.Peer, c.span(step.Left))
		case schedule.SendPart:
			c.send(step.Peer, c.Buffers[step.Left.Buffer])
		case schedule.Wait:
			if c.blocked = c.outstanding > 0; c.blocked {
				return
			}
			c.pending = c.pending[:0]
		case schedule.Copy, schedule.Combine:
			if !c.local(step) {
				return
			}
		case schedule.Share:
			if !c.share(step) {
				return
			}
		default:
			c.receive(step)
		}
	}
	if c.blocked = c.err == nil && c.outstanding > 0; !c.blocked {
		c.end()
	}
}

func (c *Call) local(step *schedule.Step) (finished bool) {
	if step.Action == schedule.Combine && c.Signature.Op == UserOp {
		c.state = callNeedsUser
		c.raise()
		return false
	}
	from, to := c.copied, min(c.copied+localBurst, step.Out.Length)
	out, left := c.span(step.Out)[from:to], c.span(step.Left)[from:to]
	if step.Action == schedule.Copy {
		copy(out, left)
	} else {
		c.Reduce(out, left, c.span(step.Right)[from:to])
	}
	if c.copied = to; to < step.Out.Length {
		c.schedule()
		return false
	}
	c.copied = 0
	return true
}

func (c *Call) track(o *op) {
	o.call = c
	c.outstanding++
	c.pending = append(c.pending, o.request())
}

// follow makes the call wait for a request, and ends that.
func (c *Call) follow(r Request) {
	switch {
	case r.settled():
		c.err = cmp.Or(c.err, r.Err())
	case r.op.phase == done:
		c.err = cmp.Or(c.err, r.op.lane.end(r.op, nil))
	default:
		c.gated = true
		c.track(r.op)
	}
}

func (c *Call) send(to int, data []byte) {
	g := c.group
	l, s := g.lane, g.collectives
	p := l.peer(g.members[to])
	if l.slowPath {
		if c.err = s.unreachable(p.rank); c.err != nil {
			return
		}
		if l.observer != nil {
			l.observer.callSends(c, p.rank, len(data))
		}
	}
	if p.sendEager(s.header(wire.Eager, c.number, c.label), data) {
		return
	}
	o := s.newSend(p, c.number, c.label, data)
	c.track(o)
	p.used = true
	l.enqueue(p, o)
}

func (c *Call) receive(step *schedule.Step) {
	g := c.group
	s := g.collectives
	o := s.newReceive(g.members[step.Peer], c.number, nil)
	o.label = c.label
	switch step.Action {
	case schedule.ReceivePart:
		o.rare, o.mode, o.part, o.buf = true, Grow, step.Out.Buffer, c.Buffers[step.Out.Buffer]
	case schedule.ReceiveLeft:
		o.rare, o.buf, o.fused = true, c.span(step.Out), fusedReduce{c.Reduce, c.span(step.Right), true}
	case schedule.ReceiveRight:
		o.rare, o.buf, o.fused = true, c.span(step.Out), fusedReduce{c.Reduce, c.span(step.Left), false}
	default:
		o.buf = c.span(step.Out)
	}
	c.track(o)
	s.post(o)
}
