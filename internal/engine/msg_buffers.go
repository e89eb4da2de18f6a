package engine

import (
	"math/bits"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine/wire"
)

const (
	smallestBufferBits = 6
	bufferClasses      = 15 // up to maxEagerLimit
	pooledBytes        = 4 << 20
)

// bufferPool recycles the storage of unexpected messages, by powers of two.
type bufferPool struct {
	free  [bufferClasses][][]byte
	bytes int
}

func bufferClass(size int) int { return max(bits.Len(uint(size-1))-smallestBufferBits, 0) }

func (p *bufferPool) get(size int) []byte {
	c := bufferClass(size)
	if c >= bufferClasses {
		return alignedBytes(size)
	}
	n := len(p.free[c]) - 1
	if n < 0 {
		return alignedBytes(1 << (c + smallestBufferBits))[:size]
	}
	b := p.free[c][n]
	p.free[c][n], p.free[c] = nil, p.free[c][:n]
	p.bytes -= cap(b)
	return b[:size]
}

func (p *bufferPool) put(b []byte) {
	if c := bufferClass(cap(b)); c < bufferClasses && p.bytes+cap(b) <= pooledBytes {
		p.free[c] = append(p.free[c], b)
		p.bytes += cap(b)
	}
}

// alignedBytes makes a buffer that can be viewed as elements of any type without pointers.
func alignedBytes(size int) []byte {
	return kernel.Bytes(make([]uint64, (size+wire.WordSize-1)/wire.WordSize))[:size]
}
