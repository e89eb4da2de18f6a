package main

import (
	"fmt"
	"math"
)

// The plate starts as a sum of standing waves, with so many half periods each way.
var waves = []struct{ across, down, height float64 }{{1, 1, 0.4}, {3, 2, 0.5}, {2, 5, 0.4}, {9, 7, 0.5}}

// solution sets row to row y of the plate after some steps. A step only shrinks each wave, by a factor known in
// closed form, so the simulation must agree with this to rounding.
func solution(row []float64, y, steps int) {
	clear(row)
	angle := math.Pi / float64(len(row)+1)
	for _, w := range waves {
		factor := 1 - diffusion*(4-2*math.Cos(w.across*angle)-2*math.Cos(w.down*angle))
		height := w.height * math.Pow(factor, float64(steps)) * math.Sin(w.down*angle*float64(y+1))
		for x := range row {
			row[x] += height * math.Sin(w.across*angle*float64(x+1))
		}
	}
}

// compare returns the field's greatest distance from the solution, and an error if rounding cannot explain it.
func compare(field [][]float64, steps int) (float64, error) {
	worst, want := 0.0, make([]float64, len(field))
	for y, row := range field {
		solution(want, y, steps)
		for x := range row {
			worst = max(worst, math.Abs(row[x]-want[x]))
		}
	}
	if tolerance := 1e-14 * float64(steps+1); worst > tolerance || math.IsNaN(worst) {
		return worst, fmt.Errorf("the result is %.1e from the analytic solution, and at most %.1e is rounding", worst, tolerance)
	}
	return worst, nil
}
