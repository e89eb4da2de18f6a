package bench

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/lci"
)

func lciRows() []Row {
	rows := []Row{
		{Name: "lci/am", Shape: pair, Bytes: wordSize, Path: OneWay, setup: activePingPong},
		{Name: "lci/am-rate", Shape: pair, Bytes: wordSize, setup: activeRate},
	}
	for _, n := range []int{1, 8, 64} {
		rows = append(rows, Row{Name: fmt.Sprintf("lci/goroutines/%d", n), Shape: pair, Bytes: wordSize, setup: crowdPingPong(n)})
	}
	return rows
}

// A mailbox is a runtime with a queue for active messages, which has the same number on every rank.
type mailbox struct {
	*lci.Runtime
	queue *lci.CQ
	rcomp lci.Rcomp
}

func newMailbox(ctx context.Context, g *yonder.Group) (m mailbox, err error) {
	if m.Runtime, err = lci.AllocRuntime(ctx, g.Job(), nil); err != nil {
		return m, err
	}
	if m.queue, err = m.AllocCQ(nil); err != nil {
		return m, err
	}
	m.rcomp, err = m.RegisterRcomp(m.queue)
	return m, err
}

// activePingPong passes on the word that it has just received, plus one.
func activePingPong(ctx context.Context, g *yonder.Group, _ Row) (trial, error) {
	m, err := newMailbox(ctx, g)
	peer, word := 1-g.Rank(), make([]uint64, 1)
	t := trial{
		operations: 2,
		prepare:    func(seed uint64) { fill(word, seed) },
		run: func(_ uint64, n int) error {
			for hop := g.Rank(); hop < 2*n+g.Rank(); hop++ {
				if hop&1 == 0 {
					if _, err := m.PostAM(ctx, peer, lci.Bytes(word), nil, m.rcomp, nil); err != nil {
						return err
					}
					continue
				}
				status, err := m.queue.Wait(ctx, nil)
				if err != nil {
					return err
				}
				word[0] = lci.Slice[uint64](status.Data())[0] + 1
			}
			return nil
		},
		close: func() error { return m.Free(ctx) },
	}
	if g.Rank() == 0 {
		t.check = func(seed uint64, n int) error {
			word[0] -= 2 * uint64(n)
			return expectFilled(word, seed)
		}
	}
	return t, err
}

// activeRate sends a window of one-word active messages, which an empty one acknowledges.
func activeRate(ctx context.Context, g *yonder.Group, _ Row) (trial, error) {
	m, err := newMailbox(ctx, g)
	words := make([]uint64, window)
	send := func(seed uint64, n int) error {
		for i := range n {
			first := pattern(seed, i)
			for j := range window {
				words[j] = first + uint64(j)
				if _, err := m.PostAM(ctx, 1, lci.Bytes(words[j:j+1]), nil, m.rcomp, nil); err != nil {
					return err
				}
			}
			if _, err := m.queue.Wait(ctx, nil); err != nil {
				return err
			}
		}
		return nil
	}
	receive := func(seed uint64, n int) error {
		for i := range n {
			for j := range window {
				status, err := m.queue.Wait(ctx, nil)
				if err != nil {
					return err
				}
				words[j] = lci.Slice[uint64](status.Data())[0]
			}
			if _, err := m.PostAM(ctx, 0, nil, nil, m.rcomp, nil); err != nil {
				return err
			}
			if err := expectCounting(words, pattern(seed, i)); err != nil {
				return err
			}
		}
		return nil
	}
	t := trial{operations: window, run: receive, close: func() error { return m.Free(ctx) }}
	if g.Rank() == 0 {
		t.run = send
	}
	return t, err
}

// rallyLength is the round trips of one iteration. With fewer, a short batch would time the start of its goroutines.
const rallyLength = 64

// crowdPingPong has each of several goroutines play blocking ping-pong with its counterpart, on a tag of their own and
// all on one device. The figure is the time divided by the messages of all of them.
func crowdPingPong(goroutines int) func(context.Context, *yonder.Group, Row) (trial, error) {
	return func(ctx context.Context, g *yonder.Group, _ Row) (trial, error) {
		rt, err := lci.AllocRuntime(ctx, g.Job(), nil)
		words, errs := make([]uint64, goroutines), make([]error, goroutines)
		t := trial{
			operations: 2 * goroutines * rallyLength,
			prepare:    func(seed uint64) { fill(words, seed) },
			run: func(_ uint64, n int) error {
				var players sync.WaitGroup
				for i := range goroutines {
					players.Go(func() { words[i], errs[i] = rally(ctx, rt, uint64(i), words[i], n*rallyLength) })
				}
				players.Wait()
				return errors.Join(errs...)
			},
			close: func() error { return rt.Free(ctx) },
		}
		if g.Rank() == 0 {
			t.check = func(seed uint64, n int) error {
				return expect(words, func(i int) uint64 { return pattern(seed, i) + 2*uint64(n*rallyLength) })
			}
		}
		return t, err
	}
}

// rally plays n round trips, which rank 0 opens, and adds one to the word at each hop.
func rally(ctx context.Context, rt *lci.Runtime, tag, first uint64, n int) (last uint64, err error) {
	me, word := rt.RankMe(), []uint64{first}
	for hop := me; hop < 2*n+me && err == nil; hop++ {
		if hop&1 == 0 {
			_, err = rt.PostSend(ctx, 1-me, lci.Bytes(word), tag, nil, nil)
		} else {
			_, err = rt.PostRecv(ctx, 1-me, lci.Bytes(word), tag, nil, nil)
			word[0]++
		}
	}
	return word[0], err
}
