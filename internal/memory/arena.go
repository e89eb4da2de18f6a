package memory

import (
	"context"
	"errors"
	"math"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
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

// An Arena is a Source of mapped memory. With a File, its extents are ranges of that file, which peers can map. Where
// ulimit -f leaves no room for one, it is private.
type Arena struct {
	file  *File
	peers Peers

	mu      sync.Mutex
	unit    int   // of the file's ranges
	vacant  spans // of the file
	spent   spans // by blocks that stood alone, to which peers may still write
	current *extent
	imports map[importKey]*imported
	// prefaulted is the size of each imported block whose pages were mapped at once, and their sum.
	prefaulted      map[importedBlock]int
	prefaultedBytes int
	closed          bool
}

type extent struct {
	bytes  []byte
	inFile span // zero if private
	alone  bool

	// For an extent that blocks share.
	used, blocks int
	users        []int32 // the blocks on each page
}

type importedBlock struct {
	peer  int
	place Place
}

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
	a := &Arena{file: file, peers: peers, unit: hugePage, imports: map[importKey]*imported{}, prefaulted: map[importedBlock]int{}}
	limit := limitOf(unix.RLIMIT_FSIZE)
	if limit != math.MaxInt {
		a.unit = os.Getpagesize()
	}
	if first := roundUp(reserved+1, a.unit); file != nil && first < limit {
		a.vacant = spans{{first, limit - first}}
	}
	return a
}

const hugePage = 2 << 20

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// Alloc implements Source.
func (a *Arena) Alloc(size int, alone bool) (Block, error) {
	e, offset, err := a.reserve(size, alone)
	if err != nil {
		return Block{}, err
	}
	b := Block{Bytes: e.bytes[offset : offset+size : offset+size], extent: e}
	if e.inFile.size > 0 {
		b.Place = Place{uint64(e.inFile.start), uint64(len(e.bytes)), uint64(offset)}
	}
	// Touching now makes a lack of memory an error here and not a signal later, and spares the first write its fault.
	if err := populate(pagesOf(e.bytes, offset, size), b.Bytes); err != nil {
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
	page := os.Getpagesize()
	if alone || size > smallBlock {
		e, err := a.newExtent(roundUp(size, page), alone)
		return e, 0, err
	}
	if a.current == nil || a.current.used+size > len(a.current.bytes) {
		// A tight limit on the file is better spent on several extents.
		e, err := a.newExtent(min(sharedExtent, max(limitOf(unix.RLIMIT_FSIZE)/16&^(page-1), smallBlock)), false)
		if err != nil {
			return nil, 0, err
		}
		e.users = make([]int32, len(e.bytes)/page)
		a.replaceCurrent(e)
	}
	e, offset := a.current, a.current.used
	e.used, e.blocks = offset+roundUp(size, alignment), e.blocks+1
	for i := offset / page; i*page < offset+size; i++ {
		e.users[i]++
	}
	return e, offset, nil
}

func (a *Arena) replaceCurrent(e *extent) {
	if old := a.current; old != nil && old.blocks == 0 {
		a.release(old)
	}
	a.current = e
}

func (a *Arena) newExtent(size int, alone bool) (e *extent, err error) {
	e = &extent{alone: alone}
	if start, ok := a.vacant.take(roundUp(size, a.unit)); ok {
		e.inFile = span{start, roundUp(size, a.unit)}
		if e.bytes, err = a.file.place(start, size); err != nil {
			a.vacant.add(e.inFile)
		}
	} else {
		e.bytes, err = addresses.place(-1, 0, size)
	}
	if err != nil {
		return nil, noMemory(size, err)
	}
	return e, nil
}

// Free implements Source.
func (a *Arena) Free(b Block) {
	a.mu.Lock()
	defer a.mu.Unlock()
	e := b.extent
	if e.blocks--; e.blocks <= 0 && e != a.current {
		a.release(e)
		return
	}
	// Of its pages, only the first and the last can have other users.
	page, offset := os.Getpagesize(), int(layout.Address(b.Bytes)-layout.Address(e.bytes))
	from, to := len(e.users), 0
	for i := offset / page; i*page < offset+len(b.Bytes); i++ {
		if e.users[i]--; e.users[i] == 0 {
			from, to = min(from, i), i+1
		}
	}
	if from < to {
		discard(e.bytes[from*page:to*page], e.inFile.size > 0)
	}
}

func (a *Arena) release(e *extent) {
	switch {
	case e.inFile.size == 0, a.closed && e.alone:
	case a.closed:
		discard(e.bytes, true)
	case e.alone: // A late look at an earlier one has brought its page back.
		a.file.discard(a.spent.add(e.inFile))
	default:
		a.file.discard(e.inFile)
		a.vacant.add(e.inFile)
	}
	addresses.retire(e.bytes)
}

// Reach implements Source.
func (a *Arena) Reach(ctx context.Context, peers []int) {
	if a.file != nil {
		a.peers.Reach(ctx, peers)
	}
}

// prefaultLimit is how much of its peers' memory a rank maps ahead of use. Every rank on the machine does so, and those
// pages count towards the resident size of each.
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
	if block := (importedBlock{peer, place}); size >= os.Getpagesize() && a.prefaultedBytes+size <= prefaultLimit && a.prefaulted[block] == 0 {
		a.prefaulted[block], a.prefaultedBytes = size, a.prefaultedBytes+size
		prefault(pagesOf(m.bytes, int(place.Offset), size))
	}
	return m.bytes[place.Offset:][:size:size]
}

// Unmap implements Source.
func (a *Arena) Unmap(peer int, place Place) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.prefaultedBytes -= a.prefaulted[importedBlock{peer, place}]
	delete(a.prefaulted, importedBlock{peer, place})
	key := importKey{peer, place.Extent}
	if m := a.imports[key]; m != nil {
		if m.users--; m.users == 0 {
			delete(a.imports, key)
			_ = unix.Munmap(m.bytes)
		}
	}
}

// Sever implements Source.
func (a *Arena) Sever() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, m := range a.imports {
		_ = spanOf(m.bytes).remap(-1, 0, unix.PROT_READ|unix.PROT_WRITE, anonymous|unix.MAP_NORESERVE)
	}
}

// Close implements Source.
func (a *Arena) Close() (err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.replaceCurrent(nil)
	for _, m := range a.imports {
		err = errors.Join(err, unix.Munmap(m.bytes))
	}
	if a.file != nil && !a.closed {
		err = errors.Join(err, a.file.Close())
	}
	a.closed, a.imports = true, nil
	return err
}
