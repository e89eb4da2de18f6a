package engine

import "context"

// Retire waits until every rank has called it or failed, and has had what it sent until then taken in, after which the
// inbox may be closed. Meanwhile another goroutine must make progress on the inbox. It gives up if a rank leaves the job instead,
// and may be repeated.
func (in *Inbox) Retire(ctx context.Context) error {
	if err := in.drain(ctx); err != nil {
		return err
	}
	world := in.lane.engine.world
	world.lane.lock()
	defer world.lane.unlock()
	in.end.enter()
	err := world.lane.waitUntil(ctx, "the other ranks, to close a lane", func() bool {
		return in.end.opened || world.leaver >= 0
	})
	if err == nil && !in.end.opened {
		err = world.memberError(world.leaver)
	}
	return err
}

// drain is Lane.Drain that also sees rendezvous active messages through, and does not wait for a rank that has left.
func (in *Inbox) drain(ctx context.Context) error {
	l := in.lane
	l.lock()
	defer l.unlock()
	await := func(ready func() bool) error {
		return l.waitUntil(ctx, "delivery of what was sent", func() bool { return ready() || in.group.leaver >= 0 })
	}
	for {
		waiting := 0
		for _, p := range l.peers {
			if p != nil && p.used && !p.cut {
				waiting++
				l.flushThen(p, func() { waiting-- })
			}
		}
		settled := in.activeSettled()
		if err := await(func() bool { return waiting == 0 }); err != nil || settled || in.group.leaver >= 0 {
			return err
		}
		if err := await(in.activeSettled); err != nil {
			return err
		}
	}
}

// activeSettled reports whether every active message has left with its data.
func (in *Inbox) activeSettled() bool {
	for _, p := range in.lane.peers {
		if p == nil {
			continue
		}
		for _, o := range p.rendezvous {
			if o.space == in.Active {
				return false
			}
		}
		for o := range p.out.All {
			if o.kind == opSend && o.space == in.Active {
				return false
			}
		}
	}
	return true
}

// Close closes the lane. The completions that this brings about are still for Progress to deliver.
func (in *Inbox) Close() error {
	main := in.lane.engine.world.lane
	main.lock()
	if !in.end.opened {
		in.end.open()
	}
	main.unlock()
	return in.lane.Close()
}
