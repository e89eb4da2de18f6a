package collective

import (
	"context"
	"math"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
)

// A Proposal is what a member brings to a call whose arguments do not fit in a signature.
type Proposal struct {
	// Hash must be equal on all members. Describe says what it stands for.
	Hash     uint64
	Describe func() string
	// Err is this member's reason not to go on.
	Err error
	// Size is any length. Agree returns the greatest.
	Size int
}

// Agree succeeds on every member or on none, unless one fails meanwhile. If a member has an error, all get ErrInvalid with
// its text, and if two hashes differ, ErrMismatch with both descriptions.
func (t *Team) Agree(ctx context.Context, purpose engine.Purpose, p Proposal) (size int, err error) {
	most := []uint64{p.Hash, ^p.Hash, uint64(p.Size), 0}
	if p.Err != nil {
		most[3] = 1
	}
	if err := t.Run(ctx, wordsOf(purpose, kernel.Max, most, most)); err != nil {
		return 0, err
	}
	if most[0] == ^most[1] && most[3] == 0 {
		return int(min(most[2], math.MaxInt)), nil
	}
	return 0, t.disagreement(ctx, p, most[3] != 0)
}

func wordsOf(purpose engine.Purpose, op kernel.Op, dst, src []uint64) *Args {
	return &Args{
		Signature: engine.Signature{Kind: schedule.Allreduce, Purpose: purpose, Op: op, Element: dtype.Number(kernel.Uint64)},
		Elem:      dtype.SizeOf[uint64](), Dst: kernel.Bytes(dst), Src: kernel.Bytes(src),
	}
}

func (t *Team) disagreement(ctx context.Context, p Proposal, refused bool) error {
	hashes, err := Share(ctx, t, p.Hash)
	if err != nil {
		return err
	}
	other := 0
	for other < len(hashes)-1 && hashes[other] == hashes[0] {
		other++
	}
	var mine string
	if me := t.group.Rank(); p.Err != nil {
		mine = " " + p.Err.Error()
	} else if !refused && (me == 0 || me == other) {
		mine = p.Describe()
	}
	texts := make([]string, len(hashes))
	if err := t.Allgatherv(ctx, dtype.Number(kernel.Uint8), 1, []byte(mine), func(rank int, text []byte) { texts[rank] = string(text) }); err != nil {
		return err
	}
	for rank, text := range texts {
		if refused && text != "" {
			return fault.New(fault.ErrInvalid, "on rank %d,%s", rank, text)
		}
	}
	return fault.New(fault.ErrMismatch, "members disagree: rank 0 called %s; rank %d called %s", texts[0], other, texts[other])
}
