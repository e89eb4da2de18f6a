package memory

import (
	"context"
	"sync"

	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// A Heap gives ranks that are goroutines of one process blocks of Go memory, which the race detector watches.
// Its zero value is ready.
type Heap struct {
	mu     sync.Mutex
	blocks map[uint64][]byte
	last   uint64
}

const alignment = 64

// Alloc implements Source.
func (h *Heap) Alloc(size int, _ bool) (Block, error) {
	if err := Check(size); err != nil {
		return Block{}, err
	}
	b := make([]byte, size+alignment)
	skip := int(-layout.Address(b) % alignment)
	block := Block{Bytes: b[skip : skip+size : skip+size]}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.blocks == nil {
		h.blocks = map[uint64][]byte{}
	}
	h.last++
	h.blocks[h.last], block.Place.Extent = block.Bytes, h.last
	return block, nil
}

// Free implements Source.
func (h *Heap) Free(b Block) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.blocks, b.Place.Extent)
}

// Map implements Source.
func (h *Heap) Map(_ int, place Place, size int) []byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	if b := h.blocks[place.Extent]; len(b) == size {
		return b
	}
	return nil
}

// Reach has nothing to do.
func (*Heap) Reach(context.Context, []int) {}

// Unmap has nothing to do.
func (*Heap) Unmap(int, Place) {}

// Sever has nothing to do: only Go code, which can be waited for, uses such blocks.
func (*Heap) Sever() {}

// Close has nothing to do.
func (*Heap) Close() error { return nil }
