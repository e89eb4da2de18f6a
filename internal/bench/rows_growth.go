package bench

import (
	"context"
	"fmt"

	"github.com/yonder-hpc/yonder"
)

// growthRows show what gets dearer as a job grows.
func growthRows() []Row {
	var rows []Row
	for _, row := range []Row{{Twin: "pending", setup: pendingReceives}, {Twin: "unmatched", setup: unmatchedMessages}} {
		for _, row.Backlog = range []int{10, 100_000} {
			row.Name = fmt.Sprintf("%s/%d", row.Twin, row.Backlog)
			row.Shape, row.Bytes, row.Path = pair, wordSize, OneWay
			rows = append(rows, row)
		}
	}
	few, many := Shape{Ranks: 8}, Shape{Ranks: 64}
	return append(rows,
		Row{Name: "8ranks/allreduce", Twin: "allreduce", Shape: few, Bytes: wordSize, setup: allreduce},
		Row{Name: "8ranks/alltoall", Twin: "alltoall", Shape: few, Bytes: kib, setup: alltoall},
		Row{Name: "8ranks/start", Twin: "alltoall", Shape: few, Bytes: wordSize, Metric: Lifetime, setup: alltoall},
		Row{Name: "64ranks/start", Twin: "alltoall", Shape: many, Bytes: wordSize, Metric: Lifetime, setup: alltoall},
		Row{Name: "64ranks/memory", Twin: "alltoall", Shape: many, Bytes: wordSize, Metric: Memory, setup: alltoall},
		Row{
			Name: "64ranks/pingpong", Twin: "pingpong", Shape: Shape{Ranks: 64, Active: 2}, Bytes: wordSize, Path: OneWay,
			setup: pingPong,
		},
	)
}

// backlogTag gives each waiting request a tag of its own, so that none can match a timed message.
func backlogTag(i int) int { return timedTag + 1 + i }

// pendingReceives is a ping-pong behind receives that were posted earlier, and are satisfied afterwards.
func pendingReceives(ctx context.Context, g *yonder.Group, row Row) (trial, error) {
	peer := 1 - g.Rank()
	parked, requests := make([]uint64, row.Backlog), make([]yonder.Request, row.Backlog)
	for i := range requests {
		requests[i] = yonder.StartRecv(g, peer, backlogTag(i), parked[i:i+1])
	}
	t, err := pingPong(ctx, g, row)
	t.close = func() error {
		word := make([]uint64, 1)
		for i := range requests {
			word[0] = pattern(0, i)
			if err := yonder.Send(ctx, g, peer, backlogTag(i), word); err != nil {
				return err
			}
		}
		if err := yonder.WaitAll(ctx, requests...); err != nil {
			return err
		}
		return expectFilled(parked, 0)
	}
	return t, err
}

// unmatchedMessages is a ping-pong behind messages that were sent earlier, and are received afterwards.
func unmatchedMessages(ctx context.Context, g *yonder.Group, row Row) (trial, error) {
	peer := 1 - g.Rank()
	parked, requests := make([]uint64, row.Backlog), make([]yonder.Request, row.Backlog)
	fill(parked, 0)
	for i := range requests {
		requests[i] = yonder.StartSend(g, peer, backlogTag(i), parked[i:i+1])
	}
	t, err := pingPong(ctx, g, row)
	t.close = func() error {
		received := make([]uint64, row.Backlog)
		for i := range received {
			if _, err := yonder.Recv(ctx, g, peer, backlogTag(i), received[i:i+1]); err != nil {
				return err
			}
		}
		if err := yonder.WaitAll(ctx, requests...); err != nil {
			return err
		}
		return expectFilled(received, 0)
	}
	return t, err
}
