package engine

// A Delegate ends a call whose user's operator cannot run beneath Lane.Progress, as one in C++ must not.
type Delegate interface {
	Completer
	// Combine is told of a step of the operator's. The call waits for Resume.
	Combine(dst, left, right []byte)
}

// Delegate is Then that hands the operator's steps to d.
func (c *Call) Delegate(d Delegate) {
	l := c.group.lane
	l.lock()
	defer l.unlock()
	o := c.newSignal()
	if o.rare, o.completer = true, (delegation{c, d}); c.state != callRunning {
		c.raise()
	}
}

// Resume goes on after a step that d was handed. If that has not succeeded, the call is cancelled.
func (c *Call) Resume(d Delegate, succeeded bool) {
	l := c.group.lane
	l.lock()
	if c.state = callRunning; succeeded {
		c.next++
		c.advance()
	} else {
		c.cancel(ErrCancelled)
	}
	l.unlock()
	c.Delegate(d)
}

type delegation struct {
	call *Call
	to   Delegate
}

func (d delegation) Complete(Status, error) {
	c := d.call
	l := c.group.lane
	l.lock()
	ended := c.state == callEnded
	if !ended {
		c.state = callWithUser
	}
	if l.unlock(); ended {
		d.to.Complete(Status{}, c.result())
		return
	}
	step := &c.Plan.Steps[c.next]
	d.to.Combine(c.span(step.Out), c.span(step.Left), c.span(step.Right))
}
