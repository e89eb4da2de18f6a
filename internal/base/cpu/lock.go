package cpu

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// A Lock is a mutex for short turns that seldom meet. TryLock and Unlock are inlined, and take one locked instruction
// between them. The price is that Unlock wakes nobody, so the first in line keeps looking.
type Lock struct {
	held, wanted uint32
	line         sync.Mutex
}

// TryLock also fails while another goroutine is in line, which would otherwise starve.
func (l *Lock) TryLock() bool {
	return atomic.LoadUint32(&l.wanted) == 0 && atomic.CompareAndSwapUint32(&l.held, 0, 1)
}

// Lock waits for its turn.
func (l *Lock) Lock() {
	if l.TryLock() {
		return
	}
	const spins, yields, nap = 64, 16, 50 * time.Microsecond
	l.line.Lock()
	atomic.StoreUint32(&l.wanted, 1)
	for tries := 0; !atomic.CompareAndSwapUint32(&l.held, 0, 1); tries++ {
		switch {
		case tries < spins:
			Pause()
		case tries < spins+yields:
			runtime.Gosched()
			Yield()
		default:
			time.Sleep(nap)
		}
	}
	Publish32(&l.wanted, 0)
	l.line.Unlock()
}

// Unlock may be called by any goroutine.
func (l *Lock) Unlock() { Publish32(&l.held, 0) }
