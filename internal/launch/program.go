package launch

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// A program is a command line, ready for a supervisor.
type program struct {
	Args []string
	Env  []string
	Dir  string
	Self bool // see Config
	// Built says that Args[0] was built for this job, so other machines do not have it. Their plans carry its Image.
	Built bool
	Image []byte
}

// A scratch is a private folder for executables, made on first use.
type scratch struct{ root string }

// place returns a new path whose last element is name, which is what ps will show.
func (s *scratch) place(name string) (path string, err error) {
	if s.root == "" {
		if s.root, err = os.MkdirTemp("", "yonder-"); err != nil {
			return "", err
		}
	}
	dir, err := os.MkdirTemp(s.root, "")
	if err != nil {
		return "", err
	}
	return filepath.Abs(filepath.Join(dir, name))
}

func (s *scratch) remove() {
	_ = os.RemoveAll(s.root) // nothing depends on it, and "" is ignored
}

// prepare builds the program if it is Go source.
func (p *program) prepare(ctx context.Context, built *scratch, signals signals) error {
	source := p.Args[0]
	info, err := os.Stat(source)
	if p.Self || err != nil || !info.IsDir() && !strings.HasSuffix(source, ".go") {
		return nil
	}
	if _, err := exec.LookPath(source); err == nil && info.IsDir() {
		return nil // a bare name means the command, as in the shell
	}

	if source, err = filepath.Abs(source); err != nil {
		return err
	}
	executable, err := built.place(strings.TrimSuffix(filepath.Base(source), ".go"))
	if err != nil {
		return err
	}
	dir, target := source, "."
	if !info.IsDir() {
		dir, target = filepath.Dir(source), source
	}
	if err := build(ctx, dir, target, executable, signals); err != nil {
		return fmt.Errorf("building %s: %w", p.Args[0], err)
	}
	p.Args, p.Built = append([]string{executable}, p.Args[1:]...), true
	return nil
}

// build uses go run, which keeps linked executables in Go's cache, where go build would link again for every job.
func build(ctx context.Context, dir, target, executable string, signals signals) error {
	cmd := exec.CommandContext(ctx, "go", "run", "-exec", `sh -c 'cp "$0" "$1"'`, target, executable)
	var messages bytes.Buffer
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &messages, &messages
	if err := cmd.Start(); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	var failure error
	for {
		select {
		case err := <-done:
			if failure == nil && err != nil {
				return fmt.Errorf("%w\n%s", err, bytes.TrimSpace(messages.Bytes()))
			}
			return failure
		case s := <-signals.caught:
			if number := s.(syscall.Signal); signals.asksToEnd(number) {
				_ = cmd.Process.Signal(s) // it may have ended already
				failure = interrupted(number)
			}
		}
	}
}

// command returns what runs the program on this machine.
func (p program) command(received *scratch) (cmd exec.Cmd, err error) {
	cmd.Args, cmd.Env = p.Args, p.Env
	if p.Dir != "" {
		if info, err := os.Stat(p.Dir); err != nil || !info.IsDir() {
			return cmd, fmt.Errorf("there is no folder %s to start in", p.Dir)
		}
		if cmd.Dir, err = filepath.Abs(p.Dir); err != nil {
			return cmd, err
		}
		cmd.Env = append([]string{"PWD=" + cmd.Dir}, cmd.Env...)
	}
	if cmd.Path, err = p.locate(received); err == nil && p.Dir != "" {
		cmd.Path, err = filepath.Abs(cmd.Path)
	}
	if err != nil {
		return cmd, err
	}
	line := firstLine(cmd.Path)
	if interpreter, ok := strings.CutPrefix(line, "#!"); ok {
		name, _, _ := strings.Cut(strings.TrimLeft(strings.ReplaceAll(interpreter, "\t", " "), " "), " ")
		if _, err := os.Stat(name); name != "" && errors.Is(err, fs.ErrNotExist) {
			return cmd, fmt.Errorf("its interpreter %q: %w", name, fs.ErrNotExist) // quoted, since CRLF is the usual cause
		}
	}
	return cmd, nil
}

func (p program) locate(received *scratch) (string, error) {
	name := p.Args[0]
	switch {
	case p.Self:
		return os.Executable()
	case p.Image != nil:
		path, err := received.place(filepath.Base(name))
		if err != nil {
			return "", err
		}
		return path, os.WriteFile(path, p.Image, 0o700)
	}
	path, err := exec.LookPath(name)
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, exec.ErrDot) || errors.Is(err, fs.ErrNotExist) && !filepath.IsAbs(name) {
		for _, dir := range []string{".", cmp.Or(p.Dir, ".")} {
			if here, hereErr := exec.LookPath(dir + "/" + name); !errors.Is(hereErr, fs.ErrNotExist) {
				return here, hereErr
			}
		}
	}
	return path, err
}

// firstLine returns the start of a file, or nothing if it cannot be read.
func firstLine(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	line, _ := bufio.NewReader(io.LimitReader(file, 256)).ReadString('\n')
	return strings.TrimSuffix(line, "\n")
}

// throughShell is what a shell makes of a text file that the kernel cannot run: a script without #!.
func throughShell(cmd exec.Cmd) (_ exec.Cmd, isText bool) {
	isText = !strings.ContainsRune(firstLine(cmd.Path), 0)
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", cmd.Path}, cmd.Args[1:]...)
	return cmd, isText
}

// libraryFolder returns where a program that was linked without a run path finds the C libraries that were installed
// with this command. The folder holds nothing else, so it hides no other library. It is empty if there is none, or if
// the program has a copy of its own, over which LD_LIBRARY_PATH would win.
func libraryFolder(program string) string {
	self, _ := os.Executable() // without it, there is no such folder
	ours := filepath.Join(self, "..", "..", "lib", "yonder")
	exists := func(path ...string) bool { _, err := os.Stat(filepath.Join(path...)); return err == nil }
	if self == "" || !exists(ours) {
		return ""
	}
	file, err := elf.Open(program)
	if err != nil {
		return ours // a script
	}
	defer file.Close()
	needed, _ := file.ImportedLibraries() // a static program has neither
	runPath, _ := file.DynString(elf.DT_RUNPATH)
	for dir := range strings.SplitSeq(strings.Join(runPath, ":"), ":") {
		dir = os.Expand(dir, func(string) string { return filepath.Dir(program) }) // $ORIGIN
		if dir != "" && slices.ContainsFunc(needed, func(name string) bool { return exists(ours, name) && exists(dir, name) }) {
			return ""
		}
	}
	return ours
}

// cannotRun words an error of locate or of starting a process.
func cannotRun(name, host string, err error) *Failure {
	status := statusCannotRun
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		status = statusNotFound
	}
	if lookup, ok := errors.AsType[*exec.Error](err); ok {
		err = lookup.Err
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return &Failure{status, fmt.Sprintf("cannot run %s%s: %v", name, onHost(host), err)}
}

func onHost(host string) string {
	if host == LocalHost {
		return ""
	}
	return " on " + host
}
