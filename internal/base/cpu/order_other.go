//go:build !amd64 || race

package cpu

import "sync/atomic"

// Publish32 stores v after every earlier load and store.
func Publish32(p *uint32, v uint32) { atomic.StoreUint32(p, v) }

// Publish64 is Publish32 for a wider word.
func Publish64(p *uint64, v uint64) { atomic.StoreUint64(p, v) }

// Fence keeps later loads behind earlier stores: neither may cross a releasing store followed by an acquiring load.
func Fence() {
	var word uint32
	atomic.StoreUint32(&word, 1)
	atomic.LoadUint32(&word)
}

// LoadFence keeps later atomic loads behind earlier loads.
func LoadFence() { Fence() }
