package memory

import (
	"context"
	"sync"

	"github.com/yonder-hpc/yonder/internal/layout"
)

// A Heap gives ranks that are goroutines of one process blocks of Go memory, which the race detector watches.
// Its zero value is ready.
type Heap struct {
	mu     sync.Mutex
	blocks map[uint64][]byte
	last   uint64
}

// Source returns one rank's view of the heap. Unless shared, its peers' blocks cannot be mapped.
func (h *Heap) Source(shared bool) Source { return heapSource{h, shared} }

type heapSource struct {
	*Heap
	shared bool
}

const alignment = 64

func (h heapSource) Alloc(size int, _ bool) (Block, error) {
	if err := Check(size); err != nil {
		return Block{}, err
	}
	b := make([]byte, size+alignment)
	skip := int(-layout.Address(b) % alignment)
	block := Block{Bytes: b[skip : skip+size : skip+size]}
	if h.shared {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.blocks == nil {
			h.blocks = map[uint64][]byte{}
		}
		h.last++
		h.blocks[h.last], block.Place.Extent = block.Bytes, h.last
	}
	return block, nil
}

func (h heapSource) Free(b Block) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.blocks, b.Place.Extent)
}

func (h heapSource) Map(_ int, place Place, size int) []byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	if b := h.blocks[place.Extent]; len(b) == size {
		return b
	}
	return nil
}

func (heapSource) Reach(context.Context, []int) {}
func (heapSource) Unmap(int, Place)             {}
func (heapSource) Close() error                 { return nil }
