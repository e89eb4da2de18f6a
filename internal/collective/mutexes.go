package collective

import (
	"context"
	"math"

	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/memory/layout"
)

// NewMutexes makes a set of mutexes of which this member hosts count, which must not be negative.
func (t *Team) NewMutexes(ctx context.Context, count int) (*engine.Mutexes, error) {
	size := layout.MutexSize(t.group.Size())
	state, err := t.Alloc(ctx, dtype.Opaque(size), min(count, math.MaxInt/size)*size)
	if err != nil {
		return nil, err
	}
	bells, err := t.Alloc(ctx, dtype.Opaque(size), engine.BellSize)
	if err != nil {
		state.Free()
		return nil, err
	}
	return engine.NewMutexes(state, bells), nil
}
