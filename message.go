package yonder

import (
	"context"
	"fmt"
	"math"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
)

// Wildcards for a receive.
const (
	AnyRank = -1
	AnyTag  = -1
)

const maxTag = math.MaxInt32

func checkSend[T any](to, tag int) (dtype.Element, error) {
	if uint(tag) > maxTag {
		return 0, badTag("send to", to, tag)
	}
	return dtype.ElementOf[T]("send")
}

func checkReceive[T any](from, tag int) (dtype.Element, error) {
	if uint(tag) > maxTag && tag != AnyTag {
		return 0, badTag("receive from", from, tag)
	}
	return dtype.ElementOf[T]("receive")
}

func badTag(verb string, rank, tag int) error {
	return invalid("%s rank %d: tag %d is outside 0 to %d", verb, rank, tag, maxTag)
}

// ended is the error of a call whose context had ended before it began.
func ended(ctx context.Context, verb string, rank int) error {
	if rank == AnyRank {
		return fmt.Errorf("%s any rank: %w", verb, ctx.Err())
	}
	return fmt.Errorf("%s rank %d: %w", verb, rank, ctx.Err())
}

// Send sends data to a rank, and returns once data may be reused, which may be only when it has been received. Messages
// from one goroutine to one rank with one tag arrive in order. Tags run from 0 to 2^31-1.
//
// A send that returns the context's error sent nothing.
func Send[T any](ctx context.Context, g *Group, to, tag int, data []T) error {
	element := dtype.Known((*T)(nil))
	if uint(tag) > maxTag || element == 0 {
		var err error
		if element, err = checkSend[T](to, tag); err != nil {
			return err
		}
	}
	if engine.Ended(ctx) {
		return ended(ctx, "send to", to)
	}
	return g.messages().SendOf(ctx, element.InMessage(), to, uint64(tag), kernel.Bytes(data))
}

// Recv receives the oldest message from a rank, or AnyRank, with a tag, or AnyTag. Receives match in the order posted.
//
// A message of another type is consumed, and gives ErrMismatch. Types match by layout, whatever their names. An array
// or struct of one kind of number matches that number, and bytes on either side match anything.
//
// A receive that returns the context's error consumed nothing, though it may have written to into.
func Recv[T any](ctx context.Context, g *Group, from, tag int, into []T) (Status, error) {
	element := dtype.Known((*T)(nil))
	if uint(tag) > maxTag || element == 0 {
		var err error
		if element, err = checkReceive[T](from, tag); err != nil {
			return Status{}, err
		}
	}
	if engine.Ended(ctx) {
		return Status{}, ended(ctx, "receive from", from)
	}
	var st engine.Status
	err := g.messages().ReceiveOf(ctx, element.InMessage(), from, uint64(tag), kernel.Bytes(into), 0, &st)
	if count := st.Size / dtype.SizeOf[T](); err == nil && count*dtype.SizeOf[T]() == st.Size {
		return Status{Rank: st.Rank, Tag: int(st.Tag), Count: count}, nil
	}
	return statusOf(&st, dtype.SizeOf[T](), err)
}

// RecvAlloc is Recv into a new slice of the message's length.
func RecvAlloc[T any](ctx context.Context, g *Group, from, tag int) ([]T, Status, error) {
	element := dtype.Known((*T)(nil))
	if uint(tag) > maxTag || element == 0 {
		var err error
		if element, err = checkReceive[T](from, tag); err != nil {
			return nil, Status{}, err
		}
	}
	if engine.Ended(ctx) {
		return nil, Status{}, ended(ctx, "receive from", from)
	}
	var st engine.Status
	err := g.messages().ReceiveOf(ctx, element.InMessage(), from, uint64(tag), nil, engine.Grow, &st)
	status, err := statusOf(&st, dtype.SizeOf[T](), err)
	if err != nil {
		return nil, status, err
	}
	return kernel.Slice[T](st.Data), status, nil
}

// StartSend starts a Send. data must not change until the request has been waited for.
func StartSend[T any](g *Group, to, tag int, data []T) Request {
	element := dtype.Known((*T)(nil))
	if uint(tag) > maxTag || element == 0 {
		var err error
		if element, err = checkSend[T](to, tag); err != nil {
			return failed(err)
		}
	}
	return started(g.messages().StartSend(to, uint64(tag), uint64(element.InMessage()), kernel.Bytes(data), 0))
}

// StartRecv starts a Recv. into must be left alone until the request has been waited for.
func StartRecv[T any](g *Group, from, tag int, into []T) Request {
	element := dtype.Known((*T)(nil))
	if uint(tag) > maxTag || element == 0 {
		var err error
		if element, err = checkReceive[T](from, tag); err != nil {
			return failed(err)
		}
	}
	r := g.messages().StartReceiveOf(element.InMessage(), from, uint64(tag), kernel.Bytes(into), 0)
	return Request{engine.Sized{Request: r, Elem: dtype.SizeOf[T]()}}
}
