package simulation

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine"
)

// A posting is a receive, with its outcome once it has ended.
type posting struct {
	request engine.Request
	completion
}

func (p *posting) cancel() {
	if !p.over {
		p.Complete(p.request.End())
	}
}

// reorder has many messages of one tag under way, and cancels some sends and some receives. The messages that remain
// must reach the receives that remain, in order.
func (p *player) reorder(r *rand.Rand) {
	tag, tallyTag := uint64(1<<22+p.stage), uint64(300) // A spare receive must not get a later stage's message.
	ctx, space, me := context.Background(), p.group.Messages(), p.group.Rank()
	left, right := p.neighbours(r)
	sizes := make([]int, 1+r.IntN(max(64/len(p.ranks), 3)))
	sends, remain := make([]posting, len(sizes)), []byte{}
	var receives []*posting
	post := func() {
		receives = append(receives, &posting{request: space.StartReceive(left, tag, make([]byte, slices.Max(sizes)), 0)})
	}
	for i := range sizes {
		sizes[i] = drawSize(r)
		sends[i].request = space.StartSend(right, tag, uint64(i), content(sizes[i], p.stage, me, i), pick(p.random, 0, 0, engine.Synchronous))
	}
	for range p.random.IntN(3 * len(sizes)) {
		switch p.random.IntN(6) {
		case 0:
			sends[p.random.IntN(len(sends))].cancel()
		case 1, 2:
			p.sleep(p.moment() % (4 * p.network.Latency))
		case 3:
			if len(receives) > 0 {
				pick(p.random, receives...).cancel()
			}
		default:
			post()
		}
	}
	for i := range sends {
		if !errors.Is(sends[i].err, engine.ErrCancelled) {
			remain = append(remain, byte(i))
		}
	}
	tally := space.StartSend(right, tallyTag, 0, remain, 0)
	var st engine.Status
	sound := p.checkPair("receive from", left, space.Receive(ctx, left, tallyTag, nil, engine.Grow, &st))
	receives = slices.DeleteFunc(receives, func(x *posting) bool { return errors.Is(x.err, engine.ErrCancelled) })
	for len(receives) < len(st.Data) {
		post()
	}
	for _, spare := range slices.Backward(receives[len(st.Data):]) {
		if spare.cancel(); sound && spare.err == nil {
			p.errorf("stage %d: message %d from rank %d came though it was cancelled, or to a later receive", p.stage, spare.status.Value, left)
		}
	}
	p.awaitEach(receives[:len(st.Data)])
	for at, i := range st.Data {
		got := receives[at]
		if sound = sound && p.checkPair("receive from", left, got.err); sound &&
			(got.status.Value != uint64(i) || !bytes.Equal(got.status.Data, content(sizes[i], p.stage, left, int(i)))) {
			p.errorf("stage %d: of the messages %v from rank %d, receive %d got %d", p.stage, st.Data, left, at, got.status.Value)
		}
	}
	var all engine.Join
	var sent completion
	all.Open(&sent)
	all.Add(tally)
	for i := range sends {
		if !sends[i].over {
			all.Add(sends[i].request)
		}
	}
	all.Complete(engine.Status{}, nil)
	p.checkPair("send to", right, p.complete(&sent))
}

// awaitEach ends the receives as they complete.
func (p *player) awaitEach(receives []*posting) {
	receives = slices.DeleteFunc(slices.Clone(receives), func(x *posting) bool { return x.over })
	requests := make([]engine.Sized, len(receives))
	for i, x := range receives {
		requests[i].Request = x.request
	}
	for {
		switch i, ready, err := engine.TakeAny(p.patience(), requests); {
		case i >= 0:
			receives[i].Complete(ready.Wait(context.Background()))
		case err == nil:
			return
		}
	}
}

// bulk sends enough long messages for their receiver to try each way of getting them. Some lie in a window.
func (p *player) bulk(r *rand.Rand) {
	const tag, size = 400, 512 << 10
	if len(p.ranks) > 3 || p.network.Capacity < 8<<10 {
		p.reorder(r) // It would take too long.
		return
	}
	space, me := p.group.Messages(), p.group.Rank()
	left, right := p.neighbours(r)
	data, count := make([]byte, size), 30
	if r.IntN(2) == 0 {
		w, _ := p.windows([]int{size}, func([]*engine.Window) {})
		if w != nil {
			defer freeAll(w)
			data = w[0].Region().Bytes()
		}
		count = 6
	}
	got, want := make([]byte, size), content(size, p.stage, left)
	copy(data, content(size, p.stage, me))
	for i := range count {
		data[i], want[i] = byte(i), byte(i)
		sending, err := space.StartSend(right, tag, 0, data, 0), context.Canceled
		for clear(got); errors.Is(err, context.Canceled); {
			err = space.Receive(p.patience(), left, tag, got, 0, new(engine.Status))
		}
		if p.checkPair("receive from", left, err) && !bytes.Equal(got, want) {
			p.errorf("stage %d: long message %d from rank %d is wrong", p.stage, i, left)
		}
		p.checkPair("send to", right, sending.Finish(context.Background()))
	}
}

// shift moves data within this rank's own part, so that source and destination overlap.
func (p *player) shift(*rand.Rand) {
	const words = 64
	w, _ := p.windows([]int{8 * words}, func([]*engine.Window) {})
	if w == nil {
		return
	}
	defer freeAll(w)
	part, mine := &w[0].Parts()[p.group.Rank()], w[0].Region().Bytes()
	copy(mine, content(len(mine), p.stage))
	for range 4 {
		from, to, count := 8*p.random.IntN(8), 8*p.random.IntN(8), 2+p.random.IntN(words/2-6)
		before, want := slices.Clone(mine), slices.Clone(mine)
		var r engine.Request
		indexes, stride := p.random.Perm(count), 8
		switch p.random.IntN(4) {
		case 0:
			r, stride, indexes = part.PutStrided(to, mine[from:], everyOtherWord(count, 8, 16), 0), 16, nil
		case 1:
			r, stride, indexes = part.GetStrided(from, mine[to:], everyOtherWord(count, 8, 16), 0), 16, nil
		case 2:
			from, r = 0, part.Gather(mine[to:][:8*count], &engine.Indexing{Indexes: indexes, Size: 8})
		default:
			inverse := make([]int, count)
			for i, index := range indexes {
				inverse[index] = i
			}
			to, r = 0, part.Scatter(mine[from:][:8*count], &engine.Indexing{Indexes: inverse, Size: 8})
		}
		for i := range count {
			source := i
			if indexes != nil {
				source = indexes[i]
			}
			copy(want[to+8*i:], before[from+stride*source:][:8])
		}
		if !p.check("shift", r.Finish(context.Background())) {
			return
		}
		if !bytes.Equal(mine, want) {
			p.errorf("stage %d: a transfer read what it had written", p.stage)
		}
	}
}

// vouch follows a put that is rejected with a signal, which must not arrive until the error has been reported.
func (p *player) vouch(r *rand.Rand) {
	ctx, l := context.Background(), p.group.Lane()
	_, right := p.neighbours(r)
	w, _ := p.windows([]int{8}, func([]*engine.Window) {})
	if w == nil {
		return
	}
	defer freeAll(w)
	target, cells, set := p.group.Members()[right], &w[0].Parts()[right], l.NewRequestSet()
	defer set.Cancel(engine.ErrCancelled)
	add := func(r engine.Request) {
		if !r.Finished() {
			set.Add(target, r, nil)
		}
	}
	missing := l.Refer(target, engine.Handle{Key: 1, Size: 8})
	for value, rejected := range []bool{true, false} {
		if rejected {
			add(missing.Put(0, make([]byte, 8), set.Own()))
		}
		_, signal := cells.Atomic(engine.Swap32, 0, 1, 0, set.Own()|engine.NoReply)
		add(signal)
		add(l.Ping(target))
		err := set.WaitRank(ctx, target)
		if rejected && errors.Is(err, fault.ErrClosed) && !p.killed.Load() {
			err = nil
		} else if rejected && err == nil {
			p.errorf("stage %d: a put to no region succeeded", p.stage)
		}
		got := []byte{9}
		if !p.checkPair("signal", right, err) || !p.checkPair("get from", right, cells.Get(0, got, 0).Finish(ctx)) {
			return
		}
		if int(got[0]) != value {
			p.errorf("stage %d: rank %d has the signal %d, want %d", p.stage, right, got[0], value)
		}
	}
}
