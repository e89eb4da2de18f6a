package lci

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

const (
	// packetOverhead is what LCI's headers take of a packet. Ours travel elsewhere, but programs count on the limit.
	packetOverhead = 64 + 12
	maxPacketSize  = 1 << 30
)

// A PacketPool (packet_pool_t) is a bounded store of buffers. A packet holds an active message for a ZeroCopyAM completion
// object, or whatever the user writes in it. The copy of a message that could not leave at once counts as one too.
type PacketPool struct {
	rt      *Runtime
	attr    PacketPoolAttr
	payload int
	freed   atomic.Bool
	// These spare most posts from taking the lock.
	available, lent atomic.Int64

	mu      sync.Mutex
	free    []*packet
	packets map[uint64]*packet // by address
}

type packet struct {
	pool  *PacketPool
	bytes []byte
	lent  bool // the user has it
}

// AllocPacketPool (alloc_packet_pool) makes a packet pool.
func (rt *Runtime) AllocPacketPool(attr *PacketPoolAttr) (*PacketPool, error) {
	p, d := &PacketPool{rt: rt, attr: given(attr), packets: map[uint64]*packet{}}, &rt.defaults.runtime.PacketPool
	a := &p.attr
	switch err := cmp.Or(settle("PacketSize", &a.PacketSize, d.PacketSize), settle("NPackets", &a.NPackets, d.NPackets)); {
	case err != nil:
		return nil, err
	case rt.freed.Load():
		return nil, freed("runtime")
	case a.PacketSize <= packetOverhead || a.PacketSize > maxPacketSize:
		return nil, invalid("a packet must have %d to %d bytes, not %d", packetOverhead+1, maxPacketSize, a.PacketSize)
	}
	p.payload = a.PacketSize - packetOverhead
	p.available.Store(int64(a.NPackets))
	return p, nil
}

// Free (free_packet_pool) frees a pool that no device was made with. Packets that are out stay valid.
func (p *PacketPool) Free() error {
	for _, d := range p.rt.listDevices() {
		if d.pool == p {
			return invalid("the packet pool still has a device")
		}
	}
	if p.freed.Swap(true) {
		return freed("packet pool")
	}
	for _, d := range p.rt.listDevices() {
		d.pools.Delete(p)
	}
	return nil
}

// Attr returns the attributes in force.
func (p *PacketPool) Attr() PacketPoolAttr { return p.attr }

// MaxBcopySize (get_max_bcopy_size) returns the payload of a packet, which is the most that is sent before its receive is
// posted.
func (p *PacketPool) MaxBcopySize() int { return p.payload }

// Available returns how many packets are free.
func (p *PacketPool) Available() int { return int(p.available.Load()) }

// Register (register_packet_pool) readies the pool for posts on a device, as the first of them would.
func (p *PacketPool) Register(d *Device) error {
	if p.freed.Load() {
		return freed("packet pool")
	}
	d, err := p.rt.deviceFor(d, nil)
	if err == nil {
		d.pools.Store(p, nil)
	}
	return err
}

// Deregister (deregister_packet_pool) undoes Register, for a device that was made with another pool.
func (p *PacketPool) Deregister(d *Device) error {
	d, err := p.rt.deviceFor(d, nil)
	switch {
	case err != nil:
		return err
	case d.pool == p:
		return invalid("the device was made with this packet pool")
	}
	if _, was := d.pools.LoadAndDelete(p); !was {
		return invalid("the packet pool is not registered with the device")
	}
	return nil
}

// GetUpacket (get_upacket) returns the payload area of a packet, or nil if none is free. A send, active message or put
// that uses this pool, and whose buffer starts there, takes the packet over unless it answers retry or is refused with an
// error.
func (p *PacketPool) GetUpacket() []byte {
	if pk := p.lend(); pk != nil {
		return pk.bytes
	}
	return nil
}

// PutUpacket (put_upacket) returns a packet, given any slice that starts where its payload area does.
func (p *PacketPool) PutUpacket(upacket []byte) error {
	pk := p.reclaim(upacket)
	if pk == nil {
		return invalid("the buffer is not a packet that this pool has given out")
	}
	pk.release()
	return nil
}

// reserve counts a packet out, if that leaves some free.
func (p *PacketPool) reserve(leave int) bool {
	for n := p.available.Load(); n > int64(leave) && !p.freed.Load(); n = p.available.Load() {
		if p.available.CompareAndSwap(n, n-1) {
			return true
		}
	}
	return false
}

// lend returns a packet for the user, or nil.
func (p *PacketPool) lend() (pk *packet) {
	if !p.reserve(0) {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.free) - 1; last >= 0 {
		pk, p.free = p.free[last], p.free[:last]
	} else {
		lines := (p.payload + cpu.LineSize - 1) / cpu.LineSize
		pk = &packet{pool: p, bytes: make([]byte, lines*cpu.LineSize)[:p.payload:p.payload]}
		p.packets[layout.Address(pk.bytes)] = pk
	}
	pk.lent = true
	p.lent.Add(1)
	return pk
}

// reclaim takes from the user the packet at which buffer starts, if there is one.
func (p *PacketPool) reclaim(buffer []byte) *packet {
	if p.lent.Load() == 0 {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	pk := p.packets[layout.Address(buffer)]
	if pk == nil || !pk.lent {
		return nil
	}
	pk.lent = false
	p.lent.Add(-1)
	return pk
}

// relend undoes reclaim.
func (pk *packet) relend() {
	p := pk.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	pk.lent = true
	p.lent.Add(1)
}

func (pk *packet) release() {
	p := pk.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.free = append(p.free, pk)
	p.available.Add(1)
}
