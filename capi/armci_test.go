//go:build linux

package capi

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

func armciProgram(name string) string { return filepath.Join("testdata", "armci", name+".c") }

// armciPasses runs a program of testdata/armci, every rank of which must get to its end.
func armciPasses(t *testing.T, in *installation, transport string, ranks int, program ...string) {
	t.Helper()
	t.Run(fmt.Sprint(transport, "/", ranks), func(t *testing.T) {
		out := in.run(t, transport, ranks, program...)
		if n := strings.Count(out, fmt.Sprintf("passed on one of %d\n", ranks)); n != ranks {
			t.Errorf("%d ranks of %d passed:\n%s", n, ranks, out)
		}
	})
}

// library returns the path of one of Debian's libraries.
func library(t testing.TB, file string) string {
	t.Helper()
	path := strings.TrimSpace(succeed(t, nil, testenv.Program(t, "cc"), "-print-file-name="+file))
	if !filepath.IsAbs(path) {
		testenv.Missing(t, "%s is not installed", file)
	}
	return path
}

func TestARMCIPrograms(t *testing.T) {
	for _, mpi := range append([]string{""}, mpis...) {
		for _, name := range []string{"onesided", "together", "extras"} {
			t.Run(cmp.Or(mpi, "plain")+"/"+name, func(t *testing.T) {
				in := installed(t, mpi)
				program := in.compile(t, "armci", armciProgram(name))
				for _, transport := range transports {
					armciPasses(t, in, transport, 3, program, transport)
				}
				if mpi == "" {
					armciPasses(t, in, "shm", 1, program, "shm")
				}
			})
		}
	}
}

func TestARMCIProgramsCallEveryFunction(t *testing.T) {
	read := func(paths ...string) (text string) {
		for _, path := range paths {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			text += string(data)
		}
		return text
	}
	programs := read(armciProgram("onesided"), armciProgram("together"), armciProgram("extras"), armciProgram("mistakes"), "testdata/armci/check.h")
	declaration := regexp.MustCompile(`(?m)^ARMCI_FUNCTION\([^,]+, (\w+)|^\w+ \*?((?:armci|ARMCIX)_\w+)\(`)
	declared := declaration.FindAllStringSubmatch(read("include/armci.h", "include/message.h", "include/armcix.h", "include/iterator.h"), -1)
	programs += "armci_accv_with_handle( armci_msg_reduce_to_root(" // through their macros
	if len(declared) < 100 {
		t.Fatalf("found only %d functions in the headers", len(declared))
	}
	for _, match := range declared {
		if name := cmp.Or(match[2], "ARMCI_"+match[1]); !strings.Contains(programs, name+"(") {
			t.Errorf("no program calls %s", name)
		}
	}
}

func TestARMCIHeadersSuitOldCAndCPlusPlus(t *testing.T) {
	in, source := installed(t, ""), filepath.Join(t.TempDir(), "user.c")
	if err := os.WriteFile(source, []byte(`
#include <armcix.h>
#include <iterator.h>
#include <message.h>
void ARMCI_Barrier(void) { PARMCI_Barrier(); }
int unused(int *x) { armci_msg_reduce(x, 1, 0, ARMCI_INT, 0); return ARMCI_Fence(*x) | ARMCI_AllFence(); }
int main(void) { return ARMCI_Initialized(); }
`), 0o600); err != nil {
		t.Fatal(err)
	}
	succeed(t, nil, in.compile(t, "armci", "-std=c89", "-pedantic", "-Wno-long-long", source))
	succeed(t, nil, in.compileWith(t, "g++", "armci", "-pedantic", source))
}

func TestARMCIMistakesEndTheJobAndSayWhy(t *testing.T) {
	mistakes := map[string]string{
		"before-init":  `ARMCI_Fence: ARMCI is not running`,
		"stack":        `rank 0: ARMCI_Put: address 0x\w+ is in no allocation of rank 1`,
		"null":         `ARMCI_Get: address 0x0 is in no allocation of rank 1`,
		"null-local":   `ARMCI_Get: the local buffer is NULL`,
		"freed":        `ARMCI_Get: address 0x\w+ is in no allocation of rank 1`,
		"past-end":     `ARMCI_Put: .*8 bytes at offset 60 are outside its 64`,
		"strides":      `ARMCI_GetS: .*65 bytes at offset 0 are outside its 64`,
		"levels":       `ARMCI_PutS: there are 9 stride levels`,
		"negative":     `ARMCI_Put: .*negative`,
		"vector":       `ARMCI_PutV: descriptor 0: segment 1: address 0x\w+ is in no allocation`,
		"rank":         `ARMCI_Put: .*rank 2: the job has ranks 0 to 1`,
		"type":         `ARMCI_Acc: type 6 is none`,
		"misaligned":   `ARMCI_Rmw: .*not a multiple`,
		"part-element": `ARMCI_Acc: .*length must be a multiple`,
		"before-start": `ARMCI_PutS: address 0x\w+ is in no allocation`,
		"meminfo":      `ARMCI_Memat: .*not from ARMCI_Memget`,
		"other-ranks":  `ARMCI_Init_mpi_comm: ARMCI is running on other ranks`,
		"mutex":        `ARMCI_Lock: .*that rank has 1 mutexes`,
		"unlock":       `ARMCI_Unlock: .*does not hold it`,
		"operator":     `armci_msg_lgop: .*no operator "avg"`,
		"group":        `armci_msg_group_barrier: the group has been freed, or was never created`,
		"error":        `rank 0: ARMCI_Error: no convergence \(code 0\)`,
		"abort":        `armci_msg_abort: .*\(code 256\)`,
		"death":        `rank 0`,
	}
	for _, mpi := range append([]string{""}, mpis...) {
		t.Run(cmp.Or(mpi, "plain"), func(t *testing.T) {
			in := installed(t, mpi)
			program := in.compile(t, "armci", armciProgram("mistakes"))
			for name, want := range mistakes {
				if (mpi != "") != (name == "other-ranks") && name != "stack" {
					continue
				}
				for _, transport := range transports[:testenv.Scale(1, 2)] {
					out, err := execute(t, []string{"YONDER_TRANSPORT=" + transport}, in.launcher(t, 2, program, name)...)
					if err == nil || !regexp.MustCompile(want).MatchString(out) || strings.Contains(out, "passed") {
						t.Errorf("%s over %s: want a failure that says %q, got %v:\n%s", name, transport, want, err, out)
					}
				}
			}
		})
	}
}

func TestAWaitInARMCIAdvancesMPI(t *testing.T) {
	for _, mpi := range mpis {
		t.Run(mpi, func(t *testing.T) {
			in := installed(t, mpi)
			armciPasses(t, in, "shm", 2, in.compile(t, "armci", armciProgram("progress")))
		})
	}
}

func TestGlobalArrays(t *testing.T) {
	for _, mpi := range mpis {
		t.Run(mpi, func(t *testing.T) {
			in := installed(t, mpi)
			program := in.compile(t, "armci", armciProgram("globalarrays"), library(t, "libga-"+mpi+".a"),
				library(t, "libscalapack-"+mpi+".so"), library(t, "liblapack.so"), library(t, "libblas.so"), library(t, "libgfortran.so"), "-lm")
			armciPasses(t, in, "shm", 4, program)
			armciPasses(t, in, "tcp", 3, program)
		})
	}
}
