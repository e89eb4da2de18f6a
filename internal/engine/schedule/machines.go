package schedule

// Each function here runs a collective on a whole group: in two levels, within the parts of p and among their
// leaders, or in one if p is nil.

func (b *builder) groupBarrier(world *team, p *partition) {
	if p == nil {
		b.barrier(world)
		return
	}
	v := p.levels(0)
	star := b.inStar(&v.part, 0)
	if !b.share(&v.part, Reduce, 0, empty, empty) {
		b.reduceInTree(&v.part, 0, star, empty, empty)
	}
	if v.leads() {
		b.barrier(&v.leaders)
	}
	if !b.share(&v.part, Broadcast, 0, empty, empty) {
		b.broadcastInTree(&v.part, star, empty)
	}
}

func (b *builder) groupBroadcast(world *team, p *partition, root int, data Span) {
	if p == nil {
		b.broadcast(world, root, data)
		return
	}
	v := p.levels(root)
	if v.leads() {
		b.broadcast(&v.leaders, v.root, data)
	}
	b.broadcast(&v.part, v.leader, data)
}

// reducePart returns where a leader has the reduction of its part: in dst, or in src if it is alone.
func (b *builder) reducePart(v *levels, dst, src Span) Span {
	if v.part.size == 1 {
		return src
	}
	b.reduce(&v.part, v.leader, dst, src)
	return dst
}

func (b *builder) groupReduce(world *team, p *partition, root int, dst, src Span) {
	if p == nil {
		b.reduce(world, root, dst, src)
		return
	}
	v := p.levels(root)
	if v.leads() && v.part.size > 1 {
		dst = b.place(dst)
	}
	src = b.reducePart(&v, dst, src)
	if v.leads() {
		b.reduce(&v.leaders, v.root, dst, src)
	}
}

func (b *builder) groupAllreduce(world *team, p *partition, dst, src Span) {
	if p == nil {
		b.allreduce(world, dst, src)
		return
	}
	v := p.levels(0)
	src = b.reducePart(&v, dst, src)
	if v.leads() {
		b.allreduce(&v.leaders, dst, src)
	}
	b.broadcast(&v.part, 0, dst)
}

func (b *builder) groupReduceScatter(world *team, p *partition, dst Span) {
	block := dst.Length
	src := Span{Src, 0, world.size * block}
	if p == nil {
		b.reduceScatter(world, dst, perMember(src, block))
		return
	}
	v := p.levels(0)
	sum := Span{nowhere, 0, src.Length}
	if v.leads() && v.part.size > 1 {
		sum = b.place(sum)
	}
	sum = b.reducePart(&v, sum, src)
	share := b.partBlocks(&v, dst)
	if v.leads() {
		b.reduceScatter(&v.leaders, share, perPart(sum, block, p))
	}
	b.scatter(&v.part, 0, b.sendsDirect(&v.part, block), dst, perMember(share, block))
}

// partBlocks is where a leader keeps the blocks of its part, given its own. It is nowhere at other members.
func (b *builder) partBlocks(v *levels, own Span) Span {
	switch {
	case !v.leads():
		return Span{nowhere, 0, v.part.size * own.Length}
	case v.part.size == 1:
		return own
	}
	return b.allocate(v.part.size * own.Length)
}

// atRoot is a buffer with a block for each member, which only root has.
func atRoot(world *team, root, buffer, block int) Span {
	if world.me != root {
		buffer = nowhere
	}
	return Span{buffer, 0, world.size * block}
}

// byPart is where blocks lie part by part, if they lie by rank in s: s itself, unless machines interleave.
func (b *builder) byPart(p *partition, s Span) Span {
	if p.inOrder || s.Buffer == nowhere {
		return s
	}
	return b.allocate(s.Length)
}

func (b *builder) sortByRank(p *partition, byRank, byPart blocks) {
	if byRank.whole != byPart.whole {
		for i, rank := range p.order {
			b.copy(byRank.at(rank), byPart.at(i))
		}
	}
}

func (b *builder) sortByPart(p *partition, byPart, byRank blocks) {
	if byRank.whole != byPart.whole {
		for i, rank := range p.order {
			b.copy(byPart.at(i), byRank.at(rank))
		}
	}
}

// groupGather has no use for leaders when blocks go direct, since each then crosses the network once anyway.
func (b *builder) groupGather(world *team, p *partition, root int, src Span) {
	block := src.Length
	dst := atRoot(world, root, Dst, block)
	if direct := b.sendsDirect(world, block); direct || p == nil {
		b.gather(world, root, direct, perMember(dst, block), src)
		return
	}
	v := p.levels(root)
	share := b.partBlocks(&v, src)
	b.gather(&v.part, v.leader, b.sendsDirect(&v.part, block), perMember(share, block), src)
	if v.leads() {
		all := b.byPart(p, dst)
		direct := b.sendsDirect(&v.leaders, all.Length/v.leaders.size)
		b.gather(&v.leaders, v.root, direct, perPart(all, block, p), share)
		b.sortByRank(p, perMember(dst, block), perMember(all, block))
	}
}

func (b *builder) groupScatter(world *team, p *partition, root int, dst Span) {
	block := dst.Length
	src := atRoot(world, root, Src, block)
	if direct := b.sendsDirect(world, block); direct || p == nil {
		b.scatter(world, root, direct, dst, perMember(src, block))
		return
	}
	v := p.levels(root)
	share := b.partBlocks(&v, dst)
	if v.leads() {
		all := b.byPart(p, src)
		b.sortByPart(p, perMember(all, block), perMember(src, block))
		direct := b.sendsDirect(&v.leaders, all.Length/v.leaders.size)
		b.scatter(&v.leaders, v.root, direct, share, perPart(all, block, p))
	}
	b.scatter(&v.part, v.leader, b.sendsDirect(&v.part, block), dst, perMember(share, block))
}

func (b *builder) groupAllgather(world *team, p *partition, src Span) {
	block := src.Length
	dst := Span{Dst, 0, world.size * block}
	if p == nil {
		b.allgather(world, perMember(dst, block), src)
		return
	}
	v := p.levels(0)
	all := perPart(Span{nowhere, 0, dst.Length}, block, p)
	if v.leads() {
		all.whole = b.byPart(p, dst)
	}
	share := all.at(v.leaders.me)
	b.gather(&v.part, 0, b.sendsDirect(&v.part, block), perMember(share, block), src)
	if v.leads() {
		b.allgather(&v.leaders, all, share)
		b.sortByRank(p, perMember(dst, block), perMember(all.whole, block))
	}
	b.broadcast(&v.part, 0, dst)
}
