package schedule

// Parts go straight to where they are needed, whatever their lengths, since no member knows the others'.

func (b *builder) sendPart(to int) {
	b.start(Step{Action: SendPart, Peer: to, Left: Span{Buffer: Parts + to}})
}

func (b *builder) receivePart(t *team, from int) {
	b.start(Step{Action: ReceivePart, Peer: from, Out: Span{Buffer: Parts + t.size + from}})
}

func (b *builder) exchange(t *team) {
	for d := 1; d <= t.size; d++ {
		b.sendPart(t.wrap(t.me + d))
		b.receivePart(t, t.wrap(t.me-d))
		b.throttle()
	}
	b.wait()
}

func (b *builder) gatherParts(t *team, root int) {
	b.sendPart(root)
	for d := 0; t.me == root && d < t.size; d++ {
		b.receivePart(t, t.wrap(root+d))
		b.throttle()
	}
	b.wait()
}

func (b *builder) scatterParts(t *team, root int) {
	b.receivePart(t, root)
	for d := 0; t.me == root && d < t.size; d++ {
		b.sendPart(t.wrap(root + d))
		b.throttle()
	}
	b.wait()
}
