package gaspi

import (
	"cmp"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine"
)

// A Transfer is one entry of a list.
type Transfer struct {
	Local        SegmentID
	LocalOffset  int
	Remote       SegmentID
	RemoteOffset int
	Size         int
}

// holds says that even no bytes need an offset inside the segment.
func (seg *segment) holds(offset, size int) bool {
	return seg != nil && uint(offset) < uint(seg.size) && uint(size) <= uint(seg.size-offset)
}

// locate finds the segment that holds a range. outside is the code for a bad offset.
func (s *session) locate(id SegmentID, rank, offset, size int, outside Code) (*segment, error) {
	seg, err := s.find(id, rank, outside)
	switch {
	case err != nil || seg.holds(offset, size):
		return seg, err
	case seg.holds(offset, 0):
		outside = ErrTransferSize
	}
	return nil, outside.wrap(fault.New(fault.ErrBounds, "%d bytes at offset %d are outside the %d of segment %d of rank %d",
		size, offset, seg.size, id, rank))
}

// ends finds a transfer's segments, and checks all else that a post of it needs, in GPI-2's order. The caller holds the
// queue's lock.
func (s *session) ends(t *Transfer, rank int, queue QueueID) (local, remote *segment, err error) {
	if local, err = s.locate(t.Local, s.rank, t.LocalOffset, t.Size, ErrLocalOffset); err != nil {
		return nil, nil, err
	}
	if remote, err = s.locate(t.Remote, rank, t.RemoteOffset, t.Size, ErrRemoteOffset); err != nil {
		return nil, nil, err
	}
	if err = s.queue(queue).check(queue); err == nil && t.Size > s.config.TransferSizeMax {
		err = ErrTransferSize.errorf("%d bytes are more than TransferSizeMax, %d", t.Size, s.config.TransferSizeMax)
	}
	return local, remote, err
}

// Write (gaspi_write) posts a copy of size bytes from a segment of this rank to one of another, or of itself. It returns
// ErrQueueFull if the queue has no slot. A post never waits for another rank; Wait says how it went.
func (p *Proc) Write(local SegmentID, localOffset, rank int, remote SegmentID, remoteOffset, size int, queue QueueID) error {
	s := p.live.Load()
	if to := s.lookup(remote, rank); to.holds(remoteOffset, size) && s.allows(size) && s.tryQueue(queue) {
		q, from := &s.queues[queue], s.own[local].Load()
		if from.holds(localOffset, size) && q.take(1) {
			if p.counting() {
				q.counts[CounterWrite]++
				q.counts[CounterBytesWritten] += uint64(size)
			}
			if src := from.bytes[localOffset : localOffset+size]; size != 8 || !to.data.PutWord(remoteOffset, (*[8]byte)(src)) {
				if r := to.data.Put(remoteOffset, src, q.mode); !r.Finished() || to.data.Unsettled() {
					q.wrote(rank, r, from.dataRegion, to.data)
				}
			}
			q.mu.Unlock()
			return nil
		}
		q.mu.Unlock()
	}
	return s.post(&batch{rank: rank, queue: queue}, []Transfer{{local, localOffset, remote, remoteOffset, size}})
}

func (s *session) tryQueue(id QueueID) bool { return id < QueueMax && s.queues[id].mu.TryLock() }

// allows reports whether size is from 1 to the limit.
func (s *session) allows(size int) bool { return uint(size-1) < uint(s.config.TransferSizeMax) }

// Read (gaspi_read) posts a copy of size bytes from a rank's segment to one of this rank's. The data is there after Wait.
func (p *Proc) Read(local SegmentID, localOffset, rank int, remote SegmentID, remoteOffset, size int, queue QueueID) error {
	s := p.live.Load()
	if from := s.lookup(remote, rank); from.holds(remoteOffset, size) && s.allows(size) && s.tryQueue(queue) {
		q, to := &s.queues[queue], s.own[local].Load()
		if to.holds(localOffset, size) && q.take(1) {
			if p.counting() {
				q.counts[CounterRead]++
				q.counts[CounterBytesRead] += uint64(size)
			}
			if dst := to.bytes[localOffset : localOffset+size]; size != 8 || !from.data.GetWord(remoteOffset, (*[8]byte)(dst)) {
				if r := from.data.Get(remoteOffset, dst, 0); !r.Finished() {
					q.read(rank, r, to)
				}
			}
			q.mu.Unlock()
			return nil
		}
		q.mu.Unlock()
	}
	return s.post(&batch{reads: true, rank: rank, queue: queue}, []Transfer{{local, localOffset, remote, remoteOffset, size}})
}

// WriteNotify (gaspi_write_notify) is Write and then Notify on the remote segment, in one slot.
func (p *Proc) WriteNotify(local SegmentID, localOffset, rank int, remote SegmentID, remoteOffset, size int,
	id int, value uint32, queue QueueID,
) error {
	s := p.live.Load()
	if to := s.lookup(remote, rank); to.holds(remoteOffset, size) && s.allows(size) && s.tryQueue(queue) {
		q, from := &s.queues[queue], s.own[local].Load()
		if from.holds(localOffset, size) && value != 0 && q.slots.Reading == 0 &&
			uint(id) < uint(to.cells.Size()/cellSize) && q.take(1) {
			src := from.bytes[localOffset : localOffset+size]
			if to.card.Polled != 0 && to.data.PutSignal(remoteOffset, src, to.cells, uint32(id), value) {
				q.wrote(rank, engine.Request{}, nil, to.data)
			} else if q.wrote(rank, to.data.Put(remoteOffset, src, q.mode|engine.More), from.dataRegion, to.data) {
				q.notify(to, rank, id, value)
			}
			if p.counting() {
				q.counts[CounterWriteNotify]++
				q.counts[CounterBytesWritten] += uint64(size)
			}
			q.mu.Unlock()
			return nil
		}
		q.mu.Unlock()
	}
	return s.post(&batch{rank: rank, queue: queue, notifies: true, notified: remote, id: id, value: value},
		[]Transfer{{local, localOffset, remote, remoteOffset, size}})
}

// ReadNotify (gaspi_read_notify) is Read, and sets a notification of the local segment to 1 once the data has landed.
func (p *Proc) ReadNotify(local SegmentID, localOffset, rank int, remote SegmentID, remoteOffset, size int,
	id int, queue QueueID,
) error {
	return p.live.Load().post(&batch{reads: true, rank: rank, queue: queue, notifies: true, notified: local, id: id, value: 1},
		[]Transfer{{local, localOffset, remote, remoteOffset, size}})
}

// WriteList (gaspi_write_list) posts several writes to one rank: all of them or, if it returns an error, none. Each that is
// not empty takes a slot, but a list longer than the queue fits an empty one.
func (p *Proc) WriteList(rank int, list []Transfer, queue QueueID) error {
	return p.live.Load().post(&batch{isList: true, rank: rank, queue: queue}, list)
}

// ReadList (gaspi_read_list) is WriteList for reads.
func (p *Proc) ReadList(rank int, list []Transfer, queue QueueID) error {
	return p.live.Load().post(&batch{isList: true, reads: true, rank: rank, queue: queue}, list)
}

// WriteListNotify (gaspi_write_list_notify) is WriteList and then Notify on one of the rank's segments, which needs no
// further slot.
func (p *Proc) WriteListNotify(rank int, list []Transfer, notified SegmentID, id int, value uint32, queue QueueID) error {
	return p.live.Load().post(
		&batch{isList: true, rank: rank, queue: queue, notifies: true, notified: notified, id: id, value: value}, list)
}

// ReadListNotify (gaspi_read_list_notify) is ReadList, and sets a notification of one of this rank's segments to 1 once all
// the data has landed.
func (p *Proc) ReadListNotify(rank int, list []Transfer, notified SegmentID, id int, queue QueueID) error {
	return p.live.Load().post(
		&batch{isList: true, reads: true, rank: rank, queue: queue, notifies: true, notified: notified, id: id, value: 1}, list)
}

// Notify (gaspi_notify) posts a store of value, which is not 0, in a notification of a rank's segment. It never overtakes
// what was posted earlier to that rank on the queue.
func (p *Proc) Notify(remote SegmentID, rank, id int, value uint32, queue QueueID) error {
	return p.live.Load().post(&batch{rank: rank, queue: queue, notifies: true, notified: remote, id: id, value: value}, nil)
}

// A batch describes any post, apart from its transfers.
type batch struct {
	reads, isList, notifies bool
	queue                   QueueID
	notified                SegmentID
	value                   uint32
	rank, id                int
}

// slots returns what a post takes of a queue of some depth.
func (b *batch) slots(list []Transfer, depth uint32) (n uint32) {
	for i := range list {
		if list[i].Size > 0 {
			n++
		}
	}
	if n == 0 && b.notifies && !b.reads {
		return 1
	}
	return min(n, depth)
}

func (b *batch) verb(list []Transfer) string {
	switch {
	case b.reads:
		return "read"
	case len(list) > 0 || b.isList:
		return "write"
	}
	return "notify"
}

// post may be called on a nil session. Write, Read and WriteNotify are short cuts through it.
func (s *session) post(b *batch, list []Transfer) error {
	if s == nil {
		return in(b.verb(list), ErrNotInitialized)
	}
	q := s.queue(b.queue)
	q.mu.Lock()
	defer q.mu.Unlock()
	// The segments that were checked are the ones used, even if the table changes meanwhile.
	q.legs = q.legs[:0]
	bytes, notified, err := s.checkBatch(q, b, list)
	if err != nil {
		return in(b.verb(list), err)
	}
	if n := b.slots(list, q.depth()); n > 0 && !q.take(n) {
		return ErrQueueFull
	}
	if b.reads {
		q.startReads(b, list, notified, s.rank)
	} else {
		q.startWrites(b, list, notified)
	}
	if len(list) > 0 && s.proc.counting() {
		q.count(b, bytes)
	}
	return nil
}

// A leg is the two segments of a transfer.
type leg struct{ local, remote *segment }

func (s *session) checkBatch(q *queue, b *batch, list []Transfer) (bytes int, notified *segment, err error) {
	if b.isList {
		if b.notifies && b.value == 0 {
			return 0, nil, ErrNotificationValue
		}
		if len(list) == 0 || len(list) > s.config.RWListElemMax {
			return 0, nil, ErrCount.errorf("a list has 1 to %d entries, not %d", s.config.RWListElemMax, len(list))
		}
		if err := q.check(b.queue); err != nil {
			return 0, nil, err
		}
	}
	for i := range list {
		local, remote, err := s.ends(&list[i], b.rank, b.queue)
		if err != nil {
			return 0, nil, err
		}
		q.legs, bytes = append(q.legs, leg{local, remote}), bytes+list[i].Size
	}
	if !b.notifies {
		return bytes, nil, nil
	}
	if b.reads {
		notified, err = s.find(b.notified, s.rank, ErrLocalOffset)
	} else {
		notified, err = s.find(b.notified, b.rank, ErrRemoteOffset)
	}
	switch err = cmp.Or(err, q.check(b.queue)); {
	case err != nil:
	case b.value == 0:
		err = ErrNotificationValue
	default:
		err = notified.checkNotifications(b.id, 1)
	}
	return bytes, notified, err
}

// modeOf holds back every transfer of a batch but what comes last.
func modeOf(list []Transfer, i int) engine.Mode {
	for _, t := range list[i+1:] {
		if t.Size > 0 {
			return engine.More
		}
	}
	return 0
}

func (q *queue) startWrites(b *batch, list []Transfer, notified *segment) {
	held := b.notifies && q.reading(b.rank)
	for i := range list {
		t, l, mode := &list[i], q.legs[i], engine.More
		if t.Size == 0 {
			continue
		}
		if !b.notifies || held {
			mode = modeOf(list, i)
		}
		r := l.remote.data.Put(t.RemoteOffset, l.local.bytes[t.LocalOffset:t.LocalOffset+t.Size], q.mode|mode)
		if !q.wrote(b.rank, r, l.local.dataRegion, l.remote.data) {
			return
		}
	}
	if held {
		q.requests.HoldSignal(b.rank, notified.cells, b.id, b.value, 0, q.mode)
	} else if b.notifies {
		q.notify(notified, b.rank, b.id, b.value)
	}
}

func (q *queue) notify(seg *segment, rank, id int, value uint32) {
	_, r := seg.cells.Atomic(engine.Swap32, id*cellSize, uint64(value), 0, q.mode|engine.NoReply)
	q.wrote(rank, r, nil, seg.cells)
}

func (q *queue) startReads(b *batch, list []Transfer, notified *segment, self int) {
	unfinished := 0
	for i := range list {
		t, l := &list[i], q.legs[i]
		if t.Size == 0 {
			continue
		}
		if r := l.remote.data.Get(t.RemoteOffset, l.local.bytes[t.LocalOffset:t.LocalOffset+t.Size], modeOf(list, i)); !r.Finished() {
			q.read(b.rank, r, l.local)
			unfinished++
		}
	}
	switch {
	case !b.notifies:
	case unfinished > 0 || q.reading(b.rank):
		q.requests.HoldSignal(b.rank, notified.cells, b.id, b.value, unfinished, 0)
	default:
		q.notify(notified, self, b.id, b.value)
	}
}
