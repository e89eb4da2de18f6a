package kernel

import (
	"strings"
	"unsafe"
)

// Uncleared makes a buffer for a caller that will write all of it, and spares a long one the pass that clears it. It can be
// viewed as elements of any type without pointers.
func Uncleared(size int) []byte {
	if size < 4<<10 {
		return Bytes(make([]uint64, (size+7)/8))[:size:size]
	}
	var b strings.Builder // the standard library's one way to such memory
	b.Grow(size)
	b.WriteByte(0)
	return unsafe.Slice(unsafe.StringData(b.String()), size)
}
