package cpu

import (
	"runtime"
	_ "unsafe" // for linkname
)

// Pin begins a read-side critical section, as in RCU, by turning preemption off. That takes no locked instruction.
// Until Unpin the goroutine must not block, panic or take long. The runtime keeps both names for use outside it.
//
//go:linkname Pin runtime.procPin
func Pin() int

// Unpin ends it.
//
//go:linkname Unpin runtime.procUnpin
func Unpin()

// AwaitUnpinned returns once the sections that were under way have ended, and their stores can be seen.
func AwaitUnpinned() {
	runtime.ReadMemStats(new(runtime.MemStats)) // the cheapest call that stops the world
}
