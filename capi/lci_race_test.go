//go:build linux

package capi

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"

	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

var upstreamLCI = flag.String("upstream-lci", "", "the prefix of upstream LCI, built for libfabric with LCI_WITH_SHM")

// An lciRacer is testdata/lci/race.cpp, linked to one library and run with some settings.
type lciRacer struct {
	transport    string
	env, command []string
	times        map[string][]float64 // nanoseconds, by row and round
}

// best returns the least of the racers' medians on a transport.
func best(racers []*lciRacer, transport, row string) float64 {
	var medians []float64
	for _, r := range racers {
		if r.transport == transport {
			medians = append(medians, slices.Sorted(slices.Values(r.times[row]))[len(r.times[row])/2])
		}
	}
	return slices.Min(medians)
}

// BenchmarkLCIRace runs liblci and upstream's in alternation. On shared memory, each row takes the better of upstream's
// own ring and libfabric's.
func BenchmarkLCIRace(b *testing.B) {
	if *upstreamLCI == "" {
		b.Skip("name an installation of LCI with -upstream-lci, or with UPSTREAM for make")
	}
	in, lib, peer := installed(b, ""), filepath.Join(*upstreamLCI, "lib"), filepath.Join(b.TempDir(), "peer")
	program := compileLCI(b, in, "liblci", "-O2", "testdata/lci/race.cpp")
	succeed(b, nil, "c++", "-O2", "-pthread", "-o", peer, "testdata/lci/race.cpp", "-I"+*upstreamLCI+"/include", "-L"+lib, "-llci", "-llct")
	var ours, theirs []*lciRacer
	for _, transport := range transports {
		ours = append(ours, &lciRacer{transport, []string{"YONDER_TRANSPORT=" + transport}, in.launcher(b, 2, program), map[string][]float64{}})
	}
	for _, s := range [][2]string{{"shm", "1"}, {"shm", "0"}, {"tcp", "0"}} {
		// Its launcher meets in HOME, and libfabric's shm provider takes only so many receives.
		env := []string{
			"HOME=" + b.TempDir(), "LD_LIBRARY_PATH=" + lib, "LCI_ATTR_OFI_PROVIDER_NAME=" + s[0], "LCI_ATTR_SHM_ENABLE=" + s[1],
			"LCI_ATTR_NET_MAX_RECVS=1024", "LCI_ATTR_NPACKETS=16384",
		}
		theirs = append(theirs, &lciRacer{s[0], env, append(testenv.OnlyLoopback(b), *upstreamLCI+"/bin/lcrun", "-n", "2", peer), map[string][]float64{}})
	}

	var rows []string
	for b.Loop() {
		for _, r := range slices.Concat(ours, theirs) {
			for line := range strings.Lines(succeed(b, r.env, r.command...)) {
				var row string
				var nanoseconds float64
				if _, err := fmt.Sscanf(line, "%s %f", &row, &nanoseconds); err == nil {
					if r.times[row] = append(r.times[row], nanoseconds); !slices.Contains(rows, row) {
						rows = append(rows, row)
					}
				}
			}
		}
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "ns\t\tyonder\tupstream\tratio\t")
	for _, transport := range transports {
		for _, row := range rows {
			we, they := best(ours, transport, row), best(theirs, transport, row)
			fmt.Fprintf(table, "%s\t%s\t%.0f\t%.0f\t%.2f\t\n", transport, row, we, they, they/we)
		}
	}
	if err := table.Flush(); err != nil {
		b.Fatal(err)
	}
}
