//go:build linux

package capi

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func gaspiSource(name string) string { return filepath.Join("testdata", "gaspi", name) }

func TestGASPIPrograms(t *testing.T) {
	in := installed(t, "")
	for name, sizes := range map[string][]int{"calls": {1, 2, 3}, "errors": {2}, "threads": {2}} {
		program := in.compile(t, "GPI2", gaspiSource(name+".c"))
		for _, transport := range transports {
			for _, ranks := range sizes {
				t.Run(fmt.Sprintf("%s/%s/%d", name, transport, ranks), func(t *testing.T) { in.run(t, transport, ranks, program) })
			}
		}
	}
}

func TestGASPIInACProcess(t *testing.T) {
	in := installed(t, "")
	program := in.compile(t, "GPI2", gaspiSource("process.c"), "-lm")
	t.Run("term_under_a_listener", func(t *testing.T) { in.run(t, "auto", 3, program, "term_under_a_listener") })
	for _, transport := range transports {
		for _, scene := range []string{
			"exit_after_wait", "exit_while_busy", "exit_in_a_child", "spin_on_a_flag", "handlers", "late_start", "resumed_atomic",
			"notify_after_read", "term_after_an_error", "wait_for_self", "rounding",
		} {
			t.Run(scene+"/"+transport, func(t *testing.T) {
				env := []string{"YONDER_TRANSPORT=" + transport, "MARK=" + filepath.Join(t.TempDir(), "mark")}
				succeed(t, env, in.launcher(t, 3, program, scene)...)
			})
		}
		t.Run("kills/"+transport, func(t *testing.T) {
			succeed(t, []string{"YONDER_TRANSPORT=" + transport}, in.bin("gaspi_run"), "-n", "3", program, "kills")
		})
		t.Run("deaths/"+transport, func(t *testing.T) {
			out := succeed(t, []string{"YONDER_TRANSPORT=" + transport}, in.bin("gaspi_run"), "-n", "3", program, "deaths")
			wantAll(t, out, `rank 1 .* 3;`, `rank 2 .* 255;`, `GASPI, rank 0: wait: .*rank 1`)
		})
	}
}

// wantAll checks that each of some regular expressions matches.
func wantAll(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Errorf("nothing matches %q in:\n%s", pattern, text)
		}
	}
}

func TestGASPIFromOtherLanguages(t *testing.T) {
	for _, command := range [][]string{
		{"cc", "-std=c89", "-pedantic", gaspiSource("profiler.c")},
		{"c++", "-std=c++98", "-pedantic", "-x", "c++", gaspiSource("profiler.c")},
		{"c++", "-std=c++17", "-pedantic", "-x", "c++", gaspiSource("profiler.c")},
	} {
		t.Run(command[1], func(t *testing.T) {
			in := installed(t, "")
			in.run(t, "auto", 3, in.compileWith(t, command[0], "GPI2", command[1:]...))
		})
	}
}

func TestGASPIFromFortran(t *testing.T) {
	in := installed(t, "")
	program := in.compileWith(t, "gfortran", "GPI2", "-std=f2018", "-J", t.TempDir(), gaspiSource("ring.f90"))
	for _, transport := range transports {
		wantAll(t, in.run(t, transport, 3, program), `:2:2\] 100%s done$`)
	}
}

func TestGASPIHeadersLeaveOtherNamesFree(t *testing.T) {
	installed(t, "").compile(t, "GPI2", gaspiSource("names.c"))
}

func TestGASPIBesideMPI(t *testing.T) {
	for i, mpi := range mpis {
		t.Run(mpi, func(t *testing.T) {
			in := installed(t, mpi)
			program := in.compile(t, "GPI2", gaspiSource("mpi.c"))
			for _, transport := range transports {
				in.run(t, transport, 3, program)
			}
			for _, unfit := range []string{"", mpis[1-i]} {
				program := installed(t, unfit).compileWith(t, "mpicc."+mpi, "GPI2", gaspiSource("mpi.c"))
				wantAll(t, in.run(t, "auto", 1, program, "refused"), "make install with MPICC")
			}
		})
	}
}

// gaspiNames returns the functions that some files declare or call.
func gaspiNames(t *testing.T, glob, pattern string) (names []string) {
	t.Helper()
	files, _ := filepath.Glob(glob)
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
			names = append(names, string(match[1]))
		}
	}
	if len(names) == 0 {
		t.Fatalf("%s has no function", glob)
	}
	return names
}

func TestEveryGASPIFunctionExistsAndIsCalled(t *testing.T) {
	library, err := elf.Open(filepath.Join(installed(t, "").prefix, "lib", "libGPI2.so"))
	if err != nil {
		t.Fatal(err)
	}
	defer library.Close()
	symbols, err := library.DynamicSymbols()
	if err != nil {
		t.Fatal(err)
	}
	defined := func(name string) bool {
		return slices.ContainsFunc(symbols, func(s elf.Symbol) bool { return s.Name == name && s.Section != elf.SHN_UNDEF })
	}
	called := gaspiNames(t, gaspiSource("*.[ch]"), `\b(gaspi_\w+)[(),]`)
	for _, name := range gaspiNames(t, "include/GASPI*.h", `(?m)^\w+ (gaspi_\w+)\(`) {
		if !defined(name) || !defined("p"+name) {
			t.Errorf("libGPI2.so lacks %s or its twin", name)
		}
		if !slices.Contains(called, name) {
			t.Errorf("no program calls %s", name)
		}
	}
}

// BenchmarkNotifiedPingPong runs the C program and its Go twin in turn, and reports the median of each.
func BenchmarkNotifiedPingPong(b *testing.B) {
	in := installed(b, "")
	twin := filepath.Join(b.TempDir(), "twin")
	succeed(b, nil, "go", "build", "-o", twin, "./"+gaspiSource("pingpong"))
	programs := []string{in.compile(b, "GPI2", "-O2", gaspiSource("pingpong.c")), twin}
	trips := map[string]string{"shm": "200000", "tcp": "4000"}
	for _, transport := range transports {
		b.Run(transport, func(b *testing.B) {
			var times [2][]float64
			for b.Loop() {
				for i, program := range programs {
					ns, err := strconv.ParseFloat(strings.TrimSpace(in.run(b, transport, 2, program, trips[transport])), 64)
					if err != nil {
						b.Fatal(err)
					}
					times[i] = append(times[i], ns)
				}
			}
			median := func(s []float64) float64 { return slices.Sorted(slices.Values(s))[len(s)/2] }
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(times[0]), "C-ns")
			b.ReportMetric(median(times[1]), "Go-ns")
			b.ReportMetric(median(times[0])/median(times[1]), "C/Go")
		})
	}
}
