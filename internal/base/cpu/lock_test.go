package cpu_test

import (
	"runtime"
	"sync"
	"testing"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
)

func TestLockExcludes(t *testing.T) {
	const goroutines, turns = 8, 5000
	var (
		lock  cpu.Lock
		group sync.WaitGroup
		count int
	)
	for range goroutines {
		group.Go(func() {
			for turn := range turns {
				lock.Lock()
				before := count
				if turn%64 == 0 {
					runtime.Gosched()
				}
				count = before + 1
				lock.Unlock()
			}
		})
	}
	if group.Wait(); count != goroutines*turns {
		t.Errorf("counted %d of %d turns", count, goroutines*turns)
	}
}
