//go:build !amd64

package cpu

// Prefetch is a hint that only amd64 takes.
func Prefetch(*byte) {}

// PrefetchForWrite is a hint that only amd64 takes.
func PrefetchForWrite(*byte) {}

// Pause is a hint that only amd64 takes.
func Pause() {}
