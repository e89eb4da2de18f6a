//go:build !linux

package survey

func sharedMemory() []Fact { return []Fact{{"shm", "missing: it needs Linux"}} }

func memoryLimits() []Fact { return nil }
