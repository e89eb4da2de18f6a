package main

import (
	"cmp"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/yonder-hpc/yonder/internal/bench"
)

const (
	shm = "shm"
	tcp = "tcp"
	tls = "tls" // yonder encrypted, beside itself in clear
)

// peers returns the contestants of a transport. No one setting of a library is best at every row, so some enter more
// than once, each time for the rows that its setting could win.
func peers(cache, transport string) []bench.Contestant {
	const (
		ob1 = "OMPI_MCA_pml=ob1"
		ucx = "OMPI_MCA_pml=ucx OMPI_MCA_osc=ucx OMPI_MCA_btl=self OMPI_MCA_opal_common_ucx_tls=any OMPI_MCA_opal_common_ucx_devices=any"
		ofi = "MPIR_CVAR_CH4_NETMOD=ofi MPIR_CVAR_NOLOCAL=1 FI_TCP_IFACE=" + link
		// Rank 1 cannot reach the launcher on loopback.
		pmix = "PMIX_MCA_ptl_base_if_include=" + link
	)
	openMPI := library{filepath.Join(cache, "openmpi"), openMPILauncher}
	mpich := library{filepath.Join(cache, "mpich"), mpichLauncher}
	if transport == tcp {
		return []bench.Contestant{
			// On one machine Open MPI's own one-sided calls use shared memory, whatever it is asked.
			openMPI.enter("openmpi", twoSided, ob1, pmix, "OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include="+link),
			openMPI.enter("ucx", anyRow, ucx, pmix, "UCX_TLS=self,tcp UCX_NET_DEVICES="+link, "UCX_TCP_TX_SEG_SIZE=256k UCX_TCP_RX_SEG_SIZE=256k"),
			mpich.enter("mpich", anyRow, ofi, "FI_PROVIDER=tcp"),
			mpich.enter("mpich-rxm", oneSided, ofi, "FI_PROVIDER=tcp;ofi_rxm"),
			mpich.enter("mpich-am", oneSidedWord, ofi, "FI_PROVIDER=tcp MPIR_CVAR_CH4_OFI_ENABLE_RMA=0"),
		}
	}
	// Whether long messages go faster in one copy by the kernel or in two through shared memory depends on the cores.
	const sm = "OMPI_MCA_btl=self,sm OMPI_MCA_osc=sm"
	return []bench.Contestant{
		openMPI.enter("openmpi", notIdling, ob1, sm),
		openMPI.enter("openmpi-2copy", twoSidedPair, ob1, sm, "OMPI_MCA_smsc=^cma OMPI_MCA_coll_sm_priority=100"),
		openMPI.enter("ucx", twoSidedPair, ucx, "UCX_TLS=self,sm OMPI_MCA_coll_ucc_enable=1 OMPI_MCA_coll_ucc_priority=100"),
		openMPI.enter("ucx-2copy", paced, ucx, "UCX_TLS=self,posix"),
		mpich.enter("mpich", notIdling, "UCX_TLS=self,sm MPIR_CVAR_CH4_CMA_ENABLE=1"),
	}
}

func anyRow(bench.Row) bool { return true }

func oneSided(row bench.Row) bool {
	return row.Path == bench.Remote || strings.HasPrefix(row.Twin, "put") || strings.HasPrefix(row.Twin, "indexed")
}

func oneSidedWord(row bench.Row) bool { return oneSided(row) && row.Bytes == 8 }

func twoSided(row bench.Row) bool { return !oneSided(row) }

func twoSidedPair(row bench.Row) bool {
	return twoSided(row) && row.Shape.Ranks == 2 && row.Backlog == 0
}

// A job of 64 ranks takes a peer seconds to start, so those rows are left to the peers that do best at them.
func paced(row bench.Row) bool     { return row.Metric == bench.Pace }
func notIdling(row bench.Row) bool { return row.Shape.Active == 0 }

// A library is an MPI installation that holds our twin program, built against it.
type library struct {
	prefix   string
	launcher func(ranks int, crowded bool) []string
}

// enter makes a contestant of the library with these environment settings, which are separated by spaces.
func (l library) enter(name string, enters func(bench.Row) bool, settings ...string) bench.Contestant {
	// Otherwise malloc returns the temporary buffers of long collectives to the kernel, to be faulted in again.
	settings = append(settings, "MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=1073741824")
	return bench.Contestant{
		Name:   name,
		Env:    strings.Fields(strings.Join(settings, " ")),
		Enters: func(row bench.Row) bool { return row.Twin != "" && enters(row) },
		Command: func(shape bench.Shape) []string {
			crowded := cmp.Or(shape.Active, shape.Ranks) > runtime.NumCPU()
			waiting := "spin"
			if crowded {
				waiting = "yield"
			}
			command := l.launcher(shape.Ranks, crowded)
			command[0] = filepath.Join(l.prefix, "bin", command[0])
			return append(command, filepath.Join(l.prefix, "twin"), waiting)
		},
	}
}

func openMPILauncher(ranks int, crowded bool) []string {
	return []string{
		"mpiexec", "--allow-run-as-root", "-n", strconv.Itoa(ranks), "--map-by", "core:oversubscribe", "--bind-to", "core:overload-allowed",
		"--mca", "mpi_yield_when_idle", strconv.FormatBool(crowded),
	}
}

func mpichLauncher(ranks int, crowded bool) []string {
	command := []string{"mpiexec.hydra", "-launcher", "fork", "-iface", "lo", "-n", strconv.Itoa(ranks), "-bind-to", "core"}
	if crowded {
		command = append(command, "-genv", "MPIR_CVAR_POSIX_POLL_FREQUENCY=1", "-genv", "MPIR_CVAR_CH4_PROGRESS_THROTTLE=1",
			"-genv", "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT=16")
	}
	return command
}

// choosePeers keeps the peers whose names begin with one of the prefixes, or all for none.
func choosePeers(all []bench.Contestant, prefixes []string) ([]bench.Contestant, error) {
	var (
		chosen []bench.Contestant
		names  []string
	)
	for _, peer := range all {
		names = append(names, peer.Name)
		if len(prefixes) == 0 || slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(peer.Name, p) }) {
			chosen = append(chosen, peer)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("no peer's name begins with any of %q; the peers are %s", prefixes, strings.Join(names, ", "))
	}
	return chosen, nil
}
