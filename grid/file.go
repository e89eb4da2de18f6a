package grid

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/yonder-hpc/yonder"
)

// Save is collective. It syncs the array, and writes it without its ghosts to a file that every member sees, in NumPy's
// .npy format. Each member writes a share, through a buffer of 1 MiB. All members get an error if one does.
//
// The file is replaced whole or not at all, and is on the disk when Save returns nil. It keeps its permissions, and a
// symbolic link to it stays one. The new data goes first to a hidden file beside it, which is left behind only if all
// members are killed.
func Save[T yonder.Number](ctx context.Context, a *Array[T], name string) error {
	if err := save(ctx, a, name); err != nil {
		return fmt.Errorf("save %s: %w", name, err)
	}
	return nil
}

func save[T yonder.Number](ctx context.Context, a *Array[T], name string) error {
	g, nonce := a.group, []uint64{rand.Uint64()}
	if err := a.Sync(ctx); err != nil {
		return err
	}
	if err := yonder.Broadcast(ctx, g, 0, nonce); err != nil {
		return err
	}
	start := encodeHeader(dtypeOf[T](), a.Shape())
	r, err := newReplacement(name, nonce[0])
	defer r.discard()
	if err == nil && g.Rank() == 0 {
		err = r.create(start)
	}
	if err = agree(ctx, g, err); err != nil {
		return err
	}
	file, err := os.OpenFile(r.draft, os.O_WRONLY, 0)
	if err == nil {
		h := header{dtype: dtypeOf[T](), shape: a.Shape(), length: len(start)}
		err = cmp.Or(stream(ctx, a, &h, file, true), file.Sync(), file.Close())
	} else if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("every member must name the same file, in a folder that they all see: %w", err)
	}
	if err = agree(ctx, g, err); err != nil {
		return err
	}
	if g.Rank() == 0 {
		err = r.commit()
	}
	return agree(ctx, g, err)
}

// A replacement is a draft that takes a file's place in one step.
type replacement struct {
	target, draft string
	old           fs.FileInfo // nil if there is no file yet
}

func newReplacement(name string, nonce uint64) (r replacement, err error) {
	r.target = name
	for range 40 { // after which Stat reports the loop
		link, err := os.Readlink(r.target)
		if err != nil {
			break
		}
		if dir, _ := filepath.Split(r.target); !filepath.IsAbs(link) {
			link = dir + link // not cleaned, as dir may itself lead through a link
		}
		r.target = link
	}
	dir, base := filepath.Split(r.target)
	switch r.old, err = os.Stat(r.target); {
	case base == "" || err == nil && !r.old.Mode().IsRegular():
		return r, invalid("it is not a regular file")
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return r, err
	}
	r.draft = fmt.Sprintf("%s.%.50s.%016x.part", dir, base, nonce)
	return r, nil
}

func (r *replacement) create(header []byte) error {
	mode := fs.FileMode(0o666)
	if r.old != nil {
		mode = 0o600 // until it takes the old file's
	}
	file, err := os.OpenFile(r.draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(header)
	return cmp.Or(err, file.Close())
}

func (r *replacement) commit() error {
	if r.old != nil {
		if err := os.Chmod(r.draft, r.old.Mode().Perm()); err != nil {
			return err
		}
	}
	if err := os.Rename(r.draft, r.target); err != nil {
		return err
	}
	dir, _ := filepath.Split(r.target)
	folder, err := os.Open(dir + ".")
	if err != nil {
		return err
	}
	return cmp.Or(folder.Sync(), folder.Close())
}

// discard is for every member, since any other may be dead. If it beats the rename, that fails and the old file stays.
func (r *replacement) discard() {
	if r.draft != "" {
		_ = os.Remove(r.draft) // it is gone already if all went well
	}
}

// Load is collective, and makes an array from a .npy file that every member sees, on any number of ranks. It takes
// versions 1 to 3 of the format, either byte order and either memory order. Another element type is ErrMismatch, and a
// file that is cut off or of another kind is ErrInvalid. Both come before any memory is taken. All members get an error
// if one does.
func Load[T yonder.Number](ctx context.Context, g *yonder.Group, name string, opts ...Option) (a *Array[T], err error) {
	err = load(ctx, g, name, func(shape []int) (_ *Array[T], err error) {
		a, err = build[T](ctx, g, shape, opts)
		return a, err
	})
	if err != nil {
		a.Free()
		return nil, err
	}
	return a, nil
}

// LoadInto is Load into an array of the file's shape; another is ErrMismatch. It leaves the ghosts as they are. The array
// is unchanged after an error, unless that came while the elements were being read.
func LoadInto[T yonder.Number](ctx context.Context, a *Array[T], name string) error {
	return load(ctx, a.group, name, func(shape []int) (*Array[T], error) {
		if !slices.Equal(shape, a.Shape()) {
			return nil, failure(yonder.ErrMismatch, "it has the shape %v, and the array %v", shape, a.Shape())
		}
		err := a.Sync(ctx)
		return a, err
	})
}

func load[T yonder.Number](ctx context.Context, g *yonder.Group, name string, arrayFor func(shape []int) (*Array[T], error)) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("load %s: %w", name, err)
		}
	}()
	var h header
	var opened fs.FileInfo
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // or a pipe would wait for a writer
	if err == nil {
		defer file.Close()
		if opened, err = file.Stat(); err == nil && !opened.Mode().IsRegular() {
			err = invalid("it is not a regular file")
		} else if err == nil {
			h, err = readHeader(file, opened.Size(), dtypeOf[T]())
		}
	}
	if err = agree(ctx, g, err); err != nil {
		return err
	}
	// All have opened it by now, so if they hold different files, the earliest sees that its own has been replaced.
	now, err := os.Stat(name)
	if err == nil && !os.SameFile(opened, now) {
		err = invalid("it was replaced while the members were opening it")
	}
	if err = agree(ctx, g, err); err != nil {
		return err
	}
	if err = alike(ctx, g, "files", h); err != nil {
		return err
	}
	a, err := arrayFor(h.shape)
	if err != nil {
		return err
	}
	if err = agree(ctx, g, stream(ctx, a, &h, file, false)); err != nil {
		return err
	}
	return a.Sync(ctx)
}

// pieceBytes bounds what a member reads or writes at a time.
const pieceBytes = 1 << 20

// stream moves this member's pieces of a file to it or from it. A piece is long and contiguous there, however thin the
// blocks are. It falls to the owner of one of its elements, so where blocks are contiguous nothing passes between ranks.
func stream[T yonder.Number](ctx context.Context, a *Array[T], h *header, file *os.File, write bool) error {
	buffer := make([]T, min(volume(h.shape), pieceBytes/h.size))
	spread, sample := rand.New(rand.NewPCG(0, 0)), make([]int, len(h.shape))
	return h.pieces(len(buffer), func(lo, hi []int, first, n int) error {
		for d := range sample {
			sample[d] = lo[d] + spread.IntN(hi[d]-lo[d])
		}
		if a.Owner(sample...) != a.group.Rank() {
			return nil
		}
		p := patch{layout: &a.layout, lo: lo, hi: hi}
		if err := cmp.Or(ctx.Err(), p.begin("move", n)); err != nil {
			return err
		}
		if h.fortran {
			p.transpose()
		}
		data, inPlace, at := buffer[:n], p.dense() && len(a.cells.Local()) >= p.at+n, int64(h.length+first*h.size)
		if inPlace {
			data = a.cells.Local()[p.at:][:n]
		}
		if write {
			if !inPlace {
				if err := a.Get(ctx, lo, hi, data); err != nil {
					return err
				}
			}
			_, err := file.WriteAt(bytesOf(data), at)
			return err
		}
		if _, err := file.ReadAt(bytesOf(data), at); err != nil {
			if errors.Is(err, io.EOF) {
				return invalid("it was cut off while it was being read")
			}
			return err
		}
		if h.swapped {
			h.swap(bytesOf(data))
		}
		if inPlace {
			return nil
		}
		return a.put(ctx, &p, data)
	})
}

// pieces cuts the file's elements into patches of at most limit, each of which is n in a row from the first.
func (h *header) pieces(limit int, visit func(lo, hi []int, first, n int) error) error {
	total, order := volume(h.shape), make([]int, len(h.shape)) // the dimensions, innermost first
	for k := range order {
		if order[k] = len(order) - 1 - k; h.fortran {
			order[k] = k
		}
	}
	// A piece has the inner dimensions whole, some of the next, and one of each outer one.
	lo, hi, inner := make([]int, len(order)), slices.Clone(h.shape), 1
	for total > 0 && len(order) > 1 && inner*h.shape[order[0]] <= limit {
		inner, order = inner*h.shape[order[0]], order[1:]
	}
	for first := 0; first < total; {
		rest := first / inner
		for _, d := range order {
			lo[d], hi[d], rest = rest%h.shape[d], rest%h.shape[d]+1, rest/h.shape[d]
		}
		cut := order[0]
		hi[cut] = min(lo[cut]+limit/inner, h.shape[cut])
		n := inner * (hi[cut] - lo[cut])
		if err := visit(lo, hi, first, n); err != nil {
			return err
		}
		first += n
	}
	return nil
}

// transpose says that the buffer of a patch just begun is in column-major order.
func (p *patch) transpose() {
	stride := 1
	for d := range p.axes {
		p.dims[len(p.axes)-1-d].Local, stride = stride, stride*(p.hi[d]-p.lo[d])
	}
}

// dense reports whether a patch lies in one block just as in its buffer.
func (p *patch) dense() bool {
	return p.single && !slices.ContainsFunc(p.dims[:len(p.axes)], func(d yonder.Dim) bool { return d.Count > 1 && d.Local != d.Remote })
}
