//go:build !linux

package bench

// Only Linux binds threads to cores. Elsewhere they are left to the scheduler.

func pinThread(int) (unpin func()) { return func() {} }

func pinProcess(_, _ int) {}
