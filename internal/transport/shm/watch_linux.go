package shm

import (
	"sync/atomic"
	"unsafe"

	"github.com/yonder-hpc/yonder/internal/transport"
)

func (p *port) Watch(signs []transport.Sign) (_ []transport.Sign, idle bool) {
	p.watched = true
	add := func(word *uint32) { signs = append(signs, transport.Sign{Word: word, Value: atomic.LoadUint32(word)}) }
	halves := (*[2]uint32)(unsafe.Pointer(p.bell))
	add(&halves[0])
	add(&halves[1])
	// Each word is read before the look at it, so what comes in between shows as a change.
	idle = atomic.LoadUint64(p.bell)&^asleep == 0 && len(p.dying) == 0
	for _, r := range p.hot {
		add(&r.next.Stamp)
		for _, box := range r.boxes.theirs[:r.boxes.nTheirs] {
			add(&box.Stamp)
		}
		idle = idle && !r.ready()
	}
	return signs, idle
}

func (p *port) Unwatch() { p.watched = false }
