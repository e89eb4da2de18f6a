package lci

import (
	"sync/atomic"

	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// An MR (mr_t) is memory that peers can reach through one device.
type MR struct {
	device *Device
	region *engine.Region
	freed  atomic.Bool
}

// An RMR (rmr_t) names an MR to other ranks. It is plain data, to be sent as it is, and is checked at every use. The zero
// RMR is none.
type RMR struct {
	device, rank, key, size uint64
}

// Size returns the length of the memory.
func (r RMR) Size() int { return int(r.size) }

// RegisterMemory (register_memory) opens buffer to puts and gets on the device's counterparts. They are served whether or
// not this rank makes progress.
func (d *Device) RegisterMemory(buffer []byte) (*MR, error) {
	region, err := d.lane.Adopt(buffer)
	if err != nil {
		return nil, err
	}
	return &MR{device: d, region: region}, nil
}

// Deregister (deregister_memory) ends the registration. When it returns, no peer touches the memory any more.
func (mr *MR) Deregister() error {
	if mr.freed.Swap(true) {
		return freed("memory region")
	}
	mr.region.Free()
	return nil
}

// Bytes returns the memory.
func (mr *MR) Bytes() []byte { return mr.region.Bytes() }

// RMR (get_rmr) returns what a peer needs to reach the memory.
func (mr *MR) RMR() RMR {
	h := mr.region.Handle()
	return RMR{device: mr.device.UID(), rank: uint64(mr.device.rt.RankMe()), key: h.Key, size: h.Size}
}

// covers checks a claim that buffer lies in mr, which may be nil.
func (mr *MR) covers(d *Device, buffer []byte) error {
	if mr == nil {
		return nil
	}
	whole := mr.Bytes()
	switch offset := layout.Address(buffer) - layout.Address(whole); {
	case mr.freed.Load():
		return freed("memory region")
	case mr.device != d:
		return invalid("the memory region is registered with another device")
	case len(buffer) > 0 && (offset > uint64(len(whole)) || len(buffer) > len(whole)-int(offset)):
		return invalid("the buffer lies outside its memory region")
	}
	return nil
}

// A Buffer is one of a list of local buffers. Its MR may be nil.
type Buffer struct {
	Data []byte
	MR   *MR
}

// An RBuffer is where one Buffer of a put or get lies at the peer.
type RBuffer struct {
	Disp int
	RMR  RMR
}

func dataOf(buffers []Buffer) (parts [][]byte, size int) {
	parts = make([][]byte, len(buffers))
	for i, b := range buffers {
		parts[i] = b.Data
		size += len(b.Data)
	}
	return parts, size
}
