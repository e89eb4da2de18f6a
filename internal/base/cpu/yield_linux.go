package cpu

import "syscall"

// Yield offers this core to another thread. Go's scheduler is not told, which would cost more than the call.
func Yield() { _, _, _ = syscall.RawSyscall(syscall.SYS_SCHED_YIELD, 0, 0, 0) }
