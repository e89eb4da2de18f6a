package armcicore

import (
	"context"
	"sort"

	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
)

// Domains are runs of consecutive ranks that map each other's memory. Where a method takes an id, a negative one means
// this rank's. Each returns -1 for a rank or id that does not exist.
type Domains struct {
	starts []int // each domain's first rank, and then the size of the job
	mine   int
}

// findDomains looks at a window, since being on one machine does not say that the transport maps memory.
func findDomains(ctx context.Context, world *Group, w *engine.Window) (Domains, error) {
	type reach struct{ low, high int }
	parts, mine := w.Parts(), reach{world.rank, world.rank}
	for mine.low > 0 && parts[mine.low-1].Mapped() != nil {
		mine.low--
	}
	for mine.high+1 < len(parts) && parts[mine.high+1].Mapped() != nil {
		mine.high++
	}
	reaches, err := collective.Share(ctx, world.team, mine)
	if err != nil {
		return Domains{}, err
	}
	var d Domains
	start, limit := 0, -1
	for rank, r := range reaches {
		if rank > limit || r.low > start {
			start, limit, d.starts = rank, r.high, append(d.starts, rank)
		}
		limit = min(limit, r.high)
	}
	d.starts = append(d.starts, len(reaches))
	d.mine = d.ID(world.rank)
	return d, nil
}

// Count returns the number of domains.
func (d *Domains) Count() int { return len(d.starts) - 1 }

// Mine returns this rank's domain.
func (d *Domains) Mine() int { return d.mine }

// ID returns a rank's domain.
func (d *Domains) ID(rank int) int {
	if rank >= d.starts[d.Count()] {
		return -1
	}
	return sort.SearchInts(d.starts, rank+1) - 1
}

func (d *Domains) span(id int) (first, size int) {
	if id >= d.Count() {
		return -1, -1
	}
	if id < 0 {
		id = d.mine
	}
	return d.starts[id], d.starts[id+1] - d.starts[id]
}

// Size returns the number of ranks in a domain.
func (d *Domains) Size(id int) int {
	_, size := d.span(id)
	return size
}

// Rank returns the rank that is a domain's member number local.
func (d *Domains) Rank(id, local int) int {
	if first, size := d.span(id); local >= 0 && local < size {
		return first + local
	}
	return -1
}
