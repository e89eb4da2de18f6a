package bootstrap

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/yonder-hpc/yonder/internal/base/settings"
)

// FromAllgather returns a session over the caller's own allgather, such as MPI's. Every rank passes gather a mine of
// the same length, never 0, and gather fills all with them in rank order. It is called only from within Allgather, on
// that goroutine.
func FromAllgather(rank, size int, gather func(ctx context.Context, all, mine []byte) error) Session {
	return &session{rank: rank, size: size, via: callback{size, gather}, key: []byte(settings.Secret.Text())}
}

type callback struct {
	size   int
	gather func(ctx context.Context, all, mine []byte) error
}

func (c callback) exchange(ctx context.Context, card []byte) ([][]byte, error) {
	const word = 8
	lengths := make([]byte, word*c.size)
	if err := c.gather(ctx, lengths, binary.LittleEndian.AppendUint64(nil, uint64(len(card)))); err != nil {
		return nil, err
	}
	lengthOf := func(rank int) uint64 { return binary.LittleEndian.Uint64(lengths[word*rank:]) }
	stride := max(len(card), 1)
	for rank := range c.size {
		if lengthOf(rank) > math.MaxInt32/uint64(c.size) {
			return nil, fmt.Errorf("the allgather says that rank %d has a card of %d bytes", rank, lengthOf(rank))
		}
		stride = max(stride, int(lengthOf(rank)))
	}

	all, mine := make([]byte, stride*c.size), make([]byte, stride)
	copy(mine, card)
	if err := c.gather(ctx, all, mine); err != nil {
		return nil, err
	}
	cards := make([][]byte, c.size)
	for rank := range cards {
		cards[rank] = all[rank*stride:][:lengthOf(rank):lengthOf(rank)]
	}
	return cards, nil
}

func (callback) leave() error { return nil }
