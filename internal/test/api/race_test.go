//go:build race

package api_test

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
			// The detector can overlook two accesses made in the same instant, so the program has a few such pairs.
			yondertest.Run(t, 2, func(ctx context.Context, world *yonder.Group) (err error) {
				for round := 0; round < 6 && err == nil; round++ {
					var a *yonder.Array[float64]
					if a, err = yonder.Alloc[float64](ctx, world, 64); err != nil {
						return err
					}
					if world.Rank() == 0 {
						err = errors.Join(write(ctx, a), a.PutNotify(ctx, 1, 0, nil, 0))
					} else {
						if !racy {
							err = a.WaitNotify(ctx, 0)
						}
						read += a.Local()[0]
					}
					err = errors.Join(err, world.Barrier(ctx))
				}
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
