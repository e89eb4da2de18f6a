package yonder

import (
	"context"

	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/engine/dtype"
	"github.com/yonder-hpc/yonder/internal/engine/schedule"
)

// Gatherv returns every member's src, by rank, at the root, and nil elsewhere. The lengths may all differ, and nobody
// needs to know the others'. Appending to a returned part leaves the others alone.
func Gatherv[T any](ctx context.Context, g *Group, root int, src []T) (parts [][]T, err error) {
	element, err := dtype.ElementOf[T]("gatherv")
	if err != nil {
		return nil, err
	}
	err = g.team().RunParts(ctx, engine.Signature{Kind: schedule.Gatherv, Element: element, Root: root},
		func(int) []byte { return kernel.Bytes(src) }, nil,
		func(_ int, data []byte) { parts = append(parts, kernel.Slice[T](data)) })
	return parts, err
}

// Allgatherv is Gatherv to every member.
func Allgatherv[T any](ctx context.Context, g *Group, src []T) ([][]T, error) {
	element, err := dtype.ElementOf[T]("allgatherv")
	if err != nil {
		return nil, err
	}
	parts := make([][]T, g.Size())
	if err := g.team().Allgatherv(ctx, element, dtype.SizeOf[T](), kernel.Bytes(src),
		func(r int, data []byte) { parts[r] = kernel.Slice[T](data) }); err != nil {
		return nil, err
	}
	return parts, nil
}

// Scatterv returns to member r a copy of the root's src[r]. The lengths may all differ. The others' src is not used.
func Scatterv[T any](ctx context.Context, g *Group, root int, src [][]T) (part []T, err error) {
	element, err := dtype.ElementOf[T]("scatterv")
	if err != nil {
		return nil, err
	}
	if g.Rank() == root && len(src) != g.Size() {
		return nil, invalid("scatterv: src has %d parts, and needs one for each of %d ranks", len(src), g.Size())
	}
	err = g.team().RunParts(ctx, engine.Signature{Kind: schedule.Scatterv, Element: element, Root: root},
		func(r int) []byte { return kernel.Bytes(src[r]) }, nil,
		func(_ int, data []byte) { part = kernel.Slice[T](data) })
	return part, err
}

// Exchange sends src[r] to rank r and sets dst[r] to what r sent: in dst[r]'s own memory if its capacity suffices, up to
// where another part of dst begins, and otherwise in new memory. Lengths may all differ, and any parts may overlap.
func Exchange[T any](ctx context.Context, g *Group, dst, src [][]T) error {
	element, err := dtype.ElementOf[T]("exchange")
	if err != nil {
		return err
	}
	if len(dst) != g.Size() || len(src) != g.Size() {
		return invalid("exchange: dst has %d parts and src %d, and both need one for each of %d ranks", len(dst), len(src), g.Size())
	}
	return g.team().Exchange(ctx, element,
		func(r int) []byte { return kernel.Bytes(src[r]) },
		func(r int) []byte { return kernel.Bytes(dst[r][:cap(dst[r])])[:len(dst[r])*dtype.SizeOf[T]()] },
		func(r int, data []byte) {
			if part := kernel.Slice[T](data); len(part) == 0 || cap(dst[r]) > 0 && &part[0] == &dst[r][:1][0] {
				dst[r] = dst[r][:len(part)]
			} else {
				dst[r] = part
			}
		})
}
