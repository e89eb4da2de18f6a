package doctor

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/launch/survey"
	"github.com/yonder-hpc/yonder/internal/transport"
)

func TestEveryPairIsMeasuredOnce(t *testing.T) {
	for n, want := range map[int]int{1: 0, 2: 1, 5: 10, everyPairUpTo: 496, everyPairUpTo + 1: everyPairUpTo + 1} {
		var machines [][]int
		for rank := range n {
			machines = append(machines, []int{rank})
		}
		pairs := map[[2]int]bool{}
		for _, l := range links(machines) {
			pairs[[2]int{min(l.From, l.To), max(l.From, l.To)}] = l.From != l.To
		}
		if got := len(links(machines)); got != want || len(pairs) != want {
			t.Errorf("%d machines have %d links, of which %d differ", n, got, len(pairs))
		}
	}
}

func TestTroublesAreNamed(t *testing.T) {
	const unlimited = unix.RLIM_INFINITY
	healthy := func() report {
		r := report{machines: [][]int{{0, 1}, {2}, {3}}}
		for rank, host := range []string{"a", "a", "b", "c"} {
			r.charts = append(r.charts, chart{Version: "v1", Process: survey.Process{
				Host: host, Processors: []int{rank}, Online: 4, Memory: 1 << 30, Files: 1024, Locked: 1 << 16, FileSize: unlimited, AddressSpace: unlimited,
			}})
		}
		for _, l := range links(r.machines) {
			l.Route, l.Latency, l.Long = transport.Route{Transport: "tcp", Interface: "eth0", Encrypted: true}, 12*time.Microsecond, time.Millisecond
			r.charts[l.From].Links = append(r.charts[l.From].Links, l)
		}
		return r
	}
	for want, spoil := range map[string]func(r *report){
		`b +c +tcp +- +eth0 +TLS 1.3 +12.00 µs +1.05 GB/s\n\nNothing was found`: func(*report) {},
		"c has yonder v2, but a has v1\n  Remedy: install":                      func(r *report) { r.charts[3].Version = "v2" },
		"a: 2 ranks are bound to 1 of 4 processors":                             func(r *report) { r.charts[1].Processors = []int{0} },
		"a: a quota of 0.5 processors":                                          func(r *report) { r.charts[0].Quota = 0.5 },
		"a: long messages .* twice":                                             func(r *report) { r.charts[0].NoSingleCopy = "denied" },
		"b, c: a rank may open 64 files":                                        func(r *report) { r.charts[2].Files, r.charts[3].Files = 64, 64 },
		"b: a rank may lock 64.*\n.*ulimit -l":                                  func(r *report) { r.charts[2].RDMA = true },
		"b to c has under a quarter":                                            func(r *report) { r.charts[2].Links[0].Long *= 10 },
		"failed.*\n\nb to c: no route":                                          func(r *report) { r.charts[2].Links[0].Failure = "no route" },
		"not encrypted\n.*YONDER_ENCRYPT":                                       func(r *report) { r.charts[2].Links[0].Encrypted = false },
		"the fabric is down\n":                                                  func(r *report) { r.advice = "the fabric is down" },
	} {
		r := healthy()
		spoil(&r)
		var out strings.Builder
		if err := r.write(&out); !regexp.MustCompile(want).MatchString(out.String()) || (err != nil) != strings.HasPrefix(want, "failed") {
			t.Errorf("want %q, and got %v with\n%s", want, err, &out)
		}
	}
}
