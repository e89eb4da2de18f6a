package kernel

const (
	// chunk is the most that one call into assembly handles. The scheduler and the collector wait for such a call.
	chunk = 256 << 10

	// streamMin is the length from which a copy outgrows the cache, and is faster for bypassing it.
	streamMin = 8 << 20
)

// Copy is the builtin copy, except that a long one can be preempted. So the slices may overlap, and the shorter one
// sets the length.
func Copy(dst, src []byte) {
	if len(src) > chunk {
		copyLong(dst, src)
		return
	}
	copy(dst, src)
}

// CopyPastCache copies src to memory, and keeps it out of this core's caches where the processor allows that. The
// slices do not overlap, and are short enough for the scheduler to wait.
func CopyPastCache(dst, src []byte) { streamChunk(dst[:len(src)], src) }

func copyLong(dst, src []byte) {
	n := min(len(dst), len(src))
	if baseOf(dst).within(baseOf(src), n) { // Going forwards would overwrite what is yet to be read.
		for ; n > 0; n -= chunk {
			from := max(n-chunk, 0)
			copyChunk(dst[from:n], src[from:n])
		}
		return
	}
	stream := n >= streamMin && !overlap(baseOf(dst), baseOf(src), n)
	for from := 0; from < n; from += chunk {
		if to := min(from+chunk, n); stream {
			streamChunk(dst[from:to], src[from:to])
		} else {
			copyChunk(dst[from:to], src[from:to])
		}
	}
}

// copyChunk stays a function because its prologue is where the goroutine yields.
//
//go:noinline
func copyChunk(dst, src []byte) { copy(dst, src) }

// copyRow copies a row of blocks in order.
func copyRow(dst, src base, block int, row Dim) {
	switch {
	case block == 8:
		copyElements[uint64](dst, src, row)
	case block == 16:
		copyElements[[16]byte](dst, src, row)
	case block == 4:
		copyElements[uint32](dst, src, row)
	case block == 2:
		copyElements[uint16](dst, src, row)
	case block == 1:
		copyElements[uint8](dst, src, row)
	case block == 32:
		copyQuadruples(dst, src, row)
	case 16 < block && block <= 64:
		copyShortBlocks(dst, src, block, row)
	default:
		copyBlocks(dst, src, block, row)
	}
}

// copyElements copies blocks that are each one T.
func copyElements[T any](dst, src base, row Dim) {
	n := row.Count
	dst3, src3 := 3*row.Dst, 3*row.Src // The compiler would work these out on every turn.
	for ; n > 4; n -= 4 {              // Leaving one for later keeps dst and src inside their slices.
		*at[T](dst, 0) = *at[T](src, 0)
		*at[T](dst, row.Dst) = *at[T](src, row.Src)
		*at[T](dst, 2*row.Dst) = *at[T](src, 2*row.Src)
		*at[T](dst, dst3) = *at[T](src, src3)
		dst, src = dst.plus(4*row.Dst), src.plus(4*row.Src)
	}
	for i := range n {
		*at[T](dst, i*row.Dst) = *at[T](src, i*row.Src)
	}
}

// copyQuadruples copies blocks of 32 bytes. It loads all of one before storing any, since it may overlap its source.
func copyQuadruples(dst, src base, row Dim) {
	for i := range row.Count {
		d, s := at[[4]uint64](dst, i*row.Dst), at[[4]uint64](src, i*row.Src)
		w, x, y, z := s[0], s[1], s[2], s[3]
		d[0], d[1], d[2], d[3] = w, x, y, z
	}
}

// copyShortBlocks spares each block of 17 to 64 bytes a call, by covering it with 16-byte moves from both ends.
func copyShortBlocks(dst, src base, block int, row Dim) {
	type piece = [16]byte
	for i := range row.Count {
		d, s := dst.plus(i*row.Dst), src.plus(i*row.Src)
		if overlap(d, s, block) {
			copyBlocks(d, s, block, Dim{row.Count - i, row.Dst, row.Src})
			return
		}
		*at[piece](d, 0) = *at[piece](s, 0)
		if block > 32 {
			*at[piece](d, 16) = *at[piece](s, 16)
			*at[piece](d, block-32) = *at[piece](s, block-32)
		}
		*at[piece](d, block-16) = *at[piece](s, block-16)
	}
}

func copyBlocks(dst, src base, block int, row Dim) {
	for i := range row.Count {
		d, s := dst.plus(i*row.Dst).bytes(block), src.plus(i*row.Src).bytes(block)
		if block > chunk {
			copyLong(d, s)
		} else {
			copyChunk(d, s)
		}
	}
}
