package collective

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/memory"
)

// releaseTime is how long an allocation that does not fit waits for arrays already freed to give their memory back.
const releaseTime = 2 * time.Second

// Alloc makes a window in which this member's part has size bytes. It succeeds on every member or on none, unless
// one fails meanwhile. Members must agree on the element.
func (t *Team) Alloc(ctx context.Context, element dtype.Element, size int) (*engine.Window, error) {
	if !t.acquire() {
		return nil, fmt.Errorf("alloc: %w", errConcurrent)
	}
	defer t.release()
	w, err := t.group.NewWindow()
	if err != nil {
		return nil, fmt.Errorf("alloc: %w", err)
	}
	if err = t.checkMemory(ctx, element, size); errors.Is(err, fault.ErrNoMemory) {
		t.group.Lane().AwaitReleases(ctx, releaseTime)
		// Once every member is past that wait, each can see what the others have given back.
		if _, err = share(ctx, t, engine.ForAlloc, element, true); err == nil {
			err = t.checkMemory(ctx, element, size)
		}
	}
	if err == nil {
		err = t.connect(ctx, w, element, size)
	}
	if err != nil {
		w.Free()
		return nil, err
	}
	return w, nil
}

// checkMemory compares each machine's whole request with what it has, before any member has taken its share.
func (t *Team) checkMemory(ctx context.Context, element dtype.Element, size int) error {
	type need struct{ size, available int }
	mine := need{size, math.MaxInt}
	if size > memory.Unchecked {
		mine.available = memory.Available()
	}
	needs, err := share(ctx, t, engine.ForAlloc, element, mine)
	if err != nil {
		return err
	}
	e := t.group.Lane().Engine()
	machines := map[int]need{}
	for rank, n := range needs {
		node := e.Node(t.group.Members()[rank])
		if sum, ok := machines[node]; ok {
			n = need{min(n.size, math.MaxInt-sum.size) + sum.size, min(n.available, sum.available)}
		}
		machines[node] = n
	}
	for rank, worldRank := range t.group.Members() {
		if sum := machines[e.Node(worldRank)]; sum.size > sum.available {
			return fault.New(fault.ErrNoMemory, "alloc: the members on the machine of rank %d ask for %s in all, and %s are available",
				rank, memory.Size(sum.size), memory.Size(sum.available))
		}
	}
	return nil
}

func (t *Team) connect(ctx context.Context, w *engine.Window, element dtype.Element, size int) error {
	handle, allocErr := w.Allocate(ctx, size)
	if allocErr != nil {
		handle = engine.Handle{Size: uint64(size)} // no region has the key zero
	}
	handles, err := share(ctx, t, engine.ForAlloc, element, handle)
	if err != nil {
		return err
	}
	if allocErr != nil {
		return fmt.Errorf("alloc: %w", allocErr)
	}
	for rank, h := range handles {
		if h.Key == 0 {
			return fault.New(fault.ErrNoMemory, "alloc: rank %d could not get its %s", rank, memory.Size(int(h.Size)))
		}
	}
	w.Connect(handles)
	return nil
}
