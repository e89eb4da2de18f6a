package yonder

import (
	"context"
	"fmt"
	"math"

	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
)

// An Array has a part on every member of a group, which the others read and write without its owner taking part.
// Indexes, lengths and strides count elements.
//
// Blocking calls from one goroutine to one rank's part take effect in program order.
type Array[T any] struct {
	array
	local []T
}

// array is an Array without its type.
type array struct {
	parts   []engine.Remote
	lengths []int
	elem    int
	number  kernel.Type
	window  *engine.Window
	group   *Group
}

// Alloc is collective. Each rank gives the length of its own part, which may be 0. The memory is zeroed.
func Alloc[T any](ctx context.Context, g *Group, n int) (*Array[T], error) {
	element, err := dtype.ElementOf[T]("alloc")
	if err != nil {
		return nil, err
	}
	if n < 0 {
		return nil, invalid("alloc: a part cannot have %d elements", n)
	}
	elem := dtype.SizeOf[T]()
	w, err := g.team().Alloc(ctx, element, min(n, math.MaxInt/elem)*elem)
	if err != nil {
		return nil, err
	}
	w.KeepAfterClose()
	a := &Array[T]{
		array: array{parts: w.Parts(), elem: elem, number: element.Number(), window: w, group: g},
		local: kernel.Slice[T](w.Region().Bytes()),
	}
	a.lengths = make([]int, len(a.parts))
	for rank := range a.parts {
		a.lengths[rank] = a.parts[rank].Size() / elem
	}
	return a, nil
}

// Local returns this rank's part. Local returns nil after Free or Job.Close.
//
// A slice from it keeps its data after Job.Close, at least while the array is reachable. After Free it holds the old data or
// zeros, and never another array's.
func (a *Array[T]) Local() []T {
	if a.window.Closed() {
		return nil
	}
	return a.local
}

// Len returns the length of a rank's part, or 0 if the group has no such rank.
func (a *Array[T]) Len(rank int) int {
	if uint(rank) >= uint(len(a.lengths)) {
		return 0
	}
	return a.lengths[rank]
}

// Free ends this rank's use of the array, and never waits for another rank: its part is served until every member
// has freed the array, closed or failed. Free on a nil array does nothing.
func (a *Array[T]) Free() {
	if a != nil {
		a.window.Free()
	}
}

// holds reports whether a rank's part has n elements from index on.
func (a *array) holds(rank, index, n int) bool {
	return uint(rank) < uint(len(a.lengths)) && index >= 0 && n <= a.lengths[rank]-index
}

// refusal says why an access cannot start: it is not held, or else ctx has ended.
func (a *array) refusal(ctx context.Context, verb string, rank, index, n int) error {
	switch {
	case a.window.Closed():
		return fmt.Errorf("%s rank %d: the array is %w", verb, rank, ErrClosed)
	case uint(rank) >= uint(len(a.lengths)):
		return invalid("%s rank %d: the group has ranks 0 to %d", verb, rank, len(a.lengths)-1)
	case !a.holds(rank, index, n):
		return fault.New(ErrBounds, "%s rank %d: elements [%d,%d) are outside its %d",
			verb, rank, index, min(index, math.MaxInt-n)+n, a.lengths[rank])
	}
	return ended(ctx, verb, rank)
}

// Put copies src into a rank's part, and returns once src may be reused. Flush waits until it is visible there.
func (a *Array[T]) Put(ctx context.Context, rank, index int, src []T) error {
	if !a.holds(rank, index, len(src)) || engine.Ended(ctx) {
		return a.refusal(ctx, "put to", rank, index, len(src))
	}
	part, offset, bytes := &a.parts[rank], index*dtype.SizeOf[T](), kernel.Bytes(src)
	if len(bytes) == 8 && part.PutWord(offset, (*[8]byte)(bytes)) {
		return nil
	}
	return part.Put(offset, bytes, 0).Finish(ctx)
}

// Get fills dst from a rank's part.
func (a *Array[T]) Get(ctx context.Context, rank, index int, dst []T) error {
	if !a.holds(rank, index, len(dst)) || engine.Ended(ctx) {
		return a.refusal(ctx, "get from", rank, index, len(dst))
	}
	part, offset, bytes := &a.parts[rank], index*dtype.SizeOf[T](), kernel.Bytes(dst)
	if len(bytes) == 8 && part.GetWord(offset, (*[8]byte)(bytes)) {
		return nil
	}
	return part.Get(offset, bytes, 0).Finish(ctx)
}

// StartPut starts a Put. src must not change until the request has been waited for.
func (a *Array[T]) StartPut(rank, index int, src []T) Request {
	if !a.holds(rank, index, len(src)) {
		return failed(a.refusal(context.Background(), "put to", rank, index, len(src)))
	}
	part, offset, bytes := &a.parts[rank], index*dtype.SizeOf[T](), kernel.Bytes(src)
	if len(bytes) == 8 && part.PutWord(offset, (*[8]byte)(bytes)) {
		return Request{}
	}
	return started(part.Put(offset, bytes, engine.Started))
}

// StartGet starts a Get. dst must be left alone until the request has been waited for.
func (a *Array[T]) StartGet(rank, index int, dst []T) Request {
	if !a.holds(rank, index, len(dst)) {
		return failed(a.refusal(context.Background(), "get from", rank, index, len(dst)))
	}
	part, offset, bytes := &a.parts[rank], index*dtype.SizeOf[T](), kernel.Bytes(dst)
	if len(bytes) == 8 && part.GetWord(offset, (*[8]byte)(bytes)) {
		return Request{}
	}
	return started(part.Get(offset, bytes, engine.Started))
}

// Flush waits until the puts and accumulates to a rank's part that have returned, or been waited for, on any goroutine
// of this rank are visible there.
func (a *Array[T]) Flush(ctx context.Context, rank int) error {
	if !a.holds(rank, 0, 0) || engine.Ended(ctx) {
		return a.refusal(ctx, "flush to", rank, 0, 0)
	}
	return a.parts[rank].Flush().Finish(ctx)
}

// Sync is collective: a Flush to every rank, then a barrier.
func (a *Array[T]) Sync(ctx context.Context) error {
	if a.window.Closed() {
		return fmt.Errorf("sync: the array is %w", ErrClosed)
	}
	return a.group.team().Sync(ctx, a.window)
}

func badNotification(id int) error {
	return invalid("notification %d is outside 0 to %d", id, engine.NotificationIDs-1)
}

// PutNotify is Put, after which it releases one WaitNotify on id at the target. That then sees this data, and that of
// this rank's earlier puts to the array. src may be empty. Ids run from 0 to 65535.
//
// Notifications count, so none is lost. But a fast neighbour's next one can stand in for a slow neighbour's: use an id
// for each.
func (a *Array[T]) PutNotify(ctx context.Context, rank, index int, src []T, id int) error {
	if uint(id) >= engine.NotificationIDs {
		return fmt.Errorf("put to rank %d: %w", rank, badNotification(id))
	}
	if !a.holds(rank, index, len(src)) || engine.Ended(ctx) {
		return a.refusal(ctx, "put to", rank, index, len(src))
	}
	part, offset, bytes := &a.parts[rank], index*dtype.SizeOf[T](), kernel.Bytes(src)
	if part.PutNotify(uint16(id), offset, bytes) {
		return nil
	}
	if err := part.Put(offset, bytes, engine.More).Finish(ctx); err != nil {
		return err
	}
	return part.Notify(uint16(id), offset).Finish(ctx)
}

// WaitNotify waits for one notification on id, and consumes it.
func (a *Array[T]) WaitNotify(ctx context.Context, id int) error {
	if uint(id) >= engine.NotificationIDs {
		return fmt.Errorf("wait: %w", badNotification(id))
	}
	if engine.Ended(ctx) {
		return fmt.Errorf("wait for notification %d: %w", id, ctx.Err())
	}
	return a.window.Region().WaitNotify(ctx, uint16(id))
}
