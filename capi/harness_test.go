//go:build linux

package capi

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/cpu"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

// scratch holds the installations, which the tests share.
var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "capi"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

// An installation is what `make install` made, for one MPI or for none.
type installation struct {
	prefix string
	mpi    string // as Debian ends its commands' names, or ""
	err    error
}

var (
	installing    sync.Mutex
	installations = map[string]*installation{}

	mpis       = []string{"mpich", "openmpi"}
	transports = []string{"shm", "tcp"}
)

// installed returns the installation for one of mpis, or for "". The first test to ask makes it. Only long runs
// use MPI, so a plain one installs once.
func installed(t testing.TB, mpi string) *installation {
	t.Helper()
	if cpu.Race {
		t.Skip("the race detector does not see into C programs")
	}
	for _, program := range []string{"make", "cc", "pkg-config"} {
		testenv.Program(t, program)
	}
	mpicc, static := "", ""
	if mpi == "" && testenv.Thorough() {
		static = "yes"
	}
	if mpi != "" {
		if _, isTest := t.(*testing.T); isTest {
			testenv.Long(t)
		}
		mpicc = testenv.Program(t, "mpicc."+mpi)
	}
	// The C++ libraries take as long to compile as all the rest.
	cxx := ""
	if _, isTest := t.(*testing.T); (testenv.Thorough() || !isTest) && mpi != "openmpi" {
		cxx = testenv.Program(t, "c++")
	}
	installing.Lock()
	defer installing.Unlock()
	in := installations[mpi]
	if in == nil {
		in = &installation{prefix: filepath.Join(scratch, "prefix-"+mpi), mpi: mpi, err: noteSources()}
		installations[mpi] = in
		out, err := exec.Command("make", "-C", "..", "install", "PREFIX="+in.prefix, "MPICC="+mpicc,
			"STATIC="+static, "CXX="+cxx, "BUILD="+filepath.Join(scratch, "build"), "CFLAGS=-O2 -g -Werror").CombinedOutput()
		if err != nil {
			in.err = fmt.Errorf("make install: %w\n%s", err, out)
		}
	}
	if in.err != nil {
		t.Fatal(in.err)
	}
	return in
}

// noteSources lists the checkout's folders, so that go test does not reuse a result after a source has changed.
func noteSources() error {
	return filepath.WalkDir("..", func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && d.Name() == ".git" {
			return fs.SkipDir
		}
		return err
	})
}

// compile builds a program with the flags that pkg-config gives for a library, which follow args. The compiler is
// the installation's mpicc, or cc.
func (in *installation) compile(t testing.TB, library string, args ...string) string {
	t.Helper()
	compiler := "cc"
	if in.mpi != "" {
		compiler = "mpicc." + in.mpi
	}
	return in.compileWith(t, compiler, library, args...)
}

func (in *installation) compileWith(t testing.TB, compiler, library string, args ...string) string {
	t.Helper()
	flags := succeed(t, []string{"PKG_CONFIG_PATH=" + filepath.Join(in.prefix, "lib", "pkgconfig")},
		"pkg-config", "--cflags", "--libs", library)
	program := filepath.Join(t.TempDir(), "program")
	command := append([]string{testenv.Program(t, compiler), "-O1", "-Wall", "-Wextra", "-Werror", "-pthread", "-o", program}, args...)
	succeed(t, nil, append(command, strings.Fields(flags)...)...)
	return program
}

// bin returns the path of an installed command.
func (in *installation) bin(name string) string { return filepath.Join(in.prefix, "bin", name) }

// launcher returns the command that starts ranks of a program: the installation's mpiexec, or yonder run. MPI picks
// interfaces by itself, so it gets a network namespace.
func (in *installation) launcher(t testing.TB, ranks int, program ...string) []string {
	t.Helper()
	command := []string{in.bin("yonder"), "run"}
	if in.mpi != "" {
		command = append(testenv.OnlyLoopback(t), testenv.Program(t, "mpiexec."+in.mpi))
	}
	switch in.mpi {
	case "mpich":
		command = append(command, "-hosts", "127.0.0.1")
	case "openmpi":
		command = append(command, "--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1", "--mca", "btl", "self,vader")
	}
	return append(append(command, "-n", strconv.Itoa(ranks)), program...)
}

// run launches a program over a transport, and returns its output. It must succeed.
func (in *installation) run(t testing.TB, transport string, ranks int, program ...string) string {
	t.Helper()
	return succeed(t, []string{"YONDER_TRANSPORT=" + transport}, in.launcher(t, ranks, program...)...)
}

// execute runs a command with more variables, and returns both its outputs. One that hangs fails the test.
func execute(t testing.TB, env []string, command ...string) (string, error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = append(os.Environ(), env...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 5 * time.Second
	out, err := cmd.CombinedOutput()
	if ctx.Err() != nil {
		t.Fatalf("%s hangs:\n%s", strings.Join(command, " "), out)
	}
	return string(out), err
}

func succeed(t testing.TB, env []string, command ...string) string {
	t.Helper()
	out, err := execute(t, env, command...)
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(command, " "), err, out)
	}
	return out
}
