package armcicore

import (
	"sync"

	"github.com/tidwall/btree"
)

// A directory finds the part that an address of some rank lies in, for callers that name remote memory by address. A
// rank's parts must not overlap. Its zero value is empty, and any goroutine may use it.
type directory struct {
	mu    sync.RWMutex
	ranks map[int]*btree.Map[uint64, *Part]
}

func (d *directory) add(p *Part) {
	if p.Address == 0 {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ranks == nil {
		d.ranks = map[int]*btree.Map[uint64, *Part]{}
	}
	if d.ranks[p.Rank] == nil {
		d.ranks[p.Rank] = new(btree.Map[uint64, *Part])
	}
	d.ranks[p.Rank].Set(p.Address, p)
}

func (d *directory) remove(p *Part) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if parts := d.ranks[p.Rank]; parts != nil {
		parts.Delete(p.Address)
	}
}

// find returns a part that holds any of the n bytes at address, or nil.
func (d *directory) find(rank int, address uint64, n int) (found *Part) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if parts := d.ranks[rank]; parts != nil && n > 0 {
		parts.Descend(address+uint64(n-1), func(base uint64, p *Part) bool {
			if base+uint64(p.Remote.Size()) > address {
				found = p
			}
			return false
		})
	}
	return found
}
