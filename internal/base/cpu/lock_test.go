package cpu_test

import (
	"runtime"
	"sync"
	"testing"
	"time"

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

func TestLockWakesThoseThatSleep(t *testing.T) {
	var (
		lock    cpu.Lock
		group   sync.WaitGroup
		holders int
	)
	for range 4 {
		group.Go(func() {
			for range 5 {
				lock.Lock()
				if holders++; holders > 1 {
					t.Error("two goroutines hold the lock")
				}
				time.Sleep(2 * time.Millisecond) // longer than a waiter looks
				holders--
				lock.Unlock()
			}
		})
	}
	group.Wait()
}
