//go:build !linux

package bench

// pinThread leaves the thread to the scheduler, since only Linux binds one to a core.
func pinThread(int) (unpin func()) { return func() {} }
