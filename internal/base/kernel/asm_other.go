//go:build !amd64 && !arm64

package kernel

const hasVectors = false

func vectorReducers() map[Type]vectorOps { return nil }

func accumulateChunk(Type, *byte, *byte, int, *Scalar) {
	panic("kernel: no assembly for this processor")
}

func streamChunk(dst, src []byte) { copyChunk(dst, src) }
