package am

import (
	"slices"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
)

// A rank's memory does not grow with the group: the more members and mailboxes, the shorter each batch and each window.
const (
	// The batches that are being filled share fillingBytes, within these bounds for each.
	fillingBytes       = 4 << 20
	minBatch, maxBatch = 256, 32 << 10
	// Within a machine no system call needs spreading over a batch, so it is better for a few to fit the first-level cache.
	maxNearBatch = 8 << 10
	// A window is what one rank may have sent to another that has yet to handle it. A rank's windows share flyingBytes.
	flyingBytes          = 8 << 20
	minWindow, maxWindow = 2 << 10, 1 << 20
	// maxBacklog is what may wait for windows before a Push does.
	maxBacklog = 1 << 20
	// batchOverhead is about what it takes to keep a message, besides its bytes.
	batchOverhead = 320
)

func cost(size int) int { return size + batchOverhead }

type outbox struct {
	peers         []*peer // by rank; nil until dealt with
	longest       int     // of batchSize
	batchSize     int
	window        int
	filling       []slot
	spare         [][]byte
	own, spareOwn []parcel // to this rank itself
	sending       []*peer  // whose latest batch the engine may not have sent yet

	backlog   int  // the cost of the batches that wait for a window or are own, and the excess of those lent
	congested bool // it is too high, and the last Push could not wait
}

// A slot is the place of a batch that is being filled.
type slot struct {
	box *box
	to  int
}

type peer struct {
	sent, receipted int // costs, so far
	owed            int // the cost of its batches that were handled here since the last receipt
	waiting         []parcel
	lent            []parcel       // the engine may read these until their receipt
	latest          engine.Request // zero unless it is in outbox.sending
}

type parcel struct {
	data []byte
	tag  uint64
	end  int // peer.sent, once it was
}

func newOutbox(g *engine.Group) outbox {
	x := outbox{peers: make([]*peer, g.Size()), longest: maxNearBatch, window: min(max(flyingBytes/g.Size(), minWindow), maxWindow)}
	for _, rank := range g.Members() {
		if via := g.Lane().Engine().TransportTo(rank); via != "self" && via != "shm" {
			x.longest = maxBatch
		}
	}
	return x
}

func (x *outbox) sizeBatches(boxes int) {
	x.batchSize, x.spare = min(max(fillingBytes/len(x.peers)/boxes, minBatch), x.longest)&^(minBatch-1), nil
}

func (x *outbox) peer(rank int) *peer {
	if x.peers[rank] == nil {
		x.peers[rank] = new(peer)
	}
	return x.peers[rank]
}

// buffer returns an empty batch, aligned for any item, with room for one of the given size.
func (x *outbox) buffer(size int) []byte {
	if n := len(x.spare) - 1; n >= 0 && size <= x.batchSize {
		b := x.spare[n]
		x.spare[n], x.spare = nil, x.spare[:n]
		return b
	}
	return newBuffer(max(size, x.batchSize))
}

// firstBuffer is short where many ranks are being pushed to, since most may get only a few items.
func (x *outbox) firstBuffer(size int) []byte {
	const many = 64
	if len(x.spare) == 0 && len(x.filling) > many && size <= minBatch {
		return newBuffer(minBatch)
	}
	return x.buffer(size)
}

func newBuffer(size int) []byte { return kernel.Bytes(make([]uint64, (size+7)/8))[:0] }

func (x *outbox) recycle(b []byte) {
	if cap(b) == x.batchSize && len(x.spare)*x.batchSize < fillingBytes {
		x.spare = append(x.spare, b[:0])
	}
}

// beginBatch is where a Push hears of trouble, and where the first of an epoch announces the Drain to come.
func (o *office) beginBatch(b *box, to int) error {
	if !o.reserved {
		if err := o.beginEpoch(); err != nil {
			return err
		}
	}
	if !o.handling {
		if err := o.group.Check(); err != nil {
			o.abandon(err)
			return o.cause
		}
	}
	o.filling = append(o.filling, slot{b, to})
	return nil
}

// flush posts every batch that is being filled.
func (o *office) flush() {
	for _, s := range o.filling {
		o.post(s.box, s.to, s.box.batches[s.to])
		s.box.batches[s.to] = nil
	}
	clear(o.filling)
	o.filling = o.filling[:0]
}

func (o *office) post(b *box, to int, batch []byte) {
	if len(batch) == 0 {
		o.recycle(batch)
		return
	}
	b.storeHeld()
	o.sent++
	next := parcel{data: batch, tag: b.id<<boxShift | batchKind | o.epoch&1}
	if to == o.group.Rank() {
		if len(o.own)*o.batchSize > maxBacklog {
			next.data = o.trim(batch)
		}
		o.own = append(o.own, next)
		o.backlog += cost(cap(next.data))
		return
	}
	p := o.peer(to)
	if len(p.waiting) == 0 && p.sent-p.receipted < o.window {
		o.send(p, to, next)
		return
	}
	next.data = o.trim(batch)
	p.waiting = append(p.waiting, next)
	o.backlog += cost(len(batch))
}

// handleOwn handles, where they lie, the batches that this rank has posted to itself so far.
func (o *office) handleOwn() {
	batches := o.own
	o.own, o.spareOwn = o.spareOwn, nil
	for _, next := range batches {
		if o.closed != nil || o.failure != nil {
			return
		}
		o.backlog -= cost(cap(next.data))
		o.space.CountOwn(next.tag, len(next.data))
		o.handle(o.group.Rank(), o.boxes[next.tag>>boxShift], next.data)
		o.handled++
		o.recycle(next.data)
	}
	clear(batches)
	o.spareOwn = batches[:0]
}

// trim makes a batch that must be kept take about what it costs.
func (x *outbox) trim(batch []byte) []byte {
	if len(batch) >= cap(batch)/2 {
		return batch
	}
	defer x.recycle(batch)
	return slices.Clone(batch)
}

// send ignores errors, each of which also ends the wave or is the group's obstacle.
func (o *office) send(p *peer, to int, next parcel) {
	if p.sent += cost(len(next.data)); o.space.TrySend(to, next.tag, 0, next.data) == engine.Clear {
		o.recycle(next.data)
		return
	}
	next.data, next.end = o.trim(next.data), p.sent
	if r := o.space.StartSend(to, next.tag, 0, next.data, 0); r.Finished() {
		o.recycle(next.data)
	} else {
		if r.Forget(); p.latest.Finished() {
			o.sending = append(o.sending, p)
		}
		p.latest = r
		p.lent = append(p.lent, next)
		o.backlog += o.excess(next)
	}
}

// allSent reports whether no batch is left here. It is for use in Ready only.
func (x *outbox) allSent() bool {
	for n := len(x.sending) - 1; n >= 0 && x.sending[n].latest.Over(); n-- {
		x.sending[n].latest, x.sending = engine.Request{}, x.sending[:n]
	}
	return len(x.sending) == 0 && x.backlog == 0
}

// excess is what a parcel takes beyond a whole window. One that has any is sure to get a receipt.
func (x *outbox) excess(p parcel) int { return max(len(p.data)-x.window, 0) }

// acknowledge sends a receipt for each half of a window.
func (o *office) acknowledge(from, size int) {
	p := o.peer(from)
	if p.owed += cost(size); p.owed >= o.window/2 {
		o.sent++
		o.space.StartSend(from, receiptKind|o.epoch&1, uint64(p.owed), nil, 0).Forget()
		p.owed = 0
	}
}

func (o *office) onReceipt(from, handled int) {
	p := o.peer(from)
	p.receipted += min(max(handled, 0), p.sent-p.receipted)
	for len(p.lent) > 0 && p.lent[0].end <= p.receipted {
		done := pop(&p.lent)
		o.backlog -= o.excess(done)
		o.recycle(done.data)
	}
	for len(p.waiting) > 0 && p.sent-p.receipted < o.window {
		next := pop(&p.waiting)
		o.backlog -= cost(len(next.data))
		o.send(p, from, next)
	}
}

func pop(queue *[]parcel) (first parcel) {
	first, (*queue)[0] = (*queue)[0], parcel{}
	*queue = (*queue)[1:]
	return first
}

func (x *outbox) dropUnsent() {
	for _, s := range x.filling {
		s.box.batches[s.to] = nil
	}
	clear(x.peers)
	x.filling, x.spare, x.sending, x.own, x.backlog = nil, nil, nil, nil, 0
}
