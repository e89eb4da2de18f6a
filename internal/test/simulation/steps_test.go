package simulation

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
)

// Steps draw what the members must agree on from r, and the rest from p.random.

func content(size int, keys ...int) []byte {
	state := uint64(engine.ID(size).WithRanks(keys))
	words := make([]uint64, size/8+1)
	for i := range words {
		words[i] = state * uint64(2*i+1)
	}
	return kernel.Bytes(words)[:size]
}

// drawSize covers every protocol: one frame, several, and announced.
func drawSize(r *rand.Rand) int { return r.IntN(pick(r, 1, 64, 2000, 6000, 20000)) }

func (p *player) neighbours(r *rand.Rand) (left, right int) {
	me, n := p.group.Rank(), p.group.Size()
	distance := r.IntN(n)
	return (me - distance + n) % n, (me + distance) % n
}

// passMessages sends some messages round a ring. Receives are cancelled and tried again. So are sends, unless they
// share a tag and so must keep their order.
func (p *player) passMessages(r *rand.Rand) {
	space, me := p.group.Messages(), p.group.Rank()
	left, right := p.neighbours(r)
	sizes, tags := make([]int, 1+r.IntN(pick(r, 3, 24))), uint64(r.IntN(2))
	if len(p.ranks) > 64 {
		sizes = sizes[:min(len(sizes), 2)]
	}
	alike := pick(r, -1, -1, drawSize(r))
	data, sends := make([][]byte, len(sizes)), make([]engine.Request, len(sizes))
	start := func(i int) {
		data[i] = content(sizes[i], p.stage, me, i)
		sends[i] = space.StartSend(right, uint64(i)*tags, 0, data[i], pick(p.random, 0, 0, 0, engine.Synchronous))
	}
	for i := range sizes {
		if sizes[i] = drawSize(r); alike >= 0 {
			sizes[i] = alike
		}
		start(i)
	}
	p.receiveAll(left, sizes, tags)
	for i := range sends {
		ctx := context.Background()
		if tags > 0 {
			ctx = p.patience()
		}
		err := sends[i].Finish(ctx)
		if clear(data[i]); errors.Is(err, context.Canceled) {
			start(i)
			err = sends[i].Finish(context.Background())
			clear(data[i])
		}
		p.checkPair("send to", right, err)
	}
}

func (p *player) receiveAll(from int, sizes []int, tags uint64) {
	for i, size := range sizes {
		var st engine.Status
		err := context.Canceled
		for ctx := p.patience(); errors.Is(err, context.Canceled); ctx = p.patience() {
			into, mode := make([]byte, size), pick(p.random, 0, engine.Grow)
			if mode == engine.Grow {
				into = nil
			}
			err = p.group.Messages().Receive(ctx, from, uint64(i)*tags, into, mode, &st)
		}
		if !p.checkPair("receive from", from, err) {
			continue
		}
		if !bytes.Equal(st.Data, content(size, p.stage, from, i)) {
			p.errorf("stage %d: message %d from rank %d has the wrong %d bytes", p.stage, i, from, len(st.Data))
		}
	}
}

// collectAnyRank has some members report to one, which carries on past deaths.
func (p *player) collectAnyRank(r *rand.Rand) {
	g, ctx := p.group, context.Background()
	root, size, tag := r.IntN(g.Size()), drawSize(r), uint64(1000+p.stage)
	var senders []int
	for range 1 + r.IntN(8) {
		rank := r.IntN(g.Size())
		if _, leaves := p.scenario.leaves[g.Members()[rank]]; !leaves && rank != root && !slices.Contains(senders, rank) {
			senders = append(senders, rank)
		}
	}
	if slices.Contains(senders, g.Rank()) {
		p.checkPair("send to", root, g.Messages().Send(ctx, root, tag, content(size, p.stage, g.Rank())))
	}
	for g.Rank() == root {
		failed := g.AckFailed()
		if senders = slices.DeleteFunc(senders, func(rank int) bool { return slices.Contains(failed, rank) }); len(senders) == 0 {
			return
		}
		var st engine.Status
		switch err := g.Messages().Receive(ctx, engine.AnyRank, tag, make([]byte, size), 0, &st); {
		case p.check("receive from any rank", err):
			if !bytes.Equal(st.Data, content(size, p.stage, st.Rank)) {
				p.errorf("stage %d: the message from rank %d is wrong", p.stage, st.Rank)
			}
			senders = slices.DeleteFunc(senders, func(rank int) bool { return rank == st.Rank })
		case p.killed.Load() || p.epoch.hasty || !errors.Is(err, fault.ErrRankFailed):
			return
		}
	}
}

// useWindow has each member write to one neighbour in every way, and all of them add to one member's counters.
func (p *player) useWindow(r *rand.Rand) {
	const counters = 16 // bytes: an integer, then a float
	ctx, me, n := context.Background(), p.group.Rank(), p.group.Size()
	left, right := p.neighbours(r)
	size, hub := drawSize(r)&^15+16, r.IntN(n)
	w, err := p.team.Alloc(ctx, dtype.Opaque(1), counters+size)
	if !p.checkMaking("alloc", err) {
		return
	}
	// Only if this succeeds is it sure that the others have the window, and will do their part.
	common := p.check("barrier", p.team.Barrier(ctx))
	defer func() {
		if w.Free(); common && !p.killed.Load() {
			p.group.Lane().AwaitReleases(ctx, engine.Forever)
		}
	}()

	part, data := &w.Parts()[right], content(size, p.stage, me)
	halves := func() kernel.Shape {
		return kernel.Shape{Block: 8, Dims: []kernel.Dim{{Count: size / 16, Dst: 16, Src: 16}}}
	}
	if p.random.IntN(2) == 0 {
		p.checkPair("put to", right, part.Put(counters, data, 0).Finish(ctx))
	} else {
		p.checkPair("put to", right, part.PutStrided(counters, data, halves(), 0).Finish(ctx))
		p.checkPair("put to", right, part.PutStrided(counters+8, data[8:], halves(), 0).Finish(ctx))
	}
	p.checkPair("notify", right, part.Notify(1, 0).Finish(ctx))
	for err = context.Canceled; errors.Is(err, context.Canceled); {
		got := make([]byte, size)
		if err = part.Get(counters, got, 0).Finish(p.patience()); err == nil && !bytes.Equal(got, data) {
			p.errorf("stage %d: a get from rank %d does not show the put before it", p.stage, right)
		}
	}
	p.checkPair("get from", right, err)
	_, add := w.Parts()[hub].Atomic(engine.Add64, 0, 1, 0, pick(p.random, 0, engine.NoReply))
	p.checkPair("atomic on", hub, add.Finish(ctx))
	how := engine.Layout{Shape: kernel.Shape{Block: 8}, Element: kernel.Float64, Scale: kernel.Float64.One()}
	p.checkPair("accumulate to", hub, w.Parts()[hub].Accumulate(8, kernel.Bytes([]float64{0.5}), &how, 0).Finish(ctx))

	mine := w.Region().Bytes()
	// An acknowledged death would not end the wait.
	if common && len(p.group.Failed()) == 0 {
		for err = context.Canceled; errors.Is(err, context.Canceled); {
			err = w.Region().WaitNotify(p.patience(), 1)
		}
		if p.check("wait for a notification", err) && !bytes.Equal(mine[counters:], content(size, p.stage, left)) {
			p.errorf("stage %d: the notification from rank %d came before its data", p.stage, left)
		}
	}
	if p.check("sync", p.team.Sync(ctx, w)) && me == hub {
		if count, sum := kernel.Slice[uint64](mine[:8])[0], kernel.Slice[float64](mine[8:16])[0]; count != uint64(n) || sum != float64(n)/2 {
			p.errorf("stage %d: %d members added up to %d and %g", p.stage, n, count, sum)
		}
	}
}
