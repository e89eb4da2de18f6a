package main

import (
	"slices"

	"gonum.org/v1/gonum/dsp/fourier"
)

type direction bool

const (
	forward  direction = true
	backward direction = false
)

// Columns are copied out this many at a time, to use the whole of each cache line.
const batch = 8

// A transform does unnormalised 1-D FFTs of one length, in place.
type transform struct {
	n      int
	fft    *fourier.CmplxFFT
	gather []complex128
}

func newTransform(n int) *transform {
	return &transform{n: n, fft: fourier.NewCmplxFFT(n), gather: make([]complex128, batch*n)}
}

// rows transforms each run of n values.
func (t *transform) rows(values []complex128, d direction) {
	radix2 := t.n&(t.n-1) == 0 // four times as fast as the general transform
	for row := range slices.Chunk(values, t.n) {
		switch {
		case radix2 && d == forward:
			fourier.CoefficientsRadix2(row)
		case radix2:
			fourier.SequenceRadix2(row)
		case d == forward:
			t.fft.Coefficients(row, row)
		default:
			t.fft.Sequence(row, row)
		}
	}
}

// columns transforms each column of a plane of n rows.
func (t *transform) columns(plane []complex128, d direction) {
	n, width := t.n, len(plane)/t.n
	for left := 0; left < width; left += batch {
		count := min(batch, width-left)
		columns := t.gather[:count*n]
		for y := range n {
			for x, value := range plane[y*width+left:][:count] {
				columns[x*n+y] = value
			}
		}
		t.rows(columns, d)
		for y := range n {
			row := plane[y*width+left:][:count]
			for x := range row {
				row[x] = columns[x*n+y]
			}
		}
	}
}
