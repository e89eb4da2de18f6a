package engine

// A Cork lets a run of operations that carry More leave together. Without one, the first of them wakes the background
// goroutine, which sends what it finds.
type Cork struct {
	lane  *Lane
	armed bool
}

// Cork begins such a run. The caller must not wait for anything before Uncork.
func (l *Lane) Cork() Cork {
	l.lock()
	defer l.unlock()
	c := Cork{l, l.armed}
	l.armed = false
	return c
}

// Uncork is Lane.Push, and ends the run.
func (c Cork) Uncork() {
	l := c.lane
	l.lock()
	defer l.unlock()
	l.flushPorts()
	l.armed, l.unsettled = l.armed || c.armed, true
}
