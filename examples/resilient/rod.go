package main

import (
	"context"
	"slices"

	"github.com/yonder-hpc/yonder"
)

const (
	cells     = 1000
	steps     = 400
	saveEvery = 25
)

// share returns the cells of one of n ranks.
func share(rank, n int) (first, end int) { return cells * rank / n, cells * (rank + 1) / n }

// A rod is a run of cells, with a copy of the cell beyond each end. Beyond the whole rod's ends it is always 0.
type rod struct {
	first     int
	now, next []float64
}

func newRod(g *yonder.Group) *rod { return initial(share(g.Rank(), g.Size())) }

func initial(first, end int) *rod {
	r := &rod{first: first, now: make([]float64, end-first+2)}
	for i := range r.own() {
		r.own()[i] = float64((first + i) * 37 % 101)
	}
	r.next = slices.Clone(r.now)
	return r
}

func (r *rod) own() []float64 { return r.now[1 : len(r.now)-1] }

func (r *rod) exchangeEdges(ctx context.Context, g *yonder.Group) error {
	var requests []yonder.Request
	swap := func(rank, own, beyond int) {
		if rank >= 0 && rank < g.Size() {
			requests = append(requests,
				yonder.StartRecv(g, rank, 0, r.now[beyond:][:1]), yonder.StartSend(g, rank, 0, r.now[own:][:1]))
		}
	}
	swap(g.Rank()-1, 1, 0)
	swap(g.Rank()+1, len(r.now)-2, len(r.now)-1)
	return yonder.WaitAll(ctx, requests...)
}

func (r *rod) advance() {
	for i := 1; i < len(r.now)-1; i++ {
		r.next[i] = (r.now[i-1] + 2*r.now[i] + r.now[i+1]) / 4
	}
	r.now, r.next = r.next, r.now
}

func solveAlone() []float64 {
	r := initial(0, cells)
	for range steps {
		r.advance()
	}
	return r.own()
}
