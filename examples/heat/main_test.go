package main

import (
	"bytes"
	"context"
	"image/png"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yonder-hpc/yonder"
	"github.com/yonder-hpc/yonder/yondertest"
)

func TestVerifiesAndDrawsAlikeOnAnyRanks(t *testing.T) {
	const size = 11
	var first []byte
	for _, ranks := range []int{1, 2, 6, size + 2} {
		path := filepath.Join(t.TempDir(), "heat.png")
		var out strings.Builder
		yondertest.Run(t, ranks, func(ctx context.Context, world *yonder.Group) error {
			return heat(ctx, world, size, 9, path, &out)
		})
		if !strings.Contains(out.String(), "verified") {
			t.Errorf("%d ranks printed %q", ranks, &out)
		}
		encoded, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if picture, err := png.Decode(bytes.NewReader(encoded)); err != nil || picture.Bounds().Dx() != size {
			t.Errorf("%d ranks drew no picture %d wide: %v", ranks, size, err)
		}
		if first == nil {
			first = encoded
		} else if !bytes.Equal(encoded, first) {
			t.Errorf("%d ranks drew another picture than one rank", ranks)
		}
	}
}

func TestOneWrongPointFailsTheCheck(t *testing.T) {
	for _, fault := range []float64{1e-9, math.NaN()} {
		field := make([][]float64, 8)
		for y := range field {
			field[y] = make([]float64, len(field))
			solution(field[y], y, 3)
		}
		field[5][2] += fault
		if _, err := compare(field, 3); err == nil {
			t.Errorf("a point off by %v passed", fault)
		}
	}
}

func TestRefusesBadFlags(t *testing.T) {
	yondertest.Run(t, 3, func(ctx context.Context, world *yonder.Group) error {
		for _, c := range []struct {
			size, steps int
			want        string
		}{{0, 1, "-size"}, {math.MaxInt, 1, "-size"}, {9, -1, "-steps"}} {
			if err := heat(ctx, world, c.size, c.steps, "", io.Discard); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%+v: got error %v", c, err)
			}
		}
		return nil
	})
}
