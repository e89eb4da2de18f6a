package kernel

import "golang.org/x/sys/cpu"

var (
	hasVectors = cpu.X86.HasAVX2
	// hasWideVectors has the assembly add floats with AVX-512. Processors from before VBMI2 slow their clock for that.
	hasWideVectors = cpu.X86.HasAVX512F && cpu.X86.HasAVX512VBMI2
)

// streamChunk copies without filling the cache. The slices have equal lengths and do not overlap.
//
//go:noinline
func streamChunk(dst, src []byte) {
	head := baseOf(dst).untilAligned(vectorStep)
	n := (len(dst) - head) &^ (vectorStep - 1)
	if !hasVectors || n <= 0 {
		copy(dst, src)
		return
	}
	copy(dst[:head], src)
	raceRead(&src[head], n)
	raceWrite(&dst[head], n)
	streamVector(&dst[head], &src[head], n)
	copy(dst[head+n:], src[head+n:])
}

//go:noescape
func streamVector(dst, src *byte, n int)
