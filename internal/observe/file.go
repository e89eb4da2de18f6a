package observe

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// CheckFile says now why ReplaceFile would fail later, as far as it can.
func CheckFile(path string) error {
	draft, _, err := draftFor(path)
	if err != nil {
		return err
	}
	return errors.Join(draft.Close(), os.Remove(draft.Name()))
}

// ReplaceFile leaves at path either all that write writes, or what was there before.
func ReplaceFile(path string, write func(io.Writer) error) error {
	draft, target, err := draftFor(path)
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
func draftFor(path string) (draft *os.File, target string, err error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, "", fmt.Errorf("%s is not a regular file", path)
	}
	if target, err = filepath.EvalSymlinks(path); err != nil {
		target = path
	}
	name := filepath.Join(filepath.Dir(target), ".yonder-"+rand.Text())
	draft, err = os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666) //nolint:gosec // the umask decides, as for any output
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = fmt.Errorf("%s: %w", path, failure.Err)
	}
	return draft, target, err
}
