package armcicore

import (
	"slices"
	"sort"
	"sync"
)

// A directory finds what an address of some rank lies in, for callers that name remote memory by address. A rank's
// ranges must not overlap. Its zero value is empty, and any goroutine may use it.
type directory[T any] struct {
	mu     sync.RWMutex
	ranges map[int][]addressRange[T] // by rank, in ascending order
}

type addressRange[T any] struct {
	base, size uint64
	value      T
}

// above returns the index of the first range that begins after address.
func above[T any](ranges []addressRange[T], address uint64) int {
	return sort.Search(len(ranges), func(i int) bool { return ranges[i].base > address })
}

// Add enters size bytes at base, unless there are none.
func (d *directory[T]) Add(rank int, base uint64, size int, value T) {
	if size == 0 {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ranges == nil {
		d.ranges = map[int][]addressRange[T]{}
	}
	ranges := d.ranges[rank]
	d.ranges[rank] = slices.Insert(ranges, above(ranges, base), addressRange[T]{base, uint64(size), value})
}

// Remove takes out the range that begins at base, if there is one.
func (d *directory[T]) Remove(rank int, base uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	ranges := d.ranges[rank]
	if i := above(ranges, base); i > 0 && ranges[i-1].base == base {
		d.ranges[rank] = slices.Delete(ranges, i-1, i)
	}
}

// Find returns the range that holds address, and how far into it that lies.
func (d *directory[T]) Find(rank int, address uint64) (value T, offset int, ok bool) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	ranges := d.ranges[rank]
	if i := above(ranges, address) - 1; i >= 0 && address-ranges[i].base < ranges[i].size {
		return ranges[i].value, int(address - ranges[i].base), true
	}
	return value, 0, false
}
