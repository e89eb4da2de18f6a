package cpu

// Prefetch starts to bring p's line into the cache.
//
//go:noescape
func Prefetch(p *byte)

// PrefetchForWrite also starts to take the line from other cores, so that a later store does not wait for it.
//
//go:noescape
func PrefetchForWrite(p *byte)

// Pause tells the processor that this is a wait loop, so that the other thread of its core gets to use it.
func Pause()
