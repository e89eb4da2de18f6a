// Transpose transposes a square matrix with GASPI, again and again. Each rank owns a band of rows. It sends each
// block as soon as it is packed, and turns the others' blocks in whatever order their notifications come.
//
//	yonder run -n 4 ./examples/transpose -band 256 -rounds 5
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/gaspi"
)

func main() {
	band := flag.Int("band", 256, "rows on each rank")
	rounds := flag.Int("rounds", 5, "how often to transpose")
	flag.Parse()
	yonder.Main(func(_ context.Context, world *yonder.Group) error {
		if flag.NArg() > 0 {
			return fmt.Errorf("unexpected argument %q", flag.Arg(0))
		}
		return run(world.Job(), *band, *rounds, os.Stdout)
	})
}

func run(job *yonder.Job, band, rounds int, out io.Writer) error {
	const maxBand = 1 << 13
	if band < 1 || band > maxBand || rounds < 0 {
		return fmt.Errorf("-band must be from 1 to %d and -rounds at least 0, not %d and %d", maxBand, band, rounds)
	}
	p := gaspi.New(job)
	if err := p.Init(gaspi.Block); err != nil {
		return err
	}
	m, err := newMatrix(p, band)
	if err != nil {
		return err
	}
	for round := range rounds {
		if err := m.transpose(round); err != nil {
			return err
		}
		if err := m.check(round + 1); err != nil {
			return err
		}
	}
	if err := p.Barrier(gaspi.GroupAll, gaspi.Block); err != nil {
		return err
	}
	if p.Rank() == 0 {
		fmt.Fprintf(out, "%d transposes of %dx%d elements verified\n", rounds, m.side, m.side)
	}
	return p.Term(gaspi.Block)
}

// The outbox has a block for each rank. The inbox has two sets of them, used in turn: a rank can be one round ahead
// of another, but not two, since it needs that one's block to finish a round.
const (
	outbox gaspi.SegmentID = iota
	inbox
)

const queue gaspi.QueueID = 0

const elementSize = 8

type matrix struct {
	p             *gaspi.Proc
	band, side    int
	rows, out, in []float64
}

func newMatrix(p *gaspi.Proc, band int) (*matrix, error) {
	m := &matrix{p: p, band: band, side: band * p.Num()}
	err := p.SegmentCreate(inbox, 2*band*m.side*elementSize, gaspi.GroupAll, gaspi.Block)
	if err == nil {
		err = p.SegmentAlloc(outbox, band*m.side*elementSize)
	}
	if err == nil {
		m.in, err = gaspi.SegmentOf[float64](p, inbox)
	}
	if err == nil {
		m.out, err = gaspi.SegmentOf[float64](p, outbox)
	}
	if err != nil {
		return nil, err
	}
	m.rows = make([]float64, band*m.side)
	for i := range m.rows {
		m.rows[i] = m.expected(i, 0)
	}
	return m, nil
}

// transpose also adds 1 to each element, so that a block left from an earlier round cannot pass the check.
func (m *matrix) transpose(round int) error {
	p, block, set := m.p, m.band*m.band, round%2*m.p.Num()
	for step := range p.Num() {
		to := (p.Rank() + step) % p.Num()
		for y := range m.band {
			copy(m.out[to*block+y*m.band:][:m.band], m.rows[y*m.side+to*m.band:])
		}
		if err := m.send(to, set+p.Rank()); err != nil {
			return err
		}
	}
	for range p.Num() {
		slot, err := p.NotifyWaitsome(inbox, set, p.Num(), gaspi.Block)
		if err != nil {
			return err
		}
		if _, err := p.NotifyReset(inbox, slot); err != nil {
			return err
		}
		for i, value := range m.in[slot*block:][:block] {
			m.rows[i%m.band*m.side+(slot-set)*m.band+i/m.band] = value + 1
		}
	}
	return p.Wait(queue, gaspi.Block)
}

// send writes a rank's block to a slot of its inbox, whose number is also the notification's.
func (m *matrix) send(to, slot int) error {
	size := m.band * m.band * elementSize
	for {
		err := m.p.WriteNotify(outbox, to*size, to, inbox, slot*size, size, slot, 1, queue)
		if !errors.Is(err, gaspi.ErrQueueFull) {
			return err
		}
		if err := m.p.Wait(queue, gaspi.Block); err != nil {
			return err
		}
	}
}

func (m *matrix) expected(i, rounds int) float64 {
	y, x := m.p.Rank()*m.band+i/m.side, i%m.side
	if rounds%2 == 1 {
		y, x = x, y
	}
	return float64(y*m.side + x + rounds)
}

func (m *matrix) check(rounds int) error {
	for i, got := range m.rows {
		if want := m.expected(i, rounds); got != want {
			return fmt.Errorf("after %d rounds, element %d of this band is %v, not %v", rounds, i, got, want)
		}
	}
	return nil
}
