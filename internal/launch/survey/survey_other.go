//go:build !linux

package survey

func sharedMemory() []Fact { return []Fact{{"shm", "missing: it needs Linux"}} }

func memoryLimits() []Fact { return nil }

func (p *Process) complete() {
	for cpu := range p.Online {
		p.Processors = append(p.Processors, cpu)
	}
}
