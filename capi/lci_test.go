//go:build linux

package capi

import (
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

// compileLCI is for long runs, since only those install the C++ libraries.
func compileLCI(t testing.TB, in *installation, libraries string, args ...string) string {
	t.Helper()
	compiler := "c++"
	if in.mpi != "" {
		compiler = "mpicxx." + in.mpi
	}
	return in.compileWith(t, compiler, libraries, args...)
}

func TestLCICalls(t *testing.T) {
	testenv.Long(t)
	in := installed(t, "")
	old := compileLCI(t, in, "liblci", "-O0", "-std=c++11", "-pedantic", "testdata/lci/calls.cpp")
	for _, transport := range transports {
		wantAll(t, in.run(t, transport, 3, old), "^rank 2 is done$")
	}
	wantAll(t, succeed(t, nil, in.bin("lcrun"), "-n", "1", old), "^rank 0 is done$")
	out, _ := execute(t, nil, in.bin("lcrun"), "-n", "3", "--survive", old, "death") // the job counts as failed
	wantAll(t, out, "^rank 0 is done$", "^rank 1 is done$")
	out, _ = execute(t, []string{"LCI_ATTR_NPACKETS=many"}, old)
	wantAll(t, out, `LCI_ATTR_NPACKETS is "many"`)

	sanitized := compileLCI(t, in, "lci", "-O0", "-std=c++20", "-fsanitize=address", "testdata/lci/calls.cpp")
	wantAll(t, in.run(t, "auto", 2, sanitized), "^rank 1 is done$")
}

func TestAllLibrariesBesideMPI(t *testing.T) {
	testenv.Long(t)
	in := installed(t, "mpich")
	program := compileLCI(t, in, "liblci photon GPI2 armci", "-O0", "-std=c++20", "testdata/lci/together.cpp")
	out := in.run(t, "auto", 3, program, "--size=5", "--on", "--kind", "four")
	wantAll(t, out, "^squared: 9$", `"size": 5, "on": 1, "kind": "four"`, "<test:loud:plain> shown 0$", "value == 3 is false: it is 2$",
		",bytes,1,40$", ",timer,1,30$", ",timer,2,")
	if strings.Contains(out, "not shown") {
		t.Errorf("the log hides nothing:\n%s", out)
	}
}

func TestLCIFromCMake(t *testing.T) {
	testenv.Long(t)
	in, build, cmake := installed(t, ""), t.TempDir(), testenv.Program(t, "cmake")
	succeed(t, nil, cmake, "-S", "testdata/lci/cmake", "-B", build, "-DCMAKE_PREFIX_PATH="+in.prefix)
	succeed(t, nil, cmake, "--build", build)
	wantAll(t, in.run(t, "auto", 2, build+"/hello"), "^rank 1 of 2$")
}

func TestPhotonCalls(t *testing.T) {
	in := installed(t, "")
	program := in.compile(t, "photon", "testdata/photon/calls.c")
	for _, transport := range transports {
		wantAll(t, in.run(t, transport, 3, program), "^rank 2 is done$", "^photon: .*17 elements at index 7984 are outside")
	}
	out, _ := execute(t, nil, in.bin("yonder"), "run", "-n", "3", "--survive", program, "death") // the job counts as failed
	wantAll(t, out, "^rank 0 is done$", "^rank 1 is done$", "^photon: probe: rank 2 has failed")
}
