package memory

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/base/fault"
)

const (
	// Blocks up to smallBlock are carved from extents of sharedExtent, since programs hold thousands.
	smallBlock   = 512 << 10
	sharedExtent = 16 << 20
)

// Peers gives an Arena the memory files of the other ranks on the machine.
type Peers interface {
	Reach(ctx context.Context, peers []int)
	// File returns a peer's file, or nil. It may be closed at any time.
	File(peer int) *File
}

// An Arena is a Source of mapped memory. With a File, its extents are ranges of that file, which peers can map.
// No range is used twice, so a late write to a freed extent harms nothing.
type Arena struct {
	file  *File
	peers Peers

	mu      sync.Mutex
	next    uint64 // the first offset never used
	extents map[uint64]*extent
	shared  []*extent
	imports map[importKey]*imported
	closed  bool
}

type extent struct {
	offset uint64
	bytes  []byte
	free   []span // in order; only for shared extents
	blocks int
	fresh  int // from here on it has never been handed out, and is zero
}

type span struct{ offset, size int }

type importKey struct {
	peer   int
	offset uint64
}

type imported struct {
	bytes []byte
	users int
}

// NewArena returns an arena over file, whose first bytes are reserved for another use. With no file, its memory is
// private.
func NewArena(file *File, reserved int, peers Peers) *Arena {
	return &Arena{
		file: file, peers: peers, next: uint64(roundUp(reserved+1, hugePage)),
		extents: map[uint64]*extent{}, imports: map[importKey]*imported{},
	}
}

const hugePage = 2 << 20

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// Alloc implements Source.
func (a *Arena) Alloc(size int, alone bool) (Block, error) {
	e, offset, err := a.reserve(size, alone)
	if err != nil {
		return Block{}, err
	}
	b := Block{Bytes: e.bytes[offset : offset+size : offset+size], Place: Place{e.offset, uint64(len(e.bytes)), uint64(offset)}}
	// Touching now makes a lack of memory an error here and not a signal later, and spares the first write its fault.
	if err := prefault(pagesOf(e.bytes, offset, size), true); err != nil {
		a.Free(b)
		return Block{}, noMemory(size, err)
	}
	return b, nil
}

func noMemory(size int, cause error) error {
	return fault.New(fault.ErrNoMemory, "the kernel refused %s of memory: %v", Size(size), cause)
}

func pagesOf(extent []byte, offset, size int) []byte {
	page := os.Getpagesize()
	return extent[offset/page*page : roundUp(offset+size, page)]
}

func (a *Arena) reserve(size int, alone bool) (*extent, int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return nil, 0, fault.New(fault.ErrClosed, "the job is closed")
	}
	if alone || size > smallBlock {
		e, err := a.newExtent(roundUp(size, os.Getpagesize()))
		return e, 0, err
	}
	size = roundUp(size, alignment)
	for _, e := range a.shared {
		if offset, ok := e.carve(size); ok {
			return e, offset, nil
		}
	}
	e, err := a.newExtent(sharedExtent)
	if err != nil {
		return nil, 0, err
	}
	e.free = []span{{0, sharedExtent}}
	a.shared = append(a.shared, e)
	offset, _ := e.carve(size)
	return e, offset, nil
}

func (a *Arena) newExtent(size int) (e *extent, err error) {
	e = &extent{offset: a.next}
	if a.file != nil {
		e.bytes, err = a.file.Extend(e.offset, size)
	} else {
		e.bytes, err = unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	}
	if err != nil {
		return nil, noMemory(size, err)
	}
	a.next += uint64(roundUp(size, hugePage))
	a.extents[e.offset] = e
	return e, nil
}

func (e *extent) carve(size int) (offset int, ok bool) {
	i := slices.IndexFunc(e.free, func(s span) bool { return s.size >= size })
	if i < 0 {
		return 0, false
	}
	offset = e.free[i].offset
	if e.free[i] = (span{offset + size, e.free[i].size - size}); e.free[i].size == 0 {
		e.free = slices.Delete(e.free, i, i+1)
	}
	if offset < e.fresh {
		clear(e.bytes[offset:min(offset+size, e.fresh)])
	}
	e.fresh = max(e.fresh, offset+size)
	e.blocks++
	return offset, true
}

func (e *extent) giveBack(s span) {
	i, _ := slices.BinarySearchFunc(e.free, s, func(a, b span) int { return cmp.Compare(a.offset, b.offset) })
	e.free = slices.Insert(e.free, i, s)
	for _, at := range [...]int{i, i - 1} {
		if at >= 0 && at+1 < len(e.free) && e.free[at].offset+e.free[at].size == e.free[at+1].offset {
			e.free[at].size += e.free[at+1].size
			e.free = slices.Delete(e.free, at+1, at+2)
		}
	}
	e.blocks--
}

// Free implements Source.
func (a *Arena) Free(b Block) {
	a.mu.Lock()
	defer a.mu.Unlock()
	e := a.extents[b.Place.Extent]
	if e == nil {
		return
	}
	if e.blocks > 0 {
		// The first shared extent is kept, for programs that allocate and free in a loop.
		if e.giveBack(span{int(b.Place.Offset), roundUp(len(b.Bytes), alignment)}); e.blocks > 0 || e == a.shared[0] {
			return
		}
		a.shared = slices.DeleteFunc(a.shared, func(other *extent) bool { return other == e })
	}
	delete(a.extents, e.offset)
	if a.file != nil {
		a.file.Discard(e.offset, len(e.bytes))
	}
	_ = unix.Munmap(e.bytes)
}

// Reach implements Source.
func (a *Arena) Reach(ctx context.Context, peers []int) {
	if a.file != nil {
		a.peers.Reach(ctx, peers)
	}
}

// prefaultLimit is the largest block whose pages an importer maps at once. Every rank on the machine does so for
// every other's, and page tables grow with the product.
const prefaultLimit = 64 << 20

// Map implements Source.
func (a *Arena) Map(peer int, place Place, size int) []byte {
	if a.file == nil || place.Offset%alignment != 0 || place.ExtentSize%uint64(os.Getpagesize()) != 0 ||
		place.Offset > place.ExtentSize || uint64(size) > place.ExtentSize-place.Offset {
		return nil
	}
	file := a.peers.File(peer)
	a.mu.Lock()
	defer a.mu.Unlock()
	key := importKey{peer, place.Extent}
	m := a.imports[key]
	if m == nil {
		if file == nil || a.closed {
			return nil
		}
		bytes, err := file.Map(place.Extent, place.ExtentSize)
		if err != nil {
			return nil
		}
		m = &imported{bytes: bytes}
		a.imports[key] = m
	}
	if uint64(len(m.bytes)) != place.ExtentSize {
		return nil
	}
	m.users++
	if size >= os.Getpagesize() && size <= prefaultLimit {
		_ = prefault(pagesOf(m.bytes, int(place.Offset), size), false)
	}
	return m.bytes[place.Offset:][:size:size]
}

// Unmap implements Source.
func (a *Arena) Unmap(peer int, place Place) {
	a.mu.Lock()
	defer a.mu.Unlock()
	key := importKey{peer, place.Extent}
	if m := a.imports[key]; m != nil {
		if m.users--; m.users == 0 {
			delete(a.imports, key)
			_ = unix.Munmap(m.bytes)
		}
	}
}

// Close implements Source.
func (a *Arena) Close() (err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, e := range a.extents {
		err = errors.Join(err, unix.Munmap(e.bytes))
	}
	for _, m := range a.imports {
		err = errors.Join(err, unix.Munmap(m.bytes))
	}
	if a.file != nil && !a.closed {
		err = errors.Join(err, a.file.Close())
	}
	a.closed, a.extents, a.imports, a.shared = true, nil, nil, nil
	return err
}
