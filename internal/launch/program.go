package launch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// A program is a command line, ready for a supervisor.
type program struct {
	Args []string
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

// prepare builds the command's program if that is Go source.
func prepare(ctx context.Context, command []string, built *scratch, signals <-chan os.Signal) (program, error) {
	source := command[0]
	info, err := os.Stat(source)
	if err != nil || !info.IsDir() && !strings.HasSuffix(source, ".go") {
		return program{Args: command}, nil
	}
	if _, err := exec.LookPath(source); err == nil && info.IsDir() {
		return program{Args: command}, nil // a bare name means the command, as in the shell
	}

	if source, err = filepath.Abs(source); err != nil {
		return program{}, err
	}
	executable, err := built.place(strings.TrimSuffix(filepath.Base(source), ".go"))
	if err != nil {
		return program{}, err
	}
	dir, target := source, "."
	if !info.IsDir() {
		dir, target = filepath.Dir(source), source
	}
	if err := build(ctx, dir, target, executable, signals); err != nil {
		return program{}, fmt.Errorf("building %s: %w", command[0], err)
	}
	return program{Args: append([]string{executable}, command[1:]...), Built: true}, nil
}

// build uses go run, which keeps linked executables in Go's cache, where go build would link again for every job.
func build(ctx context.Context, dir, target, executable string, signals <-chan os.Signal) error {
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
		case s := <-signals:
			if number, ok := s.(syscall.Signal); ok && asksToEnd(s) {
				_ = cmd.Process.Signal(s) // it may have ended already
				failure = interrupted(number)
			}
		}
	}
}

// locate returns the path of the program on this machine.
func (p program) locate(received *scratch) (string, error) {
	name := p.Args[0]
	if p.Image != nil {
		path, err := received.place(filepath.Base(name))
		if err != nil {
			return "", err
		}
		return path, os.WriteFile(path, p.Image, 0o700)
	}
	path, err := exec.LookPath(name)
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, exec.ErrDot) {
		if here, hereErr := exec.LookPath("./" + name); !errors.Is(hereErr, fs.ErrNotExist) {
			return here, hereErr
		}
	}
	return path, err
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
