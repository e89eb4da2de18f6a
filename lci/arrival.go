package lci

import (
	"fmt"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
)

// host is a device as its inbox sees it.
type host Device

func (h *host) Match(m *engine.Message) ([]byte, engine.Taker) {
	d, st := (*Device)(h), m.Envelope()
	head := header(st.Value)
	e, policy := &d.net.matching, MatchNone
	if head.kind() != kindNetSend {
		t := d.rt.rcomps.find(head.rcomp())
		if t == nil || t.matching == nil {
			return nil, (*stray)(d)
		}
		e, policy = t.matching, t.policy
	}
	switch r, ok := e.arrive(d, m, policy, policy.key(st.Rank, st.Tag)); {
	case !ok:
		return nil, (*stray)(d)
	case r == nil:
		return nil, nil
	case head&flagList != 0:
		return nil, r
	default:
		return r.buffer, r
	}
}

// stray takes the messages for matching engines that do not exist.
type stray Device

func (s *stray) Take(m *engine.Message) {
	st := m.Envelope()
	m.Release()
	s.Complete(st, nil)
}

func (s *stray) Complete(st engine.Status, _ error) {
	s.inbox.Report(invalid("rank %d sent tag %d to a matching engine that this rank does not have", st.Rank, st.Tag))
}

func (h *host) StateChanged() {
	d := (*Device)(h)
	d.degraded.Store(true)
	hopeless := map[int]error{}
	for rank := AnySource; rank < d.rt.size; rank++ {
		hopeless[rank] = d.inbox.Obstacle(rank)
	}
	for _, e := range d.engines() {
		e.failHopeless(d, hopeless)
	}
}

func (h *host) Activate(a engine.Arrival, short engine.Short) {
	d, head := (*Device)(h), header(a.Value)
	status := Status{Rank: a.Rank, Tag: a.Tag, Size: a.Size, Device: d}
	switch t := d.rt.rcomps.find(head.rcomp()); {
	case head.kind() == kindNetSignal:
		d.fetchSignal(netComp{&d.net, NetRemoteWrite}, &a, &short, &status)
	case t == nil || t.comp == nil:
		a.Discard()
		d.inbox.Report(invalid("rank %d sent tag %d to remote completion %d, which this rank has not registered", a.Rank, a.Tag, head.rcomp()))
	case head.kind() == kindSignal:
		d.fetchSignal(t.comp, &a, &short, &status)
	case a.Message == nil && a.Size <= maxInline && !t.zeroCopy:
		status.origin, status.inline = fromInline, short
		d.signal(t.comp, &status)
	default:
		d.fetch(t, &a, &short, &status)
	}
}

// fetchSignal delivers the signal of a put or get, whose payload is the keys of the regions that it vouches for.
func (d *Device) fetchSignal(c Comp, a *engine.Arrival, short *engine.Short, status *Status) {
	if status.Size = 0; a.Message != nil {
		a.Message.Receive(nil, engine.Grow).Then(&delivery{d, c, *status})
		return
	}
	status.Err = d.refusedRegion(a.Rank, kernel.Bytes(short[:])[:a.Size])
	d.signal(c, status)
}

// refusedRegion says whether a transfer with a rank has found one of these regions gone.
func (d *Device) refusedRegion(rank int, keys []byte) error {
	for i := range len(keys) / wire.WordSize {
		if d.lane.Refused(rank, wire.Word(keys, i)) {
			return errDeregistered
		}
	}
	return nil
}

var errDeregistered = fault.New(fault.ErrClosed, "the memory of the put or get had been deregistered")

// fetch delivers an active message whose payload needs memory.
func (d *Device) fetch(t *target, a *engine.Arrival, short *engine.Short, status *Status) {
	head, m := header(a.Value), a.Message
	if head&flagList != 0 && m != nil {
		m.Receive(nil, engine.Grow).Then(&delivery{d, t.comp, *status})
		return
	}
	if t.zeroCopy && head&flagRendezvous == 0 && a.Size <= d.pool.payload {
		if pk := d.pool.lend(); pk != nil {
			status.origin, status.data = fromPacket, pk.bytes[:a.Size]
		}
	}
	if status.origin != fromPacket {
		status.origin = fromAllocator
		status.data, status.Err = d.rt.allocate(a.Size)
	}
	switch {
	case status.Err != nil:
	case m == nil:
		copy(status.data, kernel.Bytes(short[:]))
	case m.Whole():
		copy(status.data, m.Envelope().Data)
	default:
		m.Receive(status.data, 0).Then(&delivery{d, t.comp, *status})
		return
	}
	a.Discard()
	d.signal(t.comp, status)
}

func (rt *Runtime) allocate(size int) ([]byte, error) {
	buffer := rt.Allocator().Allocate(size)
	if len(buffer) < size {
		return nil, fault.New(fault.ErrNoMemory, "the allocator gave %d bytes for an active message of %d", len(buffer), size)
	}
	return buffer[:size], nil
}

// A delivery is an active message or a signal whose data is on its way.
type delivery struct {
	device *Device
	comp   Comp
	status Status
}

func (v *delivery) Complete(st engine.Status, err error) {
	d, status := v.device, &v.status
	if err != nil {
		// The sender has cancelled it or died, and Progress tells of deaths.
		_ = d.Release(status)
		return
	}
	if head := header(st.Value); head.kind() != kindAM {
		status.Err = d.refusedRegion(status.Rank, st.Data)
	} else if head&flagList != 0 {
		if err := v.unpack(st.Data); err != nil {
			_ = d.Release(status)
			status.Err = fmt.Errorf("an active message from rank %d: %w", status.Rank, err)
		}
	}
	d.signal(v.comp, status)
}

func (v *delivery) unpack(message []byte) error {
	parts, err := splitParts(message)
	v.status.origin, v.status.Size = fromAllocator, 0
	for _, part := range parts {
		buffer, err := v.device.rt.allocate(len(part))
		if err != nil {
			return err
		}
		v.status.Size += copy(buffer, part)
		v.status.Buffers = append(v.status.Buffers, buffer)
	}
	return err
}

// Release gives the payload of an active message that came by this device back to the allocator or the packet pool,
// and takes it out of the status. With the default allocator, only a status that is InPacket needs it.
func (d *Device) Release(status *Status) (err error) {
	switch status.origin {
	case fromCaller:
		return nil
	case fromPacket:
		err = d.pool.PutUpacket(status.data)
	case fromAllocator:
		for _, buffer := range status.Buffers {
			d.rt.Allocator().Deallocate(buffer)
		}
		if status.data != nil {
			d.rt.Allocator().Deallocate(status.data)
		}
	}
	status.origin, status.data, status.Buffers = fromCaller, nil, nil
	return err
}
