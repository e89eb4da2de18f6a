//go:build linux

package capi

import (
	"debug/elf"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

// linkBoth builds a program of both APIs with no help from pkg-config, and returns it with the libraries that it needs.
func linkBoth(t *testing.T, in *installation, libraries ...string) (program string, needed []string) {
	t.Helper()
	program = filepath.Join(t.TempDir(), "both")
	succeed(t, nil, append([]string{"cc", "-o", program, "testdata/cmake/both.c", "-I" + in.prefix + "/include"}, libraries...)...)
	file, err := elf.Open(program)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if needed, err = file.ImportedLibraries(); err != nil {
		t.Fatal(err)
	}
	return program, needed
}

func TestLinkingAsApplicationsDo(t *testing.T) {
	in := installed(t, "")
	for folder, name := range map[string]string{"lib": "GPI2-dbg", "lib64": "GPI2-stats"} {
		path := filepath.Join(in.prefix, folder)
		program, needed := linkBoth(t, in, "-L"+path, "-l"+name, "-larmci")
		if !slices.Contains(needed, "libGPI2.so.0") || !slices.Contains(needed, "libarmci.so.1") {
			t.Errorf("the program needs %v", needed)
		}
		wantAll(t, in.run(t, "auto", 2, program), "^squared: 4$")
	}
}

func TestBothArchivesInOneProgram(t *testing.T) {
	testenv.Long(t)
	in := installed(t, "")
	program, needed := linkBoth(t, in, in.prefix+"/lib/libGPI2.a", in.prefix+"/lib64/libarmci.a", "-ldl", "-lm", "-pthread")
	if slices.ContainsFunc(needed, func(name string) bool { return strings.Contains(name, "yonder") }) {
		t.Errorf("the program needs %v", needed)
	}
	wantAll(t, in.run(t, "auto", 3, program), "^squared: 9$")
}

func TestCMakeProject(t *testing.T) {
	testenv.Long(t)
	in, build, cmake := installed(t, ""), t.TempDir(), testenv.Program(t, "cmake")
	succeed(t, nil, cmake, "-S", "testdata/cmake", "-B", build, "-DCMAKE_PREFIX_PATH="+in.prefix)
	succeed(t, nil, cmake, "--build", build)
	wantAll(t, in.run(t, "auto", 2, filepath.Join(build, "both")), "^squared: 4$")
	in.run(t, "auto", 2, filepath.Join(build, "ring"))
}
