package gaspi

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/gaspicore/mirror"
)

// A SegmentID names a segment among one rank's. The program picks it, below Config.SegmentMax.
type SegmentID uint8

// A segment is one rank's, this one's or another's. Where it lies never changes.
type segment struct {
	size        int
	data, cells *engine.Remote
	card        card

	// Only for this rank's own.
	bytes                  []byte
	words                  []uint32 // the cells
	dataRegion, cellRegion *engine.Region
	// ctx ends when the segment is deleted, which then waits for the passive calls that hold messaging for reading.
	ctx       context.Context
	cancel    func()
	messaging sync.RWMutex
	waiters   atomic.Int32 // in NotifyWaitsome
	crowd     crowd
}

// holders has the segments of one id, by rank.
type holders []atomic.Pointer[segment]

// A card tells another rank how to reach a segment.
type card struct {
	// Serial grows with each segment that a rank makes, since cards may come out of order. Zero is no segment.
	Serial, ID  uint64
	Data, Cells engine.Handle
	// Polled is 1 if whoever reads the cells also polls the lane, which C does not.
	Polled uint64
}

const cellSize = 4

// lookup returns nil if there is no such segment, whatever the reason: even the session may be nil.
func (s *session) lookup(id SegmentID, rank int) *segment {
	if s == nil {
		return nil
	}
	if h := s.segments[id].Load(); h != nil && uint(rank) < uint(len(*h)) {
		return (*h)[rank].Load()
	}
	return nil
}

// find is lookup with the reason. absent is the code for a segment that is deleted or not registered.
func (s *session) find(id SegmentID, rank int, absent Code) (*segment, error) {
	if seg := s.lookup(id, rank); seg != nil {
		return seg, nil
	}
	if err := s.checkSegmentID(id); err != nil {
		return nil, err
	}
	if s.segments[id].Load() == nil {
		return nil, ErrNullPointer.errorf("segment %d has never been created or registered here", id)
	}
	if err := s.checkRank(rank); err != nil {
		return nil, err
	}
	if rank == s.rank {
		return nil, absent.errorf("this rank has no segment %d", id)
	}
	return nil, absent.errorf("rank %d has not registered its segment %d with this rank", rank, id)
}

func (s *session) checkSegmentID(id SegmentID) error {
	if int(id) >= s.config.SegmentMax {
		return ErrSegment.errorf("segment %d is beyond the limit of %d segments", id, s.config.SegmentMax)
	}
	return nil
}

func (s *session) checkNewSegment(id SegmentID, size int) error {
	if size <= 0 {
		return ErrSegmentSize.errorf("a segment cannot have %d bytes", size)
	}
	if err := s.checkSegmentID(id); err != nil || s.lookup(id, s.rank) == nil {
		return err
	}
	if len(s.ownSegments()) == s.config.SegmentMax {
		return ErrManySegments
	}
	return ErrSegment.errorf("segment %d exists already", id)
}

func (s *session) ownSegments() (ids []SegmentID) {
	for id := range SegmentID(s.config.SegmentMax) {
		if s.lookup(id, s.rank) != nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// makeSegment allocates size bytes, or adopts memory if that is not nil.
func (s *session) makeSegment(id SegmentID, size int, memory []byte) (*segment, error) {
	seg := &segment{size: size}
	err := s.edit(func() (err error) {
		if err := s.checkNewSegment(id, size); err != nil {
			return err
		}
		if memory != nil {
			seg.dataRegion, err = s.lane.Adopt(memory)
		} else {
			seg.dataRegion, err = s.lane.Allocate(size)
		}
		if err != nil {
			return err
		}
		if seg.cellRegion, err = s.lane.Allocate(s.config.NotificationNum * cellSize); err != nil {
			seg.dataRegion.Free()
			return err
		}
		s.serials++
		seg.ctx, seg.cancel = context.WithCancel(s.ctx)
		seg.crowd.turns = newTurns()
		seg.card = card{s.serials, uint64(id), seg.dataRegion.Handle(), seg.cellRegion.Handle(), 0}
		if seg.dataRegion.AcceptSignals(seg.cellRegion); s.proc.mirror == nil {
			seg.card.Polled = 1
		}
		seg.bytes, seg.words = seg.dataRegion.Bytes(), kernel.Slice[uint32](seg.cellRegion.Bytes())
		seg.data, seg.cells = s.lane.Attach(s.ctx, s.rank, seg.card.Data), s.lane.Attach(s.ctx, s.rank, seg.card.Cells)
		s.replace(id, s.rank, seg)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return seg, nil
}

// admit makes another rank's segment reachable.
func (s *session) admit(rank int, c card) error {
	if c.ID >= uint64(len(s.segments)) || rank == s.rank {
		return nil
	}
	id, seg := SegmentID(c.ID), &segment{card: c, data: s.lane.Attach(s.ctx, rank, c.Data), cells: s.lane.Attach(s.ctx, rank, c.Cells)}
	seg.size = seg.data.Size()
	err := s.edit(func() error {
		if old := s.lookup(id, rank); old == nil || old.card.Serial < c.Serial {
			s.replace(id, rank, seg)
			seg = nil
		}
		return nil
	})
	if seg != nil {
		s.release(seg)
	}
	return err
}

// replace changes one entry of the table, perhaps to nil. The caller holds mu.
func (s *session) replace(id SegmentID, rank int, seg *segment) {
	h := s.segments[id].Load()
	if h == nil {
		h = new(make(holders, s.size))
		s.segments[id].Store(h)
	}
	if rank == s.rank {
		s.own[id].Store(seg)
	}
	m := s.proc.mirror
	if old := (*h)[rank].Swap(seg); old != nil {
		if m != nil {
			m.Hide(uint8(id), rank)
		}
		s.release(old)
	}
	if seg != nil && m != nil {
		m.Show(uint8(id), rank, mirror.Segment{Data: seg.data, Cells: seg.cells})
	}
}

func (s *session) release(seg *segment) {
	if s.suspended.forget(seg); seg.dataRegion == nil {
		seg.data.Detach()
		seg.cells.Detach()
		return
	}
	for i := range s.queues {
		s.queues[i].letGo(seg)
	}
	seg.cancel()
	seg.messaging.Lock()
	defer seg.messaging.Unlock()
	// The cells go first, so that no notification arrives whose data was refused.
	seg.cellRegion.Free()
	seg.dataRegion.Free()
}

func (s *session) removeSegments() {
	for id := range s.segments {
		if s.segments[id].Load() != nil {
			for rank := range s.size {
				s.replace(SegmentID(id), rank, nil)
			}
		}
	}
}

// SegmentAlloc (gaspi_segment_alloc) makes a zeroed segment, aligned to 64 bytes, that only this rank can reach until
// SegmentRegister.
func (p *Proc) SegmentAlloc(id SegmentID, size int) error {
	return p.call("allocate segment", func(s *session) error {
		_, err := s.makeSegment(id, size, nil)
		return s.counted(CounterSegmentAlloc, err)
	})
}

// SegmentBind (gaspi_segment_bind) is SegmentAlloc over the caller's memory. Other ranks cannot map that, so on one machine
// it is slower.
func (p *Proc) SegmentBind(id SegmentID, memory []byte) error {
	return p.call("bind segment", func(s *session) error {
		_, err := s.makeSegment(id, len(memory), memory)
		return s.counted(CounterSegmentBind, err)
	})
}

// SegmentRegister (gaspi_segment_register) lets a rank reach this rank's segment. That rank makes no call, and need not have
// the id itself.
func (p *Proc) SegmentRegister(id SegmentID, rank int, timeout time.Duration) error {
	return p.call("register segment", func(s *session) error {
		seg, err := s.find(id, s.rank, ErrSegmentSize)
		if badRank := s.checkRank(rank); badRank != nil && (err == nil || errors.Is(err, ErrSegmentSize)) {
			err = badRank
		}
		if err == nil && rank != s.rank {
			err = s.deliver(operation{kind: registering, rank: rank, segment: seg}, orderRegister,
				kernel.Bytes([]card{seg.card}), timeout)
		}
		return s.counted(CounterSegmentRegister, err)
	})
}

// SegmentDelete (gaspi_segment_delete) frees this rank's segment and its id, and cancels the unfinished requests that use
// its memory. Other ranks' segments of that id stay reachable.
func (p *Proc) SegmentDelete(id SegmentID) error {
	return p.call("delete segment", func(s *session) error {
		return s.edit(func() error {
			_, err := s.find(id, s.rank, ErrSegmentSize)
			if err == nil {
				s.replace(id, s.rank, nil)
			}
			return s.counted(CounterSegmentDelete, err)
		})
	})
}

// Segment (gaspi_segment_ptr) returns the memory of this rank's segment. It must not be used after SegmentDelete or Term.
func (p *Proc) Segment(id SegmentID) ([]byte, error) {
	return query(p, "segment", func(s *session) ([]byte, error) {
		seg, err := s.find(id, s.rank, ErrSegmentSize)
		if err != nil {
			return nil, err
		}
		return seg.bytes, nil
	})
}

// SegmentOf (gaspi_segment_ptr) is Proc.Segment as the whole elements that fit. T must have no pointers.
func SegmentOf[T any](p *Proc, id SegmentID) ([]T, error) {
	bytes, err := p.Segment(id)
	if err != nil {
		return nil, err
	}
	if _, err := dtype.ElementOf[T]("segment"); err != nil {
		return nil, ErrFailed.wrap(err)
	}
	return kernel.Slice[T](bytes), nil
}

// Bytes views a slice as the memory for SegmentBind or SegmentUse.
func Bytes[T Number](s []T) []byte { return kernel.Bytes(s) }

// SegmentSize (gaspi_segment_size) returns the size of a rank's segment. It fails until that rank has registered it here.
func (p *Proc) SegmentSize(id SegmentID, rank int) (int, error) {
	return query(p, "segment size", func(s *session) (int, error) {
		seg, err := s.find(id, rank, ErrSegmentSize)
		if err != nil {
			return 0, err
		}
		return seg.size, nil
	})
}

// SegmentList (gaspi_segment_list) returns the ids of this rank's segments, in ascending order.
func (p *Proc) SegmentList() ([]SegmentID, error) {
	return query(p, "list segments", func(s *session) ([]SegmentID, error) { return s.ownSegments(), nil })
}

// SegmentNum (gaspi_segment_num) returns the number of this rank's segments.
func (p *Proc) SegmentNum() (int, error) {
	ids, err := p.SegmentList()
	return len(ids), err
}

// SegmentAvailLocal (gaspi_segment_avail_local) returns the lowest id that this rank does not use.
func (p *Proc) SegmentAvailLocal() (SegmentID, error) {
	return query(p, "find a segment id", func(s *session) (SegmentID, error) {
		for id := range SegmentID(s.config.SegmentMax) {
			if s.lookup(id, s.rank) == nil {
				return id, nil
			}
		}
		return 0, ErrManySegments
	})
}
