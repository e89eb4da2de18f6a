// Troubled goes wrong in the way that its argument names.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/gaspi"
	"github.com/yonder-hpc/yonder/photon"
)

func main() {
	yonder.Main(func(ctx context.Context, world *yonder.Group) error {
		if os.Args[1] == "die" {
			return die(ctx, world, os.Args[2])
		}
		if err := world.Barrier(ctx); err != nil {
			return err
		}
		if world.Rank() != 2 {
			return world.Barrier(ctx)
		}
		if os.Args[1] == "fail" {
			return errors.New("out of luck")
		}
		fmt.Println("about to hang")
		_, err := yonder.Recv(ctx, world, 0, 7, make([]int, 1))
		return err
	})
}

// die loses rank 2, and has the others react as they are told.
func die(ctx context.Context, world *yonder.Group, reaction string) error {
	p := gaspi.New(world.Job())
	commit := func() error {
		group, err := p.GroupCreate()
		return errors.Join(err, p.GroupAdd(group, 0), p.GroupAdd(group, 1), p.GroupCommit(group, gaspi.Block))
	}
	ph, err := photon.Init(world.Job(), photon.Config{})
	err = errors.Join(err, p.Init(gaspi.Block))
	if reaction == "commit beforehand" && world.Rank() != 2 {
		err = errors.Join(err, commit())
	}
	if _ = world.Barrier(ctx); world.Rank() == 2 { // it fails if rank 2 is quick
		if reaction == "shrink after a close" {
			_ = p.Term(gaspi.Block)
			_ = world.Job().Close(ctx)
		}
		os.Exit(3)
	}
	_, _ = yonder.Recv(ctx, world, 2, 0, []byte{})
	switch reaction {
	case "shrink", "shrink after a close":
		_, err = world.Shrink(ctx)
	case "acknowledge":
		world.AckFailed()
	case "acknowledge in Photon":
		ph.AckFailed()
	case "commit":
		err = commit()
	}
	return errors.Join(err, p.Term(gaspi.Block))
}
