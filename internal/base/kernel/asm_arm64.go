package kernel

// Go requires NEON of every arm64 processor.
const hasVectors = true

// Many arm64 cores detect a long run of stores and bypass the cache by themselves.
func streamChunk(dst, src []byte) { copyChunk(dst, src) }
