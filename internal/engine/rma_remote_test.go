package engine_test

import (
	"context"
	"errors"
	"testing"
	"unsafe"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/base/kernel"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/join/face"
	"github.com/yonder-hpc/yonder/yondertest"
)

// The destination of these gets is the region's own Live word, so it is cleared in mid-copy, as by an owner that frees.
func TestGetDoesNotTrustARegionFreedUnderIt(t *testing.T) {
	yondertest.Run(t, 1, func(ctx context.Context, world *yonder.Group) error {
		lane := face.Core(world.Job()).Engine().World().Lane()
		for name, get := range map[string]func(*engine.Remote, []byte) engine.Request{
			"contiguous": func(r *engine.Remote, dst []byte) engine.Request { return r.Get(0, dst, 0) },
			"strided": func(r *engine.Remote, dst []byte) engine.Request {
				return r.GetStrided(0, dst, kernel.Shape{Block: 2, Dims: []kernel.Dim{{Count: 2, Dst: 2, Src: 8}}}, 0)
			},
		} {
			region, err := lane.Allocate(64)
			if err != nil {
				return err
			}
			remote := lane.Attach(ctx, 0, region.Handle())
			r := get(remote, unsafe.Slice((*byte)(unsafe.Pointer(&remote.Expose().Header.Live)), 4))
			if r.Finished() {
				return errors.New("a " + name + " get succeeded without asking the owner")
			}
			if err := r.Finish(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}
