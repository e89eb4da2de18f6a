//go:build linux

package main

// #include "gaspi_shared.h"
import "C"

import (
	"sync"
	"sync/atomic"

	"github.com/yonder-hpc/yonder/gaspi"
)

// gaspiTexts holds C's copy of each text that it is given for good.
var gaspiTexts sync.Map

func gaspiStatic(text string) *C.char {
	copied, _ := gaspiTexts.LoadOrStore(text, sync.OnceValue(func() *C.char { return C.CString(text) }))
	return copied.(func() *C.char)()
}

//export yonder_gaspi_error_str
func yonder_gaspi_error_str(code C.int) *C.char { return gaspiStatic(gaspi.Code(code).Error()) }

//export yonder_gaspi_machine_type
func yonder_gaspi_machine_type() *C.char { return gaspiStatic(gaspi.MachineType()) }

//export yonder_gaspi_cpu_frequency
func yonder_gaspi_cpu_frequency() C.gaspi_float { return C.gaspi_float(gaspi.CPUFrequency()) }

//export yonder_gaspi_time_get
func yonder_gaspi_time_get() C.gaspi_time_t { return C.gaspi_time_t(gaspi.TimeGet().Seconds() * 1000) }

//export yonder_gaspi_time_ticks
func yonder_gaspi_time_ticks() C.gaspi_cycles_t { return C.gaspi_cycles_t(gaspi.TimeTicks()) }

//export yonder_gaspi_set_socket_affinity
func yonder_gaspi_set_socket_affinity(node C.gaspi_uchar) C.int {
	return gaspiTry(func() error { return gaspi.SetSocketAffinity(int(node)) })
}

//export yonder_gaspi_print_affinity_mask
func yonder_gaspi_print_affinity_mask() C.int { return gaspiCall((*gaspi.Proc).PrintAffinityMask) }

// yonder_gaspi_print has a rank print text, or this one if rank is negative.
//
//export yonder_gaspi_print
func yonder_gaspi_print(rank C.int, text *C.char) C.int {
	return gaspiCall(func(p *gaspi.Proc) error {
		if rank >= 0 && int(rank) != p.Rank() {
			return p.PrintfTo(int(rank), "%s", C.GoString(text))
		}
		p.Printf("%s", C.GoString(text))
		return nil
	})
}

// C's counts only grow, so a reset notes where they stand.
var gaspiCountsAtReset [C.YONDER_DIRECT_COUNTERS]atomic.Uint64

func gaspiDirectCount(counter int) uint64 { return uint64(C.yonder_count(C.int(counter))) }

func gaspiRestartCounts() {
	for i := range gaspiCountsAtReset {
		gaspiCountsAtReset[i].Store(gaspiDirectCount(i))
	}
}

//export yonder_gaspi_statistic_verbosity_level
func yonder_gaspi_statistic_verbosity_level(level C.gaspi_number_t) {
	gaspiLifecycle.Lock()
	defer gaspiLifecycle.Unlock()
	gaspiPublish(&gaspiShared.verbosity, uint32(level))
	if p := gaspiProc.Load(); p != nil {
		p.StatisticVerbosityLevel(int(level))
	}
}

//export yonder_gaspi_statistic_counter_max
func yonder_gaspi_statistic_counter_max() C.gaspi_number_t {
	return C.gaspi_number_t(gaspi.StatisticCounterMax)
}

//export yonder_gaspi_statistic_counter_info
func yonder_gaspi_statistic_counter_info(counter C.gaspi_statistic_counter_t, name, description **C.char, level *C.gaspi_number_t) C.int {
	return gaspiTry(func() error {
		info, err := gaspi.StatisticCounterInfo(gaspi.Counter(counter))
		if err == nil {
			*name, *description, *level = gaspiStatic(info.Name), gaspiStatic(info.Description), C.gaspi_number_t(info.VerbosityLevel)
		}
		return err
	})
}

//export yonder_gaspi_statistic_counter_get
func yonder_gaspi_statistic_counter_get(counter C.gaspi_statistic_counter_t, value *C.ulong) C.int {
	return gaspiQuery(value, func(p *gaspi.Proc) (uint64, error) {
		sum, err := p.StatisticCounterGet(gaspi.Counter(counter))
		if counter < C.YONDER_DIRECT_COUNTERS {
			atReset := gaspiCountsAtReset[counter].Load()
			sum += gaspiDirectCount(int(counter)) - atReset
		}
		return sum, err
	})
}

//export yonder_gaspi_statistic_counter_reset
func yonder_gaspi_statistic_counter_reset(counter C.gaspi_statistic_counter_t) C.int {
	return gaspiCall(func(p *gaspi.Proc) error {
		if counter < C.YONDER_DIRECT_COUNTERS {
			gaspiCountsAtReset[counter].Store(gaspiDirectCount(int(counter)))
		}
		return p.StatisticCounterReset(gaspi.Counter(counter))
	})
}
