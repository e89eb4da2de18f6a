package memory

import (
	"bytes"
	"math"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// A program may keep a slice of a block that it has freed, and the garbage collector cannot tell. So a block's addresses
// are not used again, and read as zeros. They take no memory, and are given back only when they come to an eighth of all
// that the process may have: 16 TiB on amd64, without ulimit -v.
var addresses addressSpace

type addressSpace struct {
	mu     sync.Mutex
	unused span
	// retired is the latest generation, and older the one before it.
	retired, older spans
	retiredBytes   int
	budget         int // for both
}

const (
	// Blocks are cut from reservations, so that their retired addresses join up: the kernel limits the mappings.
	reservation  = 1 << 30
	retiredSpans = 4096
	anonymous    = unix.MAP_PRIVATE | unix.MAP_ANON
)

// retiredAccess lets a stale store succeed, unless the kernel would then count the addresses as memory.
var retiredAccess = sync.OnceValue(func() int {
	if mode, _ := os.ReadFile("/proc/sys/vm/overcommit_memory"); bytes.HasPrefix(mode, []byte("2")) {
		return unix.PROT_READ
	}
	return unix.PROT_READ | unix.PROT_WRITE
})

func limitOf(resource int) int {
	var limit unix.Rlimit
	if unix.Getrlimit(resource, &limit) != nil {
		return math.MaxInt
	}
	return int(min(limit.Cur, math.MaxInt))
}

func spanOf(pages []byte) span { return span{int(layout.Address(pages)), len(pages)} }

func (s span) pointer() unsafe.Pointer { return unsafe.Add(nil, s.start) }

func (s span) unmap() {
	if s.size > 0 {
		_ = unix.MunmapPtr(s.pointer(), uintptr(s.size))
	}
}

func (s span) remap(fd, offset, access, flags int) error {
	_, err := unix.MmapPtr(fd, int64(offset), s.pointer(), uintptr(s.size), access, flags|unix.MAP_FIXED)
	return err
}

// place maps whole pages of a file, or for the descriptor -1 of private memory, at addresses never used before.
func (a *addressSpace) place(fd, offset, size int) ([]byte, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	align, flags := os.Getpagesize(), unix.MAP_SHARED
	if size >= hugePage {
		align = hugePage
	}
	if fd < 0 {
		flags = anonymous
	}
	if roundUp(a.unused.start, align)+size > a.unused.end() {
		if err := a.reserve(size + align); err != nil {
			return nil, err
		}
	}
	gap := span{a.unused.start, roundUp(a.unused.start, align) - a.unused.start}
	s := span{gap.end(), size}
	a.unused = span{s.end(), a.unused.end() - s.end()}
	if gap.size > 0 {
		a.retireSpan(gap)
	}
	if err := s.remap(fd, offset, unix.PROT_READ|unix.PROT_WRITE, flags); err != nil {
		s.unmap()
		return nil, err
	}
	return unsafe.Slice((*byte)(s.pointer()), size), nil
}

func (a *addressSpace) reserve(size int) error {
	a.unused.unmap()
	a.unused, a.budget = span{}, min(limitOf(unix.RLIMIT_AS), limitOf(unix.RLIMIT_DATA))/8
	size = max(size, min(reservation, a.budget/4)&^(hugePage-1))
	p, err := unix.MmapPtr(-1, 0, nil, uintptr(size), unix.PROT_NONE, anonymous|unix.MAP_NORESERVE)
	if err != nil {
		a.age()
		a.age()
		if p, err = unix.MmapPtr(-1, 0, nil, uintptr(size), unix.PROT_NONE, anonymous|unix.MAP_NORESERVE); err != nil {
			return err
		}
	}
	// Linux maps from the top down, so the address shows how many there are.
	a.unused = span{int(uintptr(p)), size}
	a.budget = min(a.budget, max(a.unused.start/8, 16*reservation))
	return nil
}

func (a *addressSpace) retire(pages []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.retireSpan(spanOf(pages))
}

func (a *addressSpace) retireSpan(s span) {
	if a.retiredBytes > a.budget/2 || len(a.retired) > retiredSpans {
		a.age()
	}
	// Mapping its neighbours afresh too frees the page tables that they shared with it.
	a.retiredBytes += s.size
	if s = a.retired.add(s); s.remap(-1, 0, retiredAccess(), anonymous|unix.MAP_NORESERVE) != nil {
		_ = s.remap(-1, 0, unix.PROT_NONE, anonymous|unix.MAP_NORESERVE)
	}
	if s.size > a.budget { // under a tight limit, which the program needs for itself
		a.age()
		a.age()
	}
}

func (a *addressSpace) age() {
	for _, s := range a.older {
		s.unmap()
	}
	a.older, a.retired, a.retiredBytes = a.retired, nil, 0
}
