package photon

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/list"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/observe"
)

// A remote ID is a message that follows its data on the lane. Its tag is the key of the region that was written, or
// zero. The target takes one at a time from each rank, so the rest stay within the engine's credit. Beyond that
// credit each send still costs the target an envelope, which is why a ledger limits those in flight.

// A ledger sends the remote IDs for one rank, in order.
type ledger struct {
	mu       sync.Mutex // taken before the lane's lock
	inFlight int
	backlog  list.List[operation]
	written  atomic.Bool
}

// signal sends o's remote ID, now or when the ledger has room, and then ends that part of o.
func (o *operation) signal() {
	p := o.photon
	l := &p.ledgers[o.rank]
	l.mu.Lock()
	l.backlog.Push(&o.node)
	if full := l.inFlight >= p.config.LedgerEntries; full {
		l.mu.Unlock()
		p.lane.Push() // the put was waiting to leave with its ID
		p.tend()
		return
	}
	l.sendAndUnlock(p)
}

func (l *ledger) sendAndUnlock(p *Photon) {
	for l.inFlight < p.config.LedgerEntries && !l.backlog.Empty() {
		o := l.backlog.Pop()
		r := p.ids.StartSend(o.rank, o.buffer, o.remote.integer, []byte(o.remote.bytes), engine.Sparing)
		if r.Finished() || r.Err() != nil {
			o.end(r.Err())
			continue
		}
		l.inFlight++
		// Then may call Complete, which takes the lock.
		l.mu.Unlock()
		r.Then((*sentID)(o))
		l.mu.Lock()
	}
	l.mu.Unlock()
}

// A sentID is an operation whose remote ID is in flight.
type sentID operation

func (s *sentID) Complete(_ engine.Status, err error) {
	o := (*operation)(s)
	p := o.photon
	l := &p.ledgers[o.rank]
	o.end(err)
	l.mu.Lock()
	l.inFlight--
	l.sendAndUnlock(p)
}

// A source is a rank as a sender of remote IDs. It has a receive posted, or is full, or has ended.
type source struct {
	node   list.Node[source]
	photon *Photon
	rank   int
	room   []byte

	// Under Photon.mu.
	full  bool
	id    ID
	err   error // of the put that id belongs to
	ended error // why no more IDs will come
	acked bool
}

func (s *source) receive() {
	s.photon.ids.StartReceive(s.rank, engine.AnyTag, s.room, engine.Grow).Then(s)
}

func (s *source) Complete(st engine.Status, err error) {
	p := s.photon
	if err != nil {
		s.end(err)
		return
	}
	s.room = st.Data
	if st.Tag != 0 && p.lane.Refused(s.rank, st.Tag) {
		err = fault.New(fault.ErrClosed, "put from rank %d: its buffer had been unregistered, and the data is lost", s.rank)
	}
	p.mu.Lock()
	if p.closed != nil {
		p.mu.Unlock()
		s.receive()
		return
	}
	s.full, s.id, s.err = true, ID{st.Value, string(st.Data)}, err
	p.arrived.Push(&s.node)
	p.mu.Unlock()
	p.wake()
}

func (s *source) end(err error) {
	p := s.photon
	p.receiving.Add(-1)
	var who *fault.RankError
	p.mu.Lock()
	s.ended = err
	if errors.As(err, &who) {
		s.ended = who
		if !errors.Is(who, fault.ErrRankLeft) && !s.acked {
			p.failed = append(p.failed, s)
		}
	}
	p.mu.Unlock()
	p.wake()
}

// countID says what a remote ID counts as. It is none of the program's data.
func countID(_ uint64, _ int, arrival bool) (observe.Kind, int) {
	if arrival {
		return observe.PhotonProbe, 0
	}
	return observe.PhotonID, 0
}
