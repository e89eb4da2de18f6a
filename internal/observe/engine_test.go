package observe_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/join/face"
	"github.com/yonder-hpc/yonder/yondertest"
)

func total(job *yonder.Job, kind string) (operations, bytes int64) {
	for _, s := range job.Stats() {
		if s.Kind == kind {
			operations, bytes = operations+s.Operations, bytes+s.Bytes
		}
	}
	return operations, bytes
}

// Faces use further lanes, and sends that may be refused.
func TestWhatOnlyFacesUse(t *testing.T) {
	yondertest.Run(t, 1, func(ctx context.Context, world *yonder.Group) error {
		lane, err := face.Core(world.Job()).Engine().OpenLane(engine.NameID("further"))
		if err != nil {
			return err
		}
		group, err := lane.NewGroup(engine.NameID("alone"), []int{0})
		if err != nil {
			return err
		}
		const size = 1000
		space, sent := group.Messages(), 0
		for !space.StartSend(0, 0, 0, make([]byte, size), engine.NoQueue).Refused() {
			sent++
		}
		for range sent {
			err = errors.Join(err, space.Receive(ctx, 0, 0, nil, engine.Grow, new(engine.Status)))
		}
		for _, kind := range []string{"send", "receive"} {
			if n, bytes := total(world.Job(), kind); n != int64(sent) || bytes != size*n {
				err = errors.Join(err, fmt.Errorf("%s: counted %d of %d bytes, want %d of %d each", kind, n, bytes, sent, size))
			}
		}
		return err
	}, yonder.WithStats())
}

func TestDirectAccessStaysDirect(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("shared memory needs Linux")
	}
	yondertest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		e := face.Core(world.Job()).Engine()
		a, err := yonder.Alloc[int64](ctx, world, 100)
		if err != nil {
			return err
		}
		peer, buffer, turns := 1-world.Rank(), make([]int64, 50), e.Calls()
		const rounds = 1000
		for i := 0; i < rounds && err == nil; i++ {
			_, err = yonder.FetchAdd(ctx, a, peer, 99, 1)
			err = errors.Join(err, a.Put(ctx, peer, 0, buffer), a.Get(ctx, peer, 0, buffer[:1]), a.Flush(ctx, peer),
				yonder.Accumulate(ctx, a, peer, 0, 1, buffer))
		}
		// An operation in frames takes a turn at its lane's lock.
		turns = e.Calls() - turns
		if puts, _ := total(world.Job(), "put"); turns >= rounds || puts != rounds {
			return fmt.Errorf("%d rounds took %d turns at the lock, and counted %d puts", rounds, turns, puts)
		}
		return errors.Join(err, world.Barrier(ctx))
	}, yonder.WithStats(), yonder.WithTransport("shm"))
}

// Faces pin their own memory to read it, and ask whether there is anything to flush.
func TestObservingDoesNotPassForTrouble(t *testing.T) {
	yondertest.Run(t, 1, func(ctx context.Context, world *yonder.Group) error {
		lane := face.Core(world.Job()).Engine().World().Lane()
		region, err := lane.Allocate(8)
		if err != nil {
			return err
		}
		own := lane.Attach(ctx, 0, region.Handle())
		pin, pinned := own.Pin()
		if pinned {
			pin.Release()
		}
		if !pinned || own.Unsettled() {
			return fmt.Errorf("pinned: %t, unsettled: %t", pinned, own.Unsettled())
		}
		return nil
	}, yonder.WithStats())
}
