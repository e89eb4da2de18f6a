//go:build !linux

package cpu

import "runtime"

// Yield offers this core to another goroutine; pure Go cannot offer it to another thread here.
func Yield() { runtime.Gosched() }
