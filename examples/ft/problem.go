package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math/cmplx"
	"strconv"
	"strings"
)

type problem struct {
	class      string
	nx, ny, nz int
	steps      int
	reference  map[int]complex128 // the published checksums, by step
}

var classes = map[string]problem{
	"S": {"S", 64, 64, 64, 6, map[int]complex128{1: 554.6087004964 + 484.5363331978i, 6: 554.2683411903 + 493.2597244941i}},
	"W": {"W", 128, 128, 32, 6, map[int]complex128{1: 567.3612178944 + 529.3246849175i, 6: 550.4159734538 + 523.9212247086i}},
	"A": {"A", 256, 256, 128, 6, map[int]complex128{1: 504.6735008193 + 511.4047905510i, 6: 509.1487099959 + 510.7917842803i}},
}

func (p problem) check(step int, sum complex128) error {
	want, known := p.reference[step]
	if !known || cmplx.Abs(sum-want) <= 1e-12*cmplx.Abs(want) {
		return nil
	}
	return fmt.Errorf("checksum %d is %.12e, not %.12e", step, sum, want)
}

// parseProblem reads the command line. For -h it prints the flags to help, and returns flag.ErrHelp.
func parseProblem(args []string, help io.Writer) (problem, error) {
	flags := flag.NewFlagSet("ft", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	class := flags.String("class", "S", "a standard problem, which is verified: S, W or A")
	grid := flags.String("grid", "", "a grid of your own, such as 48x20x36")
	steps := flags.Int("steps", 6, "time steps, with -grid")
	if err := flags.Parse(args); err != nil {
		flags.SetOutput(help)
		flags.Usage()
		return problem{}, err
	}
	given := map[string]bool{}
	flags.Visit(func(f *flag.Flag) { given[f.Name] = true })
	switch {
	case flags.NArg() > 0:
		return problem{}, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case given["grid"] && given["class"]:
		return problem{}, errors.New("give -class or -grid, not both")
	case given["grid"]:
		return parseGrid(*grid, *steps)
	case given["steps"]:
		return problem{}, errors.New("-steps goes with -grid: a class fixes its own")
	}
	p, known := classes[strings.ToUpper(*class)]
	if !known {
		return problem{}, fmt.Errorf("-class is %q, but must be S, W or A", *class)
	}
	return p, nil
}

func parseGrid(grid string, steps int) (problem, error) {
	const maxSide = 1 << 19 // so that the grid's bytes fit an int
	p := problem{steps: steps}
	sides := strings.Split(grid, "x")
	if len(sides) != 3 {
		return p, fmt.Errorf("-grid is %q, but must be three sizes, such as 48x20x36", grid)
	}
	for i, side := range []*int{&p.nx, &p.ny, &p.nz} {
		var err error
		if *side, err = strconv.Atoi(sides[i]); err != nil || *side < 1 || *side > maxSide {
			return p, fmt.Errorf("-grid has the size %q, but each must be a whole number from 1 to %d", sides[i], maxSide)
		}
	}
	if steps < 1 {
		return p, fmt.Errorf("-steps is %d, but must be at least 1", steps)
	}
	return p, nil
}

// random is the benchmark's generator: s ← 5¹³·s mod 2⁴⁶.
type random uint64

const (
	multiplier = 1220703125
	modulus    = 1 << 46
)

// newRandom returns the generator as it stands after skip values, so that a rank makes only its own.
func newRandom(skip int) random {
	s := random(314159265)
	for power := random(multiplier); skip > 0; skip, power = skip/2, power*power {
		if skip%2 == 1 {
			s *= power // overflow is harmless, since 2⁴⁶ divides 2⁶⁴
		}
	}
	return s
}

func (s *random) next() float64 {
	*s = *s * multiplier % modulus
	return float64(*s) / modulus
}
