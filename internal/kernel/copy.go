package kernel

// chunk is the most that one call into assembly handles. The scheduler and the collector wait for such a call.
const chunk = 256 << 10

// Copy is the builtin copy, except that a long one can be preempted.
func Copy(dst, src []byte) {
	if len(src) > chunk {
		copyLong(dst, src)
		return
	}
	copy(dst, src)
}

func copyLong(dst, src []byte) {
	n := min(len(dst), len(src))
	if address(dst)-address(src) < uintptr(n) { // dst begins inside src, so go backwards.
		for ; n > 0; n -= chunk {
			from := max(n-chunk, 0)
			copyChunk(dst[from:n], src[from:n])
		}
		return
	}
	for from := 0; from < n; from += chunk {
		copyChunk(dst[from:min(from+chunk, n)], src[from:])
	}
}

// copyChunk stays a function because its prologue is where the goroutine yields.
//
//go:noinline
func copyChunk(dst, src []byte) { copy(dst, src) }

// copyBlocks copies a row of blocks in order. The caller has checked the bounds.
func copyBlocks(dst, src []byte, block int, row Dim) {
	switch block {
	case 1:
		copyElements[uint8](dst, src, row)
	case 2:
		copyElements[uint16](dst, src, row)
	case 4:
		copyElements[uint32](dst, src, row)
	case 8:
		copyElements[uint64](dst, src, row)
	case 16:
		copyElements[[16]byte](dst, src, row)
	case 32:
		copyElements[struct{ a, b, c, d uint64 }](dst, src, row)
	default:
		for i := range row.Count {
			Copy(dst[i*row.Dst:][:block], src[i*row.Src:][:block])
		}
	}
}

func copyElements[T any](dst, src []byte, row Dim) {
	for i := range row.Count {
		*at[T](dst, i*row.Dst) = *at[T](src, i*row.Src)
	}
}
