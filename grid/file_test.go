package grid_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/grid"
	"github.com/yonder-hpc/yonder/internal/test/testenv"
	"github.com/yonder-hpc/yonder/yondertest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func whole[T any](ctx context.Context, a *grid.Array[T]) ([]T, error) {
	n := 1
	for _, length := range a.Shape() {
		n *= length
	}
	all := make([]T, n)
	return all, a.Get(ctx, make([]int, len(a.Shape())), a.Shape(), all)
}

// resave checks a file of testdata/arrays.py, in which every element has base added, and saves it again.
func resave[T yonder.Number](base T) func(ctx context.Context, g *yonder.Group, path string) error {
	return func(ctx context.Context, g *yonder.Group, path string) error {
		a, err := grid.Load[T](ctx, g, path, grid.WithGhosts(len(path)%2))
		if err != nil {
			return err
		}
		defer a.Free()
		if shape := strings.ReplaceAll(strings.Trim(fmt.Sprint(a.Shape()), "[]"), " ", "x"); !strings.Contains(path, "-"+shape+"-") {
			return fmt.Errorf("%s has the shape %s", path, shape)
		}
		all, err := whole(ctx, a)
		want := base
		for i, got := range all {
			if want++; i%127 == 0 {
				want = base
			}
			if got != want {
				return fmt.Errorf("%s: element %d is %v, not %v", path, i, got, want)
			}
		}
		return errors.Join(err, grid.Save(ctx, a, path+".saved"))
	}
}

func loadError[T yonder.Number](ctx context.Context, g *yonder.Group, path string) error {
	a, err := grid.Load[T](ctx, g, path)
	a.Free()
	return err
}

func TestAgainstNumPy(t *testing.T) {
	pythons := []string{"python3", "/usr/bin/python3"}
	i := slices.IndexFunc(pythons, func(python string) bool { return exec.Command(python, "-c", "import numpy").Run() == nil })
	if i < 0 {
		testenv.Missing(t, "NumPy is not installed")
	}
	dir := t.TempDir()
	numpy := func(verb string) {
		if out, err := exec.Command(pythons[i], "testdata/arrays.py", verb, dir).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", verb, err, out)
		}
	}
	numpy("write")
	byType := map[string]func(context.Context, *yonder.Group, string) error{
		"int8": resave[int8](0), "uint8": resave[uint8](0), "int16": resave[int16](0), "uint16": resave[uint16](0),
		"int32": resave[int32](0), "uint32": resave[uint32](0), "int64": resave[int](0), "uint64": resave[uint64](0),
		"float32": resave[float32](0), "float64": resave[float64](0), "complex64": resave[complex64](1i), "complex128": resave[complex128](1i),
	}
	yondertest.Run(t, 5, func(ctx context.Context, g *yonder.Group) error {
		for _, path := range must(filepath.Glob(dir + "/*.npy")) {
			name, _, _ := strings.Cut(filepath.Base(path), "-")
			if err := byType[name](ctx, g, path); err != nil {
				return err
			}
		}
		return errors.Join(
			wantError(loadError[float64](ctx, g, dir+"/zip.npz"), yonder.ErrInvalid, "archive"),
			wantError(loadError[float64](ctx, g, dir+"/pickle.bad"), yonder.ErrInvalid, "Python pickle"),
			wantError(loadError[float64](ctx, g, dir+"/scalar.bad"), yonder.ErrInvalid, "0 dimensions"),
			wantError(loadError[float64](ctx, g, dir+"/objects.bad"), yonder.ErrMismatch, "pickled"),
			wantError(loadError[float64](ctx, g, dir+"/records.bad"), yonder.ErrMismatch, "structured"),
			wantError(loadError[uint8](ctx, g, dir+"/bool.bad"), yonder.ErrMismatch, "holds bool", "uint8"))
	})
	numpy("check")
}

// Save wrote this file, and every later release must open it.
const kept = "testdata/float64-3x5-kept.npy"

func TestTheKeptFileOpens(t *testing.T) {
	path := filepath.Join(t.TempDir(), filepath.Base(kept))
	must(0, os.WriteFile(path, must(os.ReadFile(kept)), 0o644))
	yondertest.Run(t, 2, func(ctx context.Context, g *yonder.Group) error { return resave[float64](0)(ctx, g, path) })
}

func TestHeadersAndDamage(t *testing.T) {
	dir, sound := t.TempDir(), must(os.ReadFile(kept))
	headed := func(dictionary string) []byte {
		return slices.Concat(sound[:8], []byte{byte(len(dictionary)), 0}, []byte(dictionary), sound[128:])
	}
	type damage struct {
		content []byte
		cause   error
		words   string
	}
	cases := []damage{
		{headed("{'descr': '<f8', 'fortran_order': False, 'shape': (3L, 5L), }      \n"), nil, ""},
		{headed(`{"shape":(3,5),u'fortran_order':False,"descr":u"<f8"}`), nil, ""},
		{append(slices.Clone(sound), sound...), nil, ""},
		{headed("{'descr': '<f4', 'fortran_order': False, 'shape': (3, 5)}"), yonder.ErrMismatch, `float32 ("<f4"), not float64`},
		{headed("{'descr': '<f8', 'fortran_order': False, 'shape': (4294967296, 4294967296)}"), yonder.ErrInvalid, "cut off"},
		{headed("{'descr': '<f8', 'fortran_order': False, 'shape': (-3, 5)}"), yonder.ErrInvalid, "header"},
		{headed("{'descr': '<f8', 'shape': (3, 5)}"), yonder.ErrInvalid, "header"},
		{[]byte("\x93NUMPY\x02\x00\xff\xff\xff\xff{"), yonder.ErrInvalid, "cut off"},
		{[]byte("\x93NUMPY\x04\x00\x01\x00\x00\x00{"), yonder.ErrInvalid, "version 4"},
		{[]byte("1.0, 2.0\r\n"), yonder.ErrInvalid, "not a .npy file"},
	}
	for _, length := range []int{0, 3, 11, 127, 128, len(sound) - 1} {
		cases = append(cases, damage{sound[:length], yonder.ErrInvalid, "cut off"})
	}
	path := func(i int) string { return fmt.Sprintf("%s/%d-3x5-.npy", dir, i) }
	for i, c := range cases {
		must(0, os.WriteFile(path(i), c.content, 0o644))
	}
	yondertest.Run(t, 3, func(ctx context.Context, g *yonder.Group) error {
		var errs []error
		for i, c := range cases {
			if err := resave[float64](0)(ctx, g, path(i)); c.cause == nil {
				errs = append(errs, err)
			} else {
				errs = append(errs, wantError(err, c.cause, c.words))
			}
		}
		a := must(grid.New[float64](ctx, g, []int{5, 3}))
		unseen := []string{kept, kept, dir + "/missing"}[g.Rank()]
		return errors.Join(append(errs,
			wantError(grid.LoadInto(ctx, a, kept), yonder.ErrMismatch, "[3 5]", "[5 3]"),
			wantError(loadError[float64](ctx, g, unseen), fs.ErrNotExist, "missing"),
			wantError(loadError[float64](ctx, g, dir), yonder.ErrInvalid, "regular"),
			wantError(grid.Save(ctx, a, dir), yonder.ErrInvalid, "regular"),
			wantError(grid.Save(ctx, a, fmt.Sprint(dir, "/of-rank-", g.Rank())), fs.ErrNotExist, "same file"))...)
	})
}

func TestSaveKeepsLinksAndPermissions(t *testing.T) {
	dir := t.TempDir()
	must(0, errors.Join(os.WriteFile(dir+"/file", nil, 0o600), os.Chmod(dir+"/file", 0o440), os.Symlink("file", dir+"/link")))
	yondertest.Run(t, 2, func(ctx context.Context, g *yonder.Group) error {
		return grid.Save(ctx, must(grid.Load[float64](ctx, g, kept)), dir+"/link")
	})
	if mode := must(os.Stat(dir + "/file")).Mode(); mode != 0o440 || !bytes.Equal(must(os.ReadFile(dir+"/file")), must(os.ReadFile(kept))) {
		t.Errorf("the file has the mode %v, or other bytes", mode)
	}
}

// wantOnly checks that a folder has nothing but one file, with one of some contents.
func wantOnly(t *testing.T, path string, contents ...[]byte) {
	t.Helper()
	got := must(os.ReadFile(path))
	if entries := must(os.ReadDir(filepath.Dir(path))); len(entries) != 1 || !slices.ContainsFunc(contents, func(c []byte) bool { return bytes.Equal(c, got) }) {
		t.Errorf("the folder has %v, and the file %d bytes", entries, len(got))
	}
}

// A dyingContext kills its rank when it has been asked so many times whether it has ended.
type dyingContext struct {
	context.Context
	g    *yonder.Group
	left int
}

func (c *dyingContext) Err() error {
	if c.left--; c.left == 0 {
		go yondertest.Kill(c.g) // the caller may hold a lock
		return context.Canceled
	}
	return c.Context.Err()
}

func TestADeathLeavesTheOldFileOrTheNew(t *testing.T) {
	path, old, shape := t.TempDir()+"/a.npy", []byte("old"), []int{4 << 20}
	var fresh []byte
	for moment := range testenv.Scale(16, 40) {
		must(0, os.WriteFile(path, old, 0o644))
		yondertest.Run(t, 3, func(ctx context.Context, g *yonder.Group) error {
			a, err := grid.New[uint8](ctx, g, shape)
			if err != nil {
				return nil // a slow member may hear of the death here
			}
			data, _ := a.Local()
			copy(data, bytes.Repeat([]byte{1}, len(data)))
			if g.Rank() == moment%2 {
				ctx = &dyingContext{ctx, g, moment / 2}
			}
			if err := grid.Save(ctx, a, path); err == nil && bytes.Equal(must(os.ReadFile(path)), old) {
				return errors.New("Save succeeded, and the file is the old one")
			}
			return nil
		})
		if moment == 0 {
			fresh = must(os.ReadFile(path))
		}
		wantOnly(t, path, old, fresh)
	}
}

func TestAFullDiskLeavesTheOldFile(t *testing.T) {
	path, old := t.TempDir()+"/a.npy", []byte("old")
	must(0, os.WriteFile(path, old, 0o644))
	var limit syscall.Rlimit
	must(0, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	must(0, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 2<<20 + 1000, Max: limit.Max}))
	defer func() { must(0, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit)) }()
	yondertest.Run(t, 3, func(ctx context.Context, g *yonder.Group) error {
		return wantError(grid.Save(ctx, must(grid.New[uint8](ctx, g, []int{3 << 20})), path), syscall.EFBIG)
	}, yonder.WithTransport("tcp"))
	wantOnly(t, path, old)
}
