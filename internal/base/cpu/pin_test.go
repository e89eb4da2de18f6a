package cpu_test

import (
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
)

func TestAwaitUnpinnedOutlastsASection(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), 2)))
	for range 5 {
		var inside, left atomic.Bool
		go func() {
			cpu.Pin()
			inside.Store(true)
			for end := cpu.Now() + 5*time.Millisecond; cpu.Now() < end; {
				cpu.Pause()
			}
			left.Store(true)
			cpu.Unpin()
		}()
		for !inside.Load() {
			runtime.Gosched()
		}
		if cpu.AwaitUnpinned(); !left.Load() {
			t.Fatal("it returned while a goroutine was pinned")
		}
	}
}
