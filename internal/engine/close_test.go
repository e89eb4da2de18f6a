package engine_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/internal/engine"
	"github.com/yonder-hpc/yonder/internal/join/face"
	"github.com/yonder-hpc/yonder/yondertest"
)

func TestCloseKeepsTheMemoryOfALaneThatIsClosing(t *testing.T) {
	yondertest.Run(t, 1, func(ctx context.Context, world *yonder.Group) error {
		lane, err := face.Core(world.Job()).Engine().OpenLane(engine.NameID("closing"))
		if err != nil {
			return err
		}
		region, err := lane.Allocate(8)
		if err != nil {
			return err
		}
		pin, ok := lane.Attach(ctx, 0, region.Handle()).Pin()
		if !ok {
			return errors.New("the rank's own region cannot be pinned")
		}
		// Each pause only gives a close the time to go too far.
		const pause = 100 * time.Millisecond
		closed := make(chan error, 2)
		go func() { closed <- lane.Close() }()
		time.Sleep(pause)
		go func() { closed <- world.Job().Close(ctx) }()
		select {
		case err := <-closed:
			return errors.Join(errors.New("the memory was released under a direct operation"), err)
		case <-time.After(pause):
		}
		pin.Release()
		return errors.Join(<-closed, <-closed)
	})
}
