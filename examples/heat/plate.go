package main

import (
	"context"

	"github.com/yonder-hpc/yonder"
)

// diffusion is the time step times the diffusivity, over the squared spacing. The scheme is stable up to 1/4.
const diffusion = 0.2

// Each neighbour has its own notification, so that a fast one cannot stand in for a slow one.
const (
	fromAbove = iota
	fromBelow
)

// A plate is this rank's band of rows, with a halo row above and below, and a zero at each end of each row.
//
// It holds the band twice, for even and for odd steps. A neighbour that is a step ahead writes to the other copy, and
// cannot get further ahead without our next rows, so no barrier is needed.
type plate struct {
	world *yonder.Group
	cells *yonder.Array[float64]
	size  int
	step  int
}

func newPlate(ctx context.Context, world *yonder.Group, size int) (*plate, error) {
	p := &plate{world: world, size: size}
	first, rows := p.band(world.Rank())
	var err error
	if p.cells, err = yonder.Alloc[float64](ctx, world, 2*(rows+2)*(size+2)); err != nil {
		return nil, err
	}
	for y := range rows {
		solution(p.row(0, y)[1:size+1], first+y, 0)
	}
	return p, nil
}

func (p *plate) band(rank int) (first, rows int) {
	first = rank * p.size / p.world.Size()
	return first, (rank+1)*p.size/p.world.Size() - first
}

// index says where rank keeps row y of its band at a step. The halos are rows -1 and rows.
func (p *plate) index(rank, step, y int) int {
	_, rows := p.band(rank)
	return (step%2*(rows+2) + y + 1) * (p.size + 2)
}

func (p *plate) row(step, y int) []float64 {
	return p.cells.Local()[p.index(p.world.Rank(), step, y):][:p.size+2]
}

func (p *plate) exchangeHalos(ctx context.Context) error {
	above, below := p.world.Rank()-1, p.world.Rank()+1
	var awaited []int
	if above >= 0 {
		_, theirs := p.band(above)
		if err := p.cells.PutNotify(ctx, above, p.index(above, p.step, theirs), p.row(p.step, 0), fromBelow); err != nil {
			return err
		}
		awaited = append(awaited, fromAbove)
	}
	if below < p.world.Size() {
		_, ours := p.band(p.world.Rank())
		if err := p.cells.PutNotify(ctx, below, p.index(below, p.step, -1), p.row(p.step, ours-1), fromAbove); err != nil {
			return err
		}
		awaited = append(awaited, fromBelow)
	}
	for _, id := range awaited {
		if err := p.cells.WaitNotify(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

func (p *plate) advance() {
	_, rows := p.band(p.world.Rank())
	for y := range rows {
		up, here, down, next := p.row(p.step, y-1), p.row(p.step, y), p.row(p.step, y+1), p.row(p.step+1, y)
		for x := 1; x <= p.size; x++ {
			next[x] = here[x] + diffusion*(up[x]+down[x]+here[x-1]+here[x+1]-4*here[x])
		}
	}
	p.step++
}

// collect returns the whole plate on rank 0, which reads it while the others go their way.
func (p *plate) collect(ctx context.Context) ([][]float64, error) {
	if err := p.cells.Sync(ctx); err != nil || p.world.Rank() != 0 {
		return nil, err
	}
	var field [][]float64
	for rank := range p.world.Size() {
		_, rows := p.band(rank)
		for y := range rows {
			row := make([]float64, p.size)
			if err := p.cells.Get(ctx, rank, p.index(rank, p.step, y)+1, row); err != nil {
				return nil, err
			}
			field = append(field, row)
		}
	}
	return field, nil
}
