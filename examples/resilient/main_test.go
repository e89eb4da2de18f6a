package main

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/yondertest"
)

// dying has each rank in deaths die at its step.
func dying(world *yonder.Group, deaths map[int]int) func(int) error {
	return func(step int) error {
		if when, ok := deaths[world.Rank()]; ok && step == when {
			yondertest.Kill(world)
		}
		return nil
	}
}

func TestReachesTheSameAnswer(t *testing.T) {
	for _, deaths := range []map[int]int{{}, {0: 0}, {4: steps - 1}, {1: 60, 3: 60}, {2: 30, 3: 130, 0: 230, 1: 330}} {
		outputs := make([]strings.Builder, 5)
		yondertest.Run(t, len(outputs), func(ctx context.Context, world *yonder.Group) error {
			return solve(ctx, world, &outputs[world.Rank()], dying(world, deaths))
		})
		out := ""
		for i := range outputs {
			out += outputs[i].String()
		}
		if want := fmt.Sprintf("verified: after %d steps, %d ranks", steps, len(outputs)-len(deaths)); !strings.Contains(out, want) {
			t.Errorf("with deaths %v it printed %q, want %q", deaths, out, want)
		}
	}
}

func TestAWrongCellFailsTheCheck(t *testing.T) {
	yondertest.Run(t, 2, func(ctx context.Context, world *yonder.Group) error {
		r := newRod(world)
		copy(r.own(), solveAlone()[r.first:])
		r.own()[7] += float64(world.Rank()) * 1e-9
		if err := (&solver{group: world, out: io.Discard}).verify(ctx, r); err == nil || !strings.HasPrefix(err.Error(), "1 ranks") {
			return fmt.Errorf("the check said %q", fmt.Sprint(err))
		}
		return nil
	})
}

func TestTheCommand(t *testing.T) {
	out, err := exec.Command("go", "run", "-buildvcs=false", "../../cmd/yonder", "run", "-n", "4", "--survive", "--timeout", "1m", ".").CombinedOutput()
	for _, want := range []string{"lost ranks [1] of 4", "going on from step 200 with 3 ranks", "verified"} {
		if err != nil || !strings.Contains(string(out), want) {
			t.Fatalf("it ended with %v, and must print %q:\n%s", err, want, out)
		}
	}
}
