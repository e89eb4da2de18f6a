package engine

import (
	"context"
	"slices"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
)

// A transfer whose two sides overlap gives the result of reading the whole source first.

// aliases reports whether local shares a byte with n bytes of the region. The caller does not hold the lock.
func (r *Remote) aliases(local []byte, offset, n int) bool {
	mem := r.mem
	if l := r.lane; mem == nil && r.world == l.engine.Rank() {
		l.lock()
		if own := l.regions[r.key]; own != nil {
			mem = own.bytes
		}
		l.unlock()
	}
	return offset+n <= len(mem) && kernel.Overlap(local, mem[offset:offset+n])
}

// transferAside is transfer through a copy of the source, which reaches over span bytes. A get has finished when it returns.
func (r *Remote) transferAside(kind opKind, offset int, local []byte, how *Layout, size, span int, mode Mode) Request {
	// The copy is of the source's blocks, or of all that they span if that is less.
	aside, copied := make([]byte, min(size, span)), *how
	copied.Shape.Dims = slices.Clone(how.Shape.Dims)
	fetch := kernel.Shape{Block: span}
	if size < span {
		fetch = kernel.Shape{Block: how.Shape.Block, Dims: slices.Clone(how.Shape.Dims)}
		stride := fetch.Block
		for i, d := range fetch.Dims {
			fetch.Dims[i].Dst, copied.Shape.Dims[i].Src = stride, stride
			stride *= d.Count
		}
	}
	if kind != opGet {
		fetch.Copy(aside, local)
		return r.transfer(kind, offset, aside, &copied, mode)
	}
	if err := r.GetStrided(offset, aside, fetch, 0).Finish(context.Background()); err != nil {
		return Failed(err)
	}
	copied.Shape.Copy(local, aside)
	return Request{}
}
