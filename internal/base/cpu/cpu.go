// Package cpu has the few things that the fast paths need from the processor and the scheduler, and that
// sync/atomic lacks or makes too dear.
package cpu

import (
	"time"
	"unsafe"
)

// LineSize is the size of a cache line.
const LineSize = 64

var started = time.Now()

// Now reads the monotonic clock alone, which is half the cost of time.Now.
func Now() time.Duration { return time.Since(started) }

// Stripe returns a number below 1<<bits that tends to differ among goroutines and to stay the same for one:
// a hash of where its stack is.
func Stripe(bits uint) uint {
	var marker byte
	return uint(uint64(uintptr(unsafe.Pointer(&marker))>>11) * 0x9e3779b97f4a7c15 >> (64 - bits))
}

// Copy is the built-in copy, without its call for a single word.
func Copy(dst, src []byte) {
	if len(src) == 8 && len(dst) >= 8 {
		*(*[8]byte)(dst) = [8]byte(src)
	} else {
		copy(dst, src)
	}
}
