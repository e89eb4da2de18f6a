package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"math/cmplx"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/yondertest"
)

// solve returns rank 0's output and error.
func solve(t *testing.T, ranks int, p problem) (output string, verdict error) {
	t.Helper()
	yondertest.Run(t, ranks, func(ctx context.Context, world *yonder.Group) error {
		if world.Rank() != 0 {
			return run(ctx, world, p, io.Discard)
		}
		var out strings.Builder
		verdict = run(ctx, world, p, &out)
		output = out.String()
		return nil
	})
	return output, verdict
}

func TestClassSVerifies(t *testing.T) {
	out, err := solve(t, 3, classes["S"])
	if err != nil || !strings.HasSuffix(out, "class S verified\n") || !strings.Contains(out, "\nchecksum 1 5.54608700496") {
		t.Errorf("error %v, output:\n%s", err, out)
	}
}

func TestWrongChecksumFails(t *testing.T) {
	p := problem{class: "T", nx: 2, ny: 3, nz: 2, steps: 1}
	p.reference = map[int]complex128{1: naiveChecksum(p, 1) * (1 + 1e-11)}
	if out, err := solve(t, 2, p); err == nil || !strings.HasSuffix(out, "class T failed verification\n") {
		t.Errorf("error %v, output:\n%s", err, out)
	}
}

func TestOddGridsMatchTheNaiveTransform(t *testing.T) {
	for _, grid := range []string{"11x5x7", "4x6x2", "16x1x8", "1x1x1"} {
		p, err := parseProblem([]string{"-grid", grid, "-steps", "2"}, io.Discard)
		if err != nil {
			t.Fatal(err)
		}
		want := []complex128{naiveChecksum(p, 1), naiveChecksum(p, 2)}
		for _, ranks := range []int{1, 2, 3, 9} {
			out, err := solve(t, ranks, p)
			if err != nil {
				t.Fatal(err)
			}
			for i, sum := range want {
				line := strings.Split(out, "\n")[1+i]
				var re, im float64
				_, err := fmt.Sscanf(line, fmt.Sprint("checksum ", i+1, " %g %g"), &re, &im)
				if near := cmplx.Abs(complex(re, im)/sum-1) < 1e-11; err != nil || !near {
					t.Errorf("%s on %d ranks printed %q, want %.12e", grid, ranks, line, sum)
				}
			}
		}
	}
}

// naiveChecksum follows the benchmark's definition term by term, and shares no code with the solver.
func naiveChecksum(p problem, step int) complex128 {
	sides, points := [3]int{p.nx, p.ny, p.nz}, p.nx*p.ny*p.nz
	at := func(i int) [3]int { return [3]int{i % p.nx, i / p.nx % p.ny, i / p.nx / p.ny} }
	wave := func(k, x [3]int) complex128 {
		turns := 0.0
		for axis, n := range sides {
			turns += float64(k[axis]*x[axis]%n) / float64(n)
		}
		return cmplx.Rect(1, 2*math.Pi*turns)
	}
	seed := uint64(314159265)
	next := func() float64 {
		seed = seed * 5 * 5 * 5 * 5 * 5 * 5 * 5 * 5 * 5 * 5 * 5 * 5 * 5 & (1<<46 - 1)
		return float64(seed) / (1 << 46)
	}
	grid := make([]complex128, points)
	for i := range grid {
		grid[i] = complex(next(), next())
	}
	var sum complex128
	for i := range points {
		k, squares := at(i), 0
		for axis, n := range sides {
			signed := (k[axis]+n/2)%n - n/2
			squares += signed * signed
		}
		var coefficient complex128
		for j, value := range grid {
			coefficient += value / wave(k, at(j))
		}
		coefficient *= complex(math.Exp(-4e-6*math.Pi*math.Pi*float64(step*squares))/float64(points), 0)
		for j := 1; j <= 1024; j++ {
			sum += coefficient * wave(k, [3]int{j, 3 * j, 5 * j})
		}
	}
	return sum
}

func TestRefusesBadFlags(t *testing.T) {
	for args, want := range map[string]string{
		"-class B":                   "S, W or A",
		"-class S -grid 4x4x4":       "not both",
		"-class S -steps 2":          "-steps goes with -grid",
		"-grid 4x4":                  "three sizes",
		"-grid=":                     "three sizes",
		"-grid 4x0x4":                `size "0"`,
		"-grid 4x4x4.5":              `size "4.5"`,
		"-grid 4x4x4000000000000000": "from 1 to",
		"-grid 4x4x4 -steps 0":       "at least 1",
		"-size 3":                    "not defined",
		"S":                          `unexpected argument "S"`,
	} {
		if _, err := parseProblem(strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got error %v, want one with %q", args, err, want)
		}
	}
}
