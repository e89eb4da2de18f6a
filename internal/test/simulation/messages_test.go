package simulation

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine"
)

// completion is a Completer that remembers.
type completion struct {
	over   bool
	status engine.Status
	err    error
}

func (c *completion) Complete(st engine.Status, err error) { *c = completion{true, st, err} }

// complete calls completers until c has been called.
func (p *player) complete(c *completion) error {
	l := p.group.Lane()
	for l.Progress(); !c.over; l.Progress() {
		_, _ = l.Watch(context.Background(), engine.Forever, until(l.HasWork), nil) // A lane that closes completes all.
	}
	return c.err
}

// end waits for a request in one of the ways that there are.
func (p *player) end(r engine.Request) (engine.Status, error) {
	ctx := context.Background()
	switch p.random.IntN(6) {
	case 0:
		for !r.Ready() && !r.Await(ctx, p.network.Latency+p.moment()) {
			if r.Await(p.patience(), engine.Forever) {
				break
			}
		}
		return r.End()
	case 1:
		var c completion
		r.Then(&c)
		err := p.complete(&c)
		return c.status, err
	case 2:
		done := r.Done()
		p.suspend(p.rank, until(func() bool {
			select {
			case <-done:
				return true
			default:
				return false
			}
		}))
	case 3:
		_, _ = p.group.Lane().Watch(ctx, engine.Forever, until(r.Over), nil)
	}
	return r.Wait(ctx)
}

// converse passes short messages round a ring one at a time, as the short cuts of blocking calls expect.
func (p *player) converse(r *rand.Rand) {
	ctx, space, me := context.Background(), p.group.Messages(), p.group.Rank()
	left, right := p.neighbours(r)
	for i := range 1 + r.IntN(12) {
		size, tag := r.IntN(pick(r, 9, 25, 65, 300)), uint64(100+r.IntN(2))
		data := content(size, p.stage, me, i)
		var sending engine.Request
		switch {
		case p.random.IntN(2) == 0 && space.TrySend(right, tag, 0, data) == engine.Clear:
		case p.random.IntN(2) == 0 && space.Backpressure(right, size) == engine.Clear:
			sending = engine.Failed(space.Send(ctx, right, tag, data))
		default:
			if sending = space.StartSend(right, tag, 0, data, engine.NoQueue); sending.Refused() {
				sending = space.StartSend(right, tag, 0, data, 0)
			}
		}
		if p.random.IntN(2) == 0 {
			p.sleep(p.moment() % p.network.Latency)
		}
		var st engine.Status
		var err error
		into := make([]byte, pick(p.random, size, size, size+8, size/2))
		wanted := tag
		if p.scenario.calm { // A death keeps only the order within each tag.
			wanted = pick(p.random, tag, tag, engine.AnyTag)
		}
		if p.random.IntN(2) == 0 {
			err = space.Receive(ctx, left, wanted, into, 0, &st)
		} else {
			st, err = p.end(space.StartReceive(left, wanted, into, 0))
		}
		switch truncated := errors.Is(err, fault.ErrTruncated); {
		case (!truncated || p.killed.Load()) && !p.checkPair("receive from", left, err):
		case truncated != (len(into) < size) || st.Size != size || st.Tag != tag || st.Rank != left ||
			!bytes.Equal(st.Data, content(size, p.stage, left, i)[:min(size, len(into))]):
			p.errorf("stage %d: message %d from rank %d is wrong, with %d bytes: %v", p.stage, i, left, st.Size, err)
		}
		_, err = p.end(sending)
		p.checkPair("send to", right, err)
	}
}

// burst posts a window of receives, sends as many messages together, and waits for all at once.
func (p *player) burst(r *rand.Rand) {
	const tag = 200
	space, me := p.group.Messages(), p.group.Rank()
	left, right := p.neighbours(r)
	size, got := r.IntN(pick(r, 9, 65, 3000))&^3, make([][]byte, 1+r.IntN(max(512/len(p.ranks), 2)))
	var receives, sends []engine.Sized
	post := func() {
		for i := range got {
			got[i] = make([]byte, size+pick(p.random, 0, 0, 0, 4))
			receives = append(receives, engine.Sized{Request: space.StartReceive(left, tag, got[i], 0), Elem: 4})
		}
	}
	late := p.random.IntN(2) == 0
	if !late {
		post()
	}
	cork := p.group.Lane().Cork()
	for i := range got {
		sends = append(sends, engine.Sized{Request: space.StartSend(right, tag, 0, content(size, p.stage, me, i), engine.More)})
	}
	if cork.Uncork(); late {
		p.sleep(p.moment())
		post()
	}
	if p.checkPair("receive from", left, engine.WaitAll(context.Background(), receives)) {
		for i := range got {
			if !bytes.Equal(got[i][:size], content(size, p.stage, left, i)) {
				p.errorf("stage %d: message %d of a burst from rank %d is wrong", p.stage, i, left)
			}
		}
	}
	p.checkPair("send to", right, engine.WaitAll(context.Background(), sends))
}

// withdraw sends messages that nobody receives, and takes them back in any order.
func (p *player) withdraw(r *rand.Rand) {
	tag, space := uint64(1<<20+p.stage), p.group.Space(1)
	left, right := p.neighbours(r)
	data, sends := make([]byte, drawSize(r)), make([]engine.Request, 1+r.IntN(8))
	for i := range sends {
		sends[i] = space.StartSend(right, tag, 0, data, engine.Synchronous)
	}
	sends = append(sends, space.StartReceive(left, tag+1<<20, nil, 0))
	p.sleep(p.moment())
	for _, i := range p.random.Perm(len(sends)) {
		var c completion
		if p.random.IntN(2) == 0 {
			_, c.err = sends[i].End()
		} else {
			sends[i].Then(&c)
			sends[i].Interrupt(engine.ErrCancelled)
			c.err = p.complete(&c)
		}
		if c.err == nil {
			p.errorf("stage %d: a request that nothing matches succeeded", p.stage)
		}
	}
}

// misuse makes calls that are wrong, each of which must say so and do nothing.
func (p *player) misuse(*rand.Rand) {
	ctx, g := context.Background(), p.group
	l, space := g.Lane(), g.Messages()
	_, twice := l.NewGroup(engine.NameID("twice"), []int{p.id, p.id})
	_, outside := l.NewGroup(engine.NameID("outside"), nil)
	_, negative := l.Allocate(-1)
	for i, err := range []error{
		twice, outside, negative, space.Send(ctx, g.Size(), 0, nil), space.Receive(ctx, -7, 0, nil, 0, new(engine.Status)),
		space.StartReceive(g.Size(), 0, nil, 0).Err(),
	} {
		if !errors.Is(err, fault.ErrInvalid) {
			p.errorf("wrong call %d gave %v", i, err)
		}
	}
}
