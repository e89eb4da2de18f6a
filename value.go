package yonder

import (
	"context"
	"fmt"

	"github.com/yonder-hpc/yonder/internal/collective"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/value"
)

// SendValue is Send for one value: of any type without pointers, or a string, slice, map, pointer or struct of values.
// It arrives equal to what was sent, or there is an error. Pointers that shared their target may arrive with one each.
//
// What cannot make the trip whole gets ErrInvalid: a cycle, a channel, a function, an interface, or a struct with both
// pointers and unexported fields, unless it has MarshalBinary and UnmarshalBinary of its own, as time.Time does.
//
// A value without pointers is a message of one element, which Recv can take too.
func SendValue[T any](ctx context.Context, g *Group, to, tag int, v T) error {
	if uint(tag) > maxTag {
		return badTag("send to", to, tag)
	}
	if engine.Ended(ctx) {
		return ended(ctx, "send to", to)
	}
	word, data, err := value.Message(&v)
	if err != nil {
		return fmt.Errorf("send to rank %d: %w", to, err)
	}
	return g.messages().StartSend(to, uint64(tag), word, data, 0).Finish(ctx)
}

// RecvValue is Recv for what SendValue sent, and matches as Recv does. Status.Count is 1. A value of another type is
// consumed, and gives ErrMismatch, which names both. Types match by layout, whatever their names.
func RecvValue[T any](ctx context.Context, g *Group, from, tag int) (v T, status Status, err error) {
	switch typ := value.TypeOf[T](); {
	case uint(tag) > maxTag && tag != AnyTag:
		return v, status, badTag("receive from", from, tag)
	case typ.Err != nil:
		return v, status, fmt.Errorf("receive: %w", typ.Err)
	case engine.Ended(ctx):
		return v, status, ended(ctx, "receive from", from)
	}
	var st engine.Status
	if err := g.messages().Receive(ctx, from, uint64(tag), nil, engine.Grow, &st); err != nil {
		return v, status, err
	}
	status = Status{Rank: st.Rank, Tag: int(st.Tag)}
	if err := value.FromMessage(st.Value, st.Data, &v); err != nil {
		return v, status, fmt.Errorf("receive from rank %d, tag %d: %w", st.Rank, st.Tag, err)
	}
	status.Count = 1
	return v, status, nil
}

// BroadcastValue replaces every other member's *v with the root's. It takes what SendValue does. If a member's value or
// arguments are bad, every member gets ErrInvalid, and if their types or roots differ, ErrMismatch. Neither breaks the
// group's collectives.
func BroadcastValue[T any](ctx context.Context, g *Group, root int, v *T) error {
	const call = "BroadcastValue"
	data, size, err := agreeOnValue(ctx, g, call, root, v, g.Rank() == root)
	if err != nil {
		return err
	}
	if g.Rank() != root {
		data = make([]byte, size)
	}
	if err := Broadcast(ctx, g, root, data); err != nil || g.Rank() == root {
		return err
	}
	got, err := decodeValues[T](call, [][]byte{data})
	if err == nil {
		*v = got[0]
	}
	return err
}

// GatherValues returns every member's v, by rank, at the root, and nil elsewhere. It fails as BroadcastValue does.
func GatherValues[T any](ctx context.Context, g *Group, root int, v T) ([]T, error) {
	const call = "GatherValues"
	data, _, err := agreeOnValue(ctx, g, call, root, &v, true)
	if err != nil {
		return nil, err
	}
	parts, err := Gatherv(ctx, g, root, data)
	if err != nil || parts == nil {
		return nil, err
	}
	return decodeValues[T](call, parts)
}

// AllgatherValues is GatherValues to every member.
func AllgatherValues[T any](ctx context.Context, g *Group, v T) ([]T, error) {
	const call = "AllgatherValues"
	data, _, err := agreeOnValue(ctx, g, call, 0, &v, true)
	if err != nil {
		return nil, err
	}
	parts, err := Allgatherv(ctx, g, data)
	if err != nil {
		return nil, err
	}
	return decodeValues[T](call, parts)
}

// agreeOnValue returns this member's value encoded, if it sends one, and the length of the longest.
func agreeOnValue[T any](ctx context.Context, g *Group, call string, root int, v *T, sends bool) (data []byte, longest int, err error) {
	typ := value.TypeOf[T]()
	switch err = typ.Err; {
	case root < 0 || root >= g.Size():
		err = invalid("root %d is not among the group's ranks, 0 to %d", root, g.Size()-1)
	case v == nil:
		err = invalid("the pointer to the value is nil")
	case sends:
		data, err = value.Append(typ, nil, v)
	}
	longest, err = g.team().Agree(ctx, engine.ForValues, collective.Proposal{
		Hash: uint64(engine.NameID(call).With(uint64(root)).With(typ.Hash)), Size: len(data), Err: err,
		Describe: func() string { return fmt.Sprintf("%s of %s, root %d", call, typ.Name, root) },
	})
	if err != nil {
		return nil, 0, fmt.Errorf("%s: %w", call, err)
	}
	return data, longest, nil
}

func decodeValues[T any](call string, parts [][]byte) ([]T, error) {
	typ, values := value.TypeOf[T](), make([]T, len(parts))
	for i, data := range parts {
		if err := value.Decode(typ, data, &values[i]); err != nil {
			return nil, fmt.Errorf("%s: %w", call, err)
		}
	}
	return values, nil
}
