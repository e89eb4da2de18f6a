package observe

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// traceStart is how every trace of ours begins.
const traceStart = `{"displayTimeUnit":"ns","otherData":{"missing":`

// CheckTrace says now why WriteTrace would fail later, as far as it can.
func CheckTrace(path string) error {
	if err := checkReplaceable(path); err != nil {
		return err
	}
	draft, _, err := draftFor(path, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(draft.Close(), os.Remove(draft.Name()))
}

// checkReplaceable keeps a trace from costing the user any file but an earlier trace.
func checkReplaceable(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return nil // making it will tell
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0) // one that is write-protected stays
	if err != nil {
		return err
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, int64(len(traceStart))))
	if err == nil && len(start) > 0 && string(start) != traceStart {
		err = fmt.Errorf("%s exists, and is not an earlier trace", path)
	}
	return err
}

// ReplaceFile leaves at path either all that write writes, or what was there before. A file that is new gets the mode
// less the umask, and another keeps its own.
func ReplaceFile(path string, mode fs.FileMode, write func(io.Writer) error) error {
	draft, target, err := draftFor(path, mode)
	if err != nil {
		return err
	}
	if err = errors.Join(write(draft), draft.Sync(), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), target)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	return nil
}

// draftFor makes a new file beside the one that path leads to.
func draftFor(path string, mode fs.FileMode) (draft *os.File, target string, err error) {
	if target, err = filepath.EvalSymlinks(path); err != nil {
		target = path
	}
	var old unix.Stat_t
	replaces := unix.Stat(target, &old) == nil
	if replaces {
		mode = 0o600 // until it has the right group
	}
	draft, err = os.OpenFile(filepath.Join(filepath.Dir(target), ".yonder-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, "", fmt.Errorf("%s: %w", path, failure.Err)
	}
	if replaces {
		_ = draft.Chown(int(old.Uid), -1) // only root can
		if mode = fs.FileMode(old.Mode).Perm(); draft.Chown(-1, int(old.Gid)) != nil {
			mode &^= 0o070 // what that group could do is not for ours
		}
		_ = draft.Chmod(mode) // not every file system has modes
	}
	return draft, target, err
}
