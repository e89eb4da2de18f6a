package bench

import "golang.org/x/sys/unix"

// pinThread binds this thread to the nth of its cores, if it may, until unpin.
func pinThread(nth int) (unpin func()) {
	var allowed, one unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil || nth >= allowed.Count() {
		return func() {}
	}
	for cpu := 0; nth >= 0; cpu++ {
		if allowed.IsSet(cpu) {
			one.Zero()
			one.Set(cpu)
			nth--
		}
	}
	_ = unix.SchedSetaffinity(0, &one)
	return func() { _ = unix.SchedSetaffinity(0, &allowed) }
}
