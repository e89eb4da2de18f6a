package main

import (
	"bytes"
	"image"
	"image/color"
	"image/png"
	"math"
	"os"
)

// draw writes the field as a PNG, in bands from blue for -1 through white to red for 1.
func draw(field [][]float64, path string) error {
	const bands = 12
	picture := image.NewRGBA(image.Rect(0, 0, len(field), len(field)))
	for y, row := range field {
		for x, temperature := range row {
			depth := math.Round(min(math.Abs(temperature), 1)*bands) / bands
			strong, middle, weak := uint8(255-70*depth), uint8(255-200*depth), uint8(255-235*depth)
			if temperature < 0 {
				strong, weak = weak, strong
			}
			picture.SetRGBA(x, y, color.RGBA{R: strong, G: middle, B: weak, A: 255})
		}
	}
	var encoded bytes.Buffer
	if err := png.Encode(&encoded, picture); err != nil {
		return err
	}
	return os.WriteFile(path, encoded.Bytes(), 0o644)
}
