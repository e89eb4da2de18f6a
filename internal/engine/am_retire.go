package engine

import (
	"context"
	"errors"
)

// An inbox is retired in two rounds. Each waits until what the rank has sent has been taken in, then for all the other
// ranks to say the same, and then until what came has been delivered. Deliveries in the first round may send more, and
// the host lets nothing be sent in the second, after which no frame is on its way.

// Retire does that, after which the inbox may be closed. Ranks that have failed or left do not hold it up. Meanwhile
// another goroutine must make progress on the inbox. If ctx ends first, a further call goes on from there.
func (in *Inbox) Retire(ctx context.Context) error {
	for ; in.round < len(in.ends); in.round++ {
		if !in.drained {
			in.host.Retiring(in.round > 0)
			if err := in.drain(ctx); err != nil {
				return err
			}
			in.drained = true
		}
		if err := in.meet(ctx, in.ends[in.round]); err != nil {
			return err
		}
		if err := in.awaitIdle(ctx); err != nil {
			return err
		}
		in.drained = false
	}
	return nil
}

func (in *Inbox) drain(ctx context.Context) error {
	l := in.lane
	l.lock()
	err := l.waitUntil(ctx, "delivery of what was sent", func() bool { return in.host.Settled(in.round > 0) })
	if l.unlock(); err != nil {
		return err
	}
	return l.Drain(ctx)
}

func (in *Inbox) meet(ctx context.Context, end *asyncBarrier) error {
	main := end.group.lane
	main.lock()
	defer main.unlock()
	end.enter()
	return main.waitUntil(ctx, "the other ranks, to close a lane", func() bool { return end.opened })
}

// awaitIdle counts a delivery as done if it waits for something that may never come.
func (in *Inbox) awaitIdle(ctx context.Context) error {
	l := in.lane
	l.lock()
	defer l.unlock()
	in.rested = false
	return l.waitUntil(ctx, "delivery of what has come", func() bool {
		return (in.led || in.rested) && !in.hasWork() && in.host.Settled(true)
	})
}

// Abandon retires and closes, in the background, an inbox that nobody has used. Ranks that have would wait for ever on a
// lane that was simply closed.
func (in *Inbox) Abandon() {
	in.group.Free()
	go func() {
		for _, end := range in.ends {
			_ = in.meet(context.Background(), end) // it fails only once the job has ended
		}
		_ = in.Close()
	}()
}

// Close closes the lane. The completions that this brings about are still for Progress to deliver.
func (in *Inbox) Close() error {
	err := in.lane.Close()
	in.lane.lock()
	defer in.lane.unlock()
	return errors.Join(err, in.unreportedLostPut())
}
