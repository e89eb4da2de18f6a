//go:build race

package kernel

import (
	"runtime"
	"unsafe"
)

// The race detector cannot see into assembly, so its callers report what it touches.

func raceRead(p *byte, n int)  { runtime.RaceReadRange(unescaped(p), n) }
func raceWrite(p *byte, n int) { runtime.RaceWriteRange(unescaped(p), n) }

// unescaped keeps the report from moving a caller's buffers to the heap. The detector never follows the address.
// Without instrumentation there is no call here during which the stack could move.
//
//go:norace
func unescaped(p *byte) unsafe.Pointer {
	address := uintptr(unsafe.Pointer(p))
	return *(*unsafe.Pointer)(unsafe.Pointer(&address))
}
