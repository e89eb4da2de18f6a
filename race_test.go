//go:build race

package yonder_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/yondertest"
)

// Rank 0 writes to rank 1's part, and rank 1 reads it, with or without waiting to be told.
func TestTheDetectorSeesRacesOnArrays(t *testing.T) {
	const variable = "YONDERTEST_RACY"
	for name, write := range map[string]func(context.Context, *yonder.Array[float64]) error{
		"put": func(ctx context.Context, a *yonder.Array[float64]) error {
			return a.Put(ctx, 1, 0, make([]float64, 64))
		},
		"word": func(ctx context.Context, a *yonder.Array[float64]) error { return a.Put(ctx, 1, 0, []float64{1}) },
		"accumulate": func(ctx context.Context, a *yonder.Array[float64]) error {
			return yonder.Accumulate(ctx, a, 1, 0, 2, make([]float64, 64))
		},
	} {
		t.Run(name, func(t *testing.T) {
			racy := os.Getenv(variable) != ""
			var read float64
			yondertest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
				a, err := yonder.Alloc[float64](ctx, world, 64)
				switch {
				case err != nil:
					return err
				case world.Rank() == 0:
					// Rank 1 has left Alloc when its message comes, so nothing later orders the two accesses by chance.
					return errors.Join(second(yonder.Recv[int](ctx, world, 1, 0, nil)), write(ctx, a), a.PutNotify(ctx, 1, 0, nil, 0))
				}
				local := a.Local()
				if err = yonder.Send[int](ctx, world, 0, 0, nil); !racy {
					err = errors.Join(err, a.WaitNotify(ctx, 0))
				}
				read = local[0]
				return err
			})
			if racy {
				t.Log(read)
				return
			}
			child := exec.Command(os.Args[0], "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
			child.Env = append(os.Environ(), variable+"=1", "GORACE=atexit_sleep_ms=0")
			if out, _ := child.CombinedOutput(); !strings.Contains(string(out), "DATA RACE") {
				t.Errorf("without the wait, the detector said:\n%s", out)
			}
		})
	}
}
