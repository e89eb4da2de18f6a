//go:build linux

package capi

import (
	"bufio"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

func writeScript(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestGASPIRun(t *testing.T) {
	in, dir := installed(t, ""), t.TempDir()
	here, err := os.Hostname()
	if err != nil {
		t.Fatal(err)
	}
	show := writeScript(t, dir, "show", "#!/bin/sh\n"+
		`echo "$GASPI_RANK/$GASPI_NRANKS local $GASPI_SOCKET numa $GASPI_SET_NUMA_SOCKET at $GASPI_MASTER from $GASPI_MFILE: $*"`)
	root := writeScript(t, dir, "root", "#!/bin/sh\necho \"root: $*\"")
	writeScript(t, dir, "gdb", "#!/bin/sh\nshift 3; echo \"debugging $*\"")
	// This ssh runs the command here, for the one host that it knows.
	ssh := writeScript(t, dir, "ssh", "#!/bin/sh\n"+`case " $* " in *" far "*) ;; *) exit 255;; esac; for last; do :; done; exec sh -c "$last"`)
	machines := writeScript(t, dir, "machines", here+"\n"+here+"\nfar\n")
	broken := writeScript(t, dir, "broken", "localhost\ngone\n")
	env := []string{"YONDER_SSH=" + ssh, "PATH=" + dir + ":" + os.Getenv("PATH")}

	for name, c := range map[string]struct {
		args   []string
		status int
		want   []string
	}{
		"local ranks":  {[]string{"-n", "2", show, "-n", "x"}, 0, []string{"^0/2 local 0 numa 0 at localhost from : -n x$", "^1/2 local 1 "}},
		"machine file": {[]string{"-p", "-m", machines, show}, 0, []string{"^1/3 local 1 .* from " + machines, "^2/3 local 0 numa 0 at " + here}},
		"first lines":  {[]string{"--machinefile", machines, "--nodes", "2", "-N", show}, 0, []string{"^1/2 local 1 numa 1"}},
		"own binary":   {[]string{"-n", "2", "-b", root, show, "a"}, 0, []string{"^root: a$", "^1/2 .*: a$"}},
		"debugger":     {[]string{"-n", "2", "-d", show, "a"}, 0, []string{"^debugging " + show + " a$", "^1/2 "}},
		"root fails":   {[]string{"-n", "2", "sh", "-c", `[ $GASPI_RANK = 0 ] && exit 7; exec sleep 600`}, 7, []string{"rank 0 .* 7"}},
		"other fails":  {[]string{"-n", "2", "sh", "-c", `exit $GASPI_RANK`}, 1, []string{"rank 1 .*the others go on"}},
		"too few":      {[]string{"-m", machines, "-n", "4", show}, 1, []string{"places for 3"}},
		"no ranks":     {[]string{show}, 1, []string{"-m, or"}},
		"ping fails":   {[]string{"-p", "-m", broken, show}, 1, []string{`\A[^/]*gone[^/]*\z`}},
	} {
		t.Run(name, func(t *testing.T) {
			out, err := execute(t, env, append([]string{in.bin("gaspi_run")}, c.args...)...)
			status := 0
			if exit, ok := errors.AsType[*exec.ExitError](err); ok {
				status = exit.ExitCode()
			}
			if status != c.status {
				t.Errorf("status %d, want %d:\n%s", status, c.status, out)
			}
			wantAll(t, out, c.want...)
		})
	}
}

func TestGASPILogger(t *testing.T) {
	in := installed(t, "")
	program := in.compile(t, "GPI2", gaspiSource("process.c"), "-lm")
	read, write, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer read.Close()
	port := strconv.Itoa(os.Getpid())
	logger := exec.CommandContext(t.Context(), in.bin("gaspi_logger"), "-p", port)
	logger.Stdout, logger.Stderr = write, write
	if err := errors.Join(logger.Start(), write.Close(), read.SetDeadline(time.Now().Add(time.Minute))); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = logger.Wait() })
	lines := bufio.NewScanner(read)
	lines.Scan() // it listens

	out := succeed(t, []string{"GASPI_LOGGER_PORT=" + port}, in.bin("gaspi_run"), "-n", "2", program, "printing")
	printed := []string{`:0:0\] hello from 0, 100%`, `:1:1\] hello from 1, 100%`, `:0:0\] passed on$`, `affinity: processors \[\d`}
	wantAll(t, out, append(printed, "^early 1$")...)
	var shown strings.Builder
	for range printed {
		lines.Scan()
		shown.WriteString(lines.Text() + "\n")
	}
	wantAll(t, shown.String(), append(printed, `\A[^\033]*\z`)...)
}

func TestInstallHonoursDESTDIR(t *testing.T) {
	installed(t, "")
	stage, prefix := t.TempDir(), filepath.Join(t.TempDir(), "prefix")
	succeed(t, nil, testenv.Program(t, "make"), "-C", "..", "install", "DESTDIR="+stage, "PREFIX="+prefix,
		"BUILD="+filepath.Join(scratch, "build"), "CFLAGS=-O0")
	if _, err := os.Stat(prefix); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the prefix itself was made: %v", err)
	}
	if err := os.Rename(filepath.Join(stage, prefix), prefix); err != nil {
		t.Fatal(err)
	}
	moved := &installation{prefix: prefix}
	moved.run(t, "auto", 2, moved.compile(t, "GPI2", gaspiSource("profiler.c")))
}
