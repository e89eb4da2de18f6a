package bench

import (
	"context"

	"github.com/yonder-hpc/yonder"
)

const (
	window = 64 // operations between acknowledgements or flushes, in the rate rows

	timedTag = 0
)

func messageRows() []Row {
	return append(
		bySize(Row{Name: "pingpong", Twin: "pingpong", Shape: pair, Path: OneWay, setup: pingPong},
			8, 64, 512, 3000, 16*kib, 70_000, 256*kib, mib, 4*mib),
		Row{Name: "message-rate", Twin: "message-rate", Shape: pair, Bytes: wordSize, setup: messageRate},
	)
}

// pingPong passes on what it has just received, so that a byte spoilt on any hop reaches the check. The first word
// counts the hops.
func pingPong(ctx context.Context, g *yonder.Group, row Row) (trial, error) {
	return pingPongBetween(ctx, g, make([]uint64, row.words()), make([]uint64, row.words())), nil
}

func pingPongBetween(ctx context.Context, g *yonder.Group, out, in []uint64) trial {
	if g.Rank() == 1 {
		return trial{operations: 2, run: func(_ uint64, n int) error {
			for range n {
				if _, err := yonder.Recv(ctx, g, 0, timedTag, in); err != nil {
					return err
				}
				in[0]++
				if err := yonder.Send(ctx, g, 0, timedTag, in); err != nil {
					return err
				}
			}
			return nil
		}}
	}
	return trial{
		operations: 2,
		prepare:    func(seed uint64) { fill(out, seed) },
		run: func(_ uint64, n int) error {
			sent, received := out, in
			for range n {
				if err := yonder.Send(ctx, g, 1, timedTag, sent); err != nil {
					return err
				}
				if _, err := yonder.Recv(ctx, g, 1, timedTag, received); err != nil {
					return err
				}
				received[0]++
				sent, received = received, sent
			}
			out, in = sent, received
			return nil
		},
		check: func(seed uint64, n int) error {
			out[0] -= 2 * uint64(n)
			return expectFilled(out, seed)
		},
	}
}

// messageRate sends a window of one-word messages, which an empty one acknowledges.
func messageRate(ctx context.Context, g *yonder.Group, _ Row) (trial, error) {
	words, requests := make([]uint64, window), make([]yonder.Request, window)
	send := func(seed uint64, n int) error {
		for i := range n {
			first := pattern(seed, i)
			for j := range window {
				words[j] = first + uint64(j)
				requests[j] = yonder.StartSend(g, 1, timedTag, words[j:j+1])
			}
			if err := yonder.WaitAll(ctx, requests...); err != nil {
				return err
			}
			if _, err := yonder.Recv(ctx, g, 1, timedTag, words[:0]); err != nil {
				return err
			}
		}
		return nil
	}
	receive := func(seed uint64, n int) error {
		for i := range n {
			for j := range window {
				requests[j] = yonder.StartRecv(g, 0, timedTag, words[j:j+1])
			}
			if err := yonder.WaitAll(ctx, requests...); err != nil {
				return err
			}
			if err := yonder.Send(ctx, g, 0, timedTag, words[:0]); err != nil {
				return err
			}
			if err := expectCounting(words, pattern(seed, i)); err != nil {
				return err
			}
		}
		return nil
	}
	if g.Rank() == 0 {
		return trial{operations: window, run: send}, nil
	}
	return trial{operations: window, run: receive}, nil
}

func expectCounting(words []uint64, first uint64) error {
	for i, got := range words {
		if want := first + uint64(i); got != want {
			return wrongData(i, got, want)
		}
	}
	return nil
}
