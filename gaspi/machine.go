package gaspi

import (
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
)

// TimeGet (gaspi_time_get) returns the time since some moment early in this process's life. It never goes back.
func TimeGet() time.Duration { return cpu.Now() }

// TimeTicks (gaspi_time_ticks) returns TimeGet in cycles of CPUFrequency.
func TimeTicks() uint64 { return uint64(float64(TimeGet()) * CPUFrequency() / 1000) }

// CPUFrequency (gaspi_cpu_frequency) returns the processor's frequency in MHz, as first read, or 1000 where the system does
// not tell it.
func CPUFrequency() float64 { return frequency() }

var frequency = sync.OnceValue(func() float64 {
	highest, _ := os.ReadFile("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq")
	info, _ := os.ReadFile("/proc/cpuinfo")
	return parseFrequency(string(highest), string(info))
})

func parseFrequency(highestKHz, cpuinfo string) float64 {
	if kHz, err := strconv.ParseFloat(strings.TrimSpace(highestKHz), 64); err == nil && kHz > 0 {
		return kHz / 1000
	}
	for line := range strings.Lines(cpuinfo) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == "cpu MHz" {
			if mHz, err := strconv.ParseFloat(strings.TrimSpace(value), 64); err == nil && mHz > 0 {
				return mHz
			}
		}
	}
	return 1000
}

// MachineType (gaspi_machine_type) names the processor's architecture, as Linux does.
func MachineType() string {
	switch runtime.GOARCH {
	case "amd64":
		return "x86_64"
	case "arm64":
		return "aarch64"
	}
	return runtime.GOARCH
}

// A Network is a kind of interconnect, as numbered in GPI-2.
type Network int

// The networks.
const (
	NetworkEthernet Network = 2 // TCP, or shared memory alone
	NetworkOFI      Network = 5 // libfabric, whatever lies beneath
)

// NetworkType (gaspi_network_type) returns what carries this rank's traffic.
func (p *Proc) NetworkType() Network {
	for rank := range p.Num() {
		if strings.HasPrefix(p.engine.TransportTo(rank), "ofi") {
			return NetworkOFI
		}
	}
	return NetworkEthernet
}

// SetSocketAffinity (gaspi_set_socket_affinity) binds every thread of this process to the processors of a NUMA node.
func SetSocketAffinity(socket int) error { return in("set socket affinity", bindToNode(socket)) }

// NUMASocket (gaspi_numa_socket) returns the NUMA node that gaspi_run -N gives this rank, and ErrEnvironment without that
// flag.
func (p *Proc) NUMASocket() (int, error) {
	if os.Getenv("GASPI_SET_NUMA_SOCKET") != "1" {
		return 0, ErrEnvironment.errorf("the ranks have no NUMA nodes of their own: GASPI_SET_NUMA_SOCKET is not 1")
	}
	return p.LocalRank(), nil
}
