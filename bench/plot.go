package main

import (
	"errors"
	"fmt"
	"image/color"
	"math"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
)

// palette can be told apart by the colour-blind. Ours comes first.
var palette = []color.Color{
	color.RGBA{0xd5, 0x5e, 0x00, 0xff},
	color.RGBA{0x00, 0x72, 0xb2, 0xff},
	color.RGBA{0x00, 0x9e, 0x73, 0xff},
	color.RGBA{0xcc, 0x79, 0xa7, 0xff},
	color.RGBA{0x56, 0xb4, 0xe9, 0xff},
	color.RGBA{0xe6, 0x9f, 0x00, 0xff},
}

func (s standings) writePlots(base string) error {
	var lines []line
	for _, l := range s.lines {
		if strings.HasPrefix(l.row.Name, "pingpong/") {
			lines = append(lines, l)
		}
	}
	if len(lines) < 2 {
		return nil
	}
	latency, latencyErr := s.plot(lines, "µs one way (lower is better)", func(_, ns float64) float64 { return ns / 1000 })
	bandwidth, bandwidthErr := s.plot(lines, "GB/s (higher is better)", func(bytes, ns float64) float64 { return bytes / ns })
	if err := errors.Join(latencyErr, bandwidthErr); err != nil {
		return err
	}
	useDecades(&latency.Y)
	// A copy within one core's cache is far above everyone, and would flatten the other curves.
	best := 0.0
	for _, l := range lines {
		best = max(best, float64(l.row.Bytes)/fastest(l.medians))
	}
	bandwidth.Y.Min, bandwidth.Y.Max = 0, min(bandwidth.Y.Max, 2*best)
	const width, height = 8 * vg.Inch, 4.5 * vg.Inch
	return errors.Join(latency.Save(width, height, base+"-latency.png"), bandwidth.Save(width, height, base+"-bandwidth.png"))
}

// useDecades makes an axis logarithmic, from one power of ten to another.
func useDecades(axis *plot.Axis) {
	var ticks plot.ConstantTicks
	for power := int(math.Floor(math.Log10(axis.Min))); power <= int(math.Log10(axis.Max)+1); power++ {
		ticks = append(ticks, plot.Tick{Value: math.Pow10(power), Label: fmt.Sprint(math.Pow10(power))})
	}
	axis.Scale, axis.Tick.Marker = plot.LogScale{}, ticks
	axis.Min, axis.Max = ticks[0].Value, ticks[len(ticks)-1].Value
}

// plot draws y of each contestant's medians, and of the machine's limit, against the size of the message.
func (s standings) plot(lines []line, label string, y func(bytes, nanoseconds float64) float64) (*plot.Plot, error) {
	p := plot.New()
	// The title carries the unit, since a label on a logarithmic axis leaves a wide gap above the plot.
	p.Title.Text = fmt.Sprintf("Ping-pong over %s in %s, medians of %d rounds", s.transport, label, s.rounds)
	p.X.Label.Text = "message size"
	p.Legend.Top, p.Legend.Left, p.Legend.XOffs = true, true, vg.Points(8)
	p.Title.Padding = vg.Points(8)
	var ticks plot.ConstantTicks
	for _, l := range lines {
		ticks = append(ticks, plot.Tick{Value: float64(l.row.Bytes), Label: strings.TrimPrefix(l.row.Name, "pingpong/")})
	}
	p.X.Scale, p.X.Tick.Marker = plot.LogScale{}, ticks
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{0xe0}, color.Gray{0xe0}
	p.Add(grid)

	series := func(nanoseconds func(line) float64) (points plotter.XYs) {
		for _, l := range lines {
			if bytes, ns := float64(l.row.Bytes), nanoseconds(l); ns != 0 {
				points = append(points, plotter.XY{X: bytes, Y: y(bytes, ns)})
			}
		}
		return points
	}
	var ours []plot.Plotter
	for i, name := range s.names {
		if lines[0].medians[i] == 0 {
			continue // it enters other rows only
		}
		curve, marks, err := plotter.NewLinePoints(series(func(l line) float64 { return l.medians[i] }))
		if err != nil {
			return nil, err
		}
		curve.Color, marks.Color, marks.Shape = palette[i%len(palette)], palette[i%len(palette)], plotutil.Shape(i)
		if i == 0 {
			curve.Width *= 2.5
			ours = []plot.Plotter{curve, marks}
		} else {
			p.Add(curve, marks)
		}
		p.Legend.Add(name, curve, marks)
	}
	limit, err := plotter.NewLine(series(func(l line) float64 { return l.limit.Nanoseconds }))
	if err != nil {
		return nil, err
	}
	limit.Color, limit.Dashes = color.Gray{0x60}, plotutil.Dashes(1)
	p.Add(append(ours, limit)...) // last, to lie on top
	p.Legend.Add("machine's limit", limit)
	return p, nil
}
