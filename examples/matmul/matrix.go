package main

import (
	"context"

	"github.com/yonder-hpc/yonder/armci"
)

// A matrix is square and stored by rows. Its bands, each one tile high, are dealt to the ranks in turn.
type matrix struct {
	size, tile  int
	rank, ranks int
	memory      *armci.Allocation[float64]
}

func newMatrix(ctx context.Context, rt *armci.Runtime, size, tile int) (m matrix, err error) {
	m = matrix{size: size, tile: tile, rank: rt.Rank(), ranks: rt.Size()}
	rows := 0
	for band := m.rank; band < m.tiles(); band += m.ranks {
		rows += m.extent(band)
	}
	m.memory, err = armci.Malloc[float64](ctx, rt.World(), rows*size)
	return m, err
}

// tiles is the number along each side.
func (m matrix) tiles() int { return (m.size + m.tile - 1) / m.tile }

// extent is the height of the tiles in row i, and the width of those in column i.
func (m matrix) extent(i int) int { return min(m.tile, m.size-i*m.tile) }

// at is the address of a tile's first element.
func (m matrix) at(i, j int) armci.Ptr[float64] {
	return m.memory.At(i % m.ranks).Add((i/m.ranks*m.size + j) * m.tile)
}

func (m matrix) eachLocal(visit func(i, j int, element *float64)) {
	local := m.memory.Local()
	for index := range local {
		row := index / m.size
		visit((row/m.tile*m.ranks+m.rank)*m.tile+row%m.tile, index%m.size, &local[index])
	}
}
