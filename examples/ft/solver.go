package main

import (
	"context"
	"math"
	"time"

	"github.com/yonder-hpc/yonder"
)

// slabs are a grid cut into planes, of which each rank holds a run, or none. A plane is rows of x.
type slabs struct {
	*yonder.Array[complex128]
	ranks, planes, planeSize int
	first, end               int // this rank's planes
}

func newSlabs(ctx context.Context, world *yonder.Group, planes, planeSize int) (*slabs, error) {
	s := &slabs{ranks: world.Size(), planes: planes, planeSize: planeSize}
	s.first, s.end = s.share(world.Rank())
	var err error
	s.Array, err = yonder.Alloc[complex128](ctx, world, (s.end-s.first)*planeSize)
	return s, err
}

func (s *slabs) share(rank int) (first, end int) {
	return rank * s.planes / s.ranks, (rank + 1) * s.planes / s.ranks
}

func (s *slabs) plane(i int) []complex128 {
	return s.Local()[(i-s.first)*s.planeSize:][:s.planeSize]
}

// A solver keeps the grid cut two ways, so that each 1-D transform finds its whole line on one rank.
type solver struct {
	problem
	world         *yonder.Group
	space         *slabs // [z][y][x]
	spectrum      *slabs // [y][z][x]
	x, y, z       *transform
	scratch       []complex128 // a plane of the spectrum
	communicating time.Duration
}

func newSolver(ctx context.Context, world *yonder.Group, p problem) (*solver, error) {
	space, err := newSlabs(ctx, world, p.nz, p.ny*p.nx)
	if err != nil {
		return nil, err
	}
	spectrum, err := newSlabs(ctx, world, p.ny, p.nz*p.nx)
	if err != nil {
		space.Free()
		return nil, err
	}
	values := newRandom(2 * space.first * space.planeSize)
	local := space.Local()
	for i := range local {
		local[i] = complex(values.next(), values.next())
	}
	return &solver{
		problem: p, world: world, space: space, spectrum: spectrum,
		x: newTransform(p.nx), y: newTransform(p.ny), z: newTransform(p.nz),
		scratch: make([]complex128, spectrum.planeSize),
	}, nil
}

func (s *solver) free() {
	s.space.Free()
	s.spectrum.Free()
}

// forward transforms space into spectrum.
func (s *solver) forward(ctx context.Context) error {
	for z := s.space.first; z < s.space.end; z++ {
		plane := s.space.plane(z)
		s.x.rows(plane, forward)
		s.y.columns(plane, forward)
		if err := s.transpose(ctx, s.spectrum, z, plane); err != nil {
			return err
		}
	}
	if err := s.sync(ctx, s.spectrum); err != nil {
		return err
	}
	for y := s.spectrum.first; y < s.spectrum.end; y++ {
		s.z.columns(s.spectrum.plane(y), forward)
	}
	return nil
}

// step sets space to the solution at time t, and returns its checksum.
func (s *solver) step(ctx context.Context, t int) (complex128, error) {
	alongX, alongY, alongZ := damping(s.nx, t), damping(s.ny, t), damping(s.nz, t)
	for y := s.spectrum.first; y < s.spectrum.end; y++ {
		plane := s.spectrum.plane(y)
		for z := range s.nz {
			from, to := plane[z*s.nx:][:s.nx], s.scratch[z*s.nx:][:s.nx]
			for x, value := range from {
				factor := alongY[y] * alongZ[z] * alongX[x]
				to[x] = complex(real(value)*factor, imag(value)*factor)
			}
		}
		s.z.columns(s.scratch, backward)
		if err := s.transpose(ctx, s.space, y, s.scratch); err != nil {
			return 0, err
		}
	}
	if err := s.sync(ctx, s.space); err != nil {
		return 0, err
	}
	for z := s.space.first; z < s.space.end; z++ {
		s.y.columns(s.space.plane(z), backward)
		s.x.rows(s.space.plane(z), backward)
	}
	return s.checksum(ctx)
}

// damping returns one axis's share of what multiplies each frequency at time t. It also normalises the transform.
func damping(n, t int) []float64 {
	factors := make([]float64, n)
	for i := range factors {
		frequency := float64(min(i, n-i))
		factors[i] = math.Exp(-4e-6*math.Pi*math.Pi*float64(t)*frequency*frequency) / float64(n)
	}
	return factors
}

// transpose deals out plane i of one cut to the other: its row j becomes row i of plane j. That is one put a rank.
func (s *solver) transpose(ctx context.Context, to *slabs, i int, plane []complex128) error {
	defer s.clock(time.Now())
	for offset := range to.ranks {
		rank := (s.world.Rank() + offset) % to.ranks // so that ranks do not all begin with the same target
		first, end := to.share(rank)
		if first == end {
			continue
		}
		err := to.PutStrided(ctx, rank, i*s.nx, plane[first*s.nx:end*s.nx],
			yonder.Dim{Count: s.nx, Local: 1, Remote: 1},
			yonder.Dim{Count: end - first, Local: s.nx, Remote: to.planeSize})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *solver) sync(ctx context.Context, grid *slabs) error {
	defer s.clock(time.Now())
	return grid.Sync(ctx)
}

// checksum also keeps the next step's puts out of space until every rank has finished with it: nobody leaves an
// allreduce before all have entered.
func (s *solver) checksum(ctx context.Context) (complex128, error) {
	sum := make([]complex128, 1)
	for j := 1; j <= 1024; j++ {
		if x, y, z := j%s.nx, 3*j%s.ny, 5*j%s.nz; s.space.first <= z && z < s.space.end {
			sum[0] += s.space.plane(z)[y*s.nx+x]
		}
	}
	defer s.clock(time.Now())
	err := yonder.Allreduce(ctx, s.world, sum, sum, yonder.Sum)
	return sum[0], err
}

func (s *solver) clock(start time.Time) { s.communicating += time.Since(start) }
