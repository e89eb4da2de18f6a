package main

import (
	"context"
	"fmt"
	"math"

	"github.com/yonder-hpc/yonder/photon"
)

// The system is diagonal*x[i] - x[i-1] - x[i+1] = b[i] on a ring, where b is chosen so that x is known.
const (
	diagonal  = 2.2
	tolerance = 1e-10 // for a sweep's largest change
	// A sweep shrinks the error by 2/diagonal, so the error is at most ten times the change.
	allowedError = 10 * tolerance
	maxSweeps    = 1000
)

func exact(i, unknowns int) float64 {
	return 1 + math.Sin(0.37*float64((i+unknowns)%unknowns))
}

// An ID is a sweep's number and one of these events.
const (
	edgeSent = iota
	edgeArrived
	changeReduced
	events
)

func eventID(sweep, event int) photon.ID { return photon.IntID(uint64(sweep*events + event)) }

type solver struct {
	p               *photon.Photon
	unknowns, first int
	b               []float64
	// Sweep k reads x[k%2] and writes the other. A neighbour can be one sweep ahead, so there are two sets of ghosts
	// too: ghosts[2*(k%2)] is the left neighbour's edge for sweep k, and the next element the right one's.
	x      [2][]float64
	ghosts []float64
	peers  []photon.Buffer[float64]
	early  map[photon.ID]int // completions that came before they were wanted
}

func newSolver(ctx context.Context, p *photon.Photon, unknowns int) (*solver, error) {
	first := unknowns * p.Rank() / p.Size()
	n := unknowns*(p.Rank()+1)/p.Size() - first
	s := &solver{
		p: p, unknowns: unknowns, first: first,
		b: make([]float64, n), x: [2][]float64{make([]float64, n), make([]float64, n)},
		ghosts: make([]float64, 4), peers: make([]photon.Buffer[float64], p.Size()), early: map[photon.ID]int{},
	}
	for i := range s.b {
		s.b[i] = diagonal*exact(first+i, unknowns) - exact(first+i-1, unknowns) - exact(first+i+1, unknowns)
	}
	mine, err := photon.RegisterBuffer(p, s.ghosts)
	if err != nil {
		return nil, err
	}
	gather, err := p.World().CollectiveInit(photon.Allgather, photon.ID{}, photon.NoLCE)
	if err != nil {
		return nil, err
	}
	return s, photon.CollectiveJoin(ctx, gather, []photon.Buffer[float64]{mine}, s.peers, 0, photon.OpNull)
}

// solve returns the number of sweeps, which is one more than convergence took.
func (s *solver) solve(ctx context.Context) (sweeps int, err error) {
	largest := make([]float64, 1)
	for k := range maxSweeps {
		change, err := s.sweep(ctx, k)
		if err != nil {
			return k, err
		}
		if k > 0 {
			if err := s.await(ctx, eventID(k-1, changeReduced), 1); err != nil || largest[0] < tolerance {
				return k + 1, err
			}
		}
		reduce, err := s.p.World().CollectiveInit(photon.IAllreduce, eventID(k, changeReduced), 0)
		if err != nil {
			return k, err
		}
		largest[0] = change
		if err := photon.CollectiveJoin(ctx, reduce, largest, largest, 0, photon.Max); err != nil {
			return k, err
		}
	}
	return maxSweeps, fmt.Errorf("no convergence in %d sweeps", maxSweeps)
}

// sweep sends its edges, computes the interior while they travel, and then the two ends.
func (s *solver) sweep(ctx context.Context, k int) (change float64, err error) {
	x, next, last, ghost := s.x[k%2], s.x[1-k%2], len(s.b)-1, 2*(k%2)
	left, right := (s.p.Rank()+s.p.Size()-1)%s.p.Size(), (s.p.Rank()+1)%s.p.Size()
	sent, arrived := eventID(k, edgeSent), eventID(k, edgeArrived)
	if err := photon.PutWithCompletion(s.p, right, x[last:], s.peers[right].At(ghost), sent, arrived, 0); err != nil {
		return 0, err
	}
	if err := photon.PutWithCompletion(s.p, left, x[:1], s.peers[left].At(ghost+1), sent, arrived, 0); err != nil {
		return 0, err
	}
	relax := func(i int, before, after float64) {
		next[i] = (s.b[i] + before + after) / diagonal
		change = max(change, math.Abs(next[i]-x[i]))
	}
	for i := 1; i < last; i++ {
		relax(i, x[i-1], x[i+1])
	}
	if err := s.await(ctx, arrived, 2); err != nil {
		return 0, err
	}
	if last == 0 {
		relax(0, s.ghosts[ghost], s.ghosts[ghost+1])
	} else {
		relax(0, s.ghosts[ghost], x[1])
		relax(last, x[last-1], s.ghosts[ghost+1])
	}
	return change, s.await(ctx, sent, 2)
}

// await waits until id has completed n times.
func (s *solver) await(ctx context.Context, id photon.ID, n int) error {
	for s.early[id] < n {
		c, err := s.p.WaitCompletion(ctx, photon.AnySource, photon.ProbeAny)
		if err != nil {
			return err
		}
		s.early[c.ID]++
	}
	delete(s.early, id)
	return nil
}

// worstError compares every rank's unknowns with the known solution.
func (s *solver) worstError(ctx context.Context, sweeps int) (float64, error) {
	worst := make([]float64, 1)
	for i, x := range s.x[sweeps%2] {
		worst[0] = max(worst[0], math.Abs(x-exact(s.first+i, s.unknowns)))
	}
	reduce, err := s.p.World().CollectiveInit(photon.Allreduce, photon.ID{}, photon.NoLCE)
	if err != nil {
		return 0, err
	}
	err = photon.CollectiveJoin(ctx, reduce, worst, worst, 0, photon.Max)
	return worst[0], err
}
