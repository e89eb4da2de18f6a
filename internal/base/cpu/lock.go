package cpu

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// A Lock is a mutex for turns that seldom meet. TryLock and Unlock take one locked instruction between them, where a
// sync.Mutex takes two.
type Lock struct {
	held   uint32
	wanted uint32 // the state of the first in line, or zero
	line   sync.Mutex
	bell   chan struct{}
}

const (
	looking = 1 + iota
	sleeping
)

// TryLock also fails while another goroutine is in line, which would otherwise starve.
func (l *Lock) TryLock() bool {
	return atomic.LoadUint32(&l.wanted) == 0 && atomic.CompareAndSwapUint32(&l.held, 0, 1)
}

// Lock waits for its turn.
func (l *Lock) Lock() {
	if l.TryLock() {
		return
	}
	const spins, yields = 64, 16
	l.line.Lock()
	atomic.StoreUint32(&l.wanted, looking)
	for tries := 0; !atomic.CompareAndSwapUint32(&l.held, 0, 1); tries++ {
		switch {
		case tries < spins:
			Pause()
		case tries < spins+yields:
			runtime.Gosched()
			Yield()
		case tries == spins+yields:
			if l.bell == nil {
				l.bell = make(chan struct{}, 1)
			}
			atomic.StoreUint32(&l.wanted, sleeping)
		default:
			// Unlock has no fence, so one that crosses the store above may see no sleeper, and yet not be seen.
			select {
			case <-l.bell:
			case <-time.After(time.Millisecond):
			}
		}
	}
	Publish32(&l.wanted, 0)
	l.line.Unlock()
}

// Unlock may be called by any goroutine.
func (l *Lock) Unlock() {
	if Publish32(&l.held, 0); atomic.LoadUint32(&l.wanted) == sleeping {
		l.ring()
	}
}

func (l *Lock) ring() {
	select {
	case l.bell <- struct{}{}:
	default:
	}
}
