package main

import (
	"errors"
	"fmt"
	"image/color"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

var (
	blue = color.RGBA{9, 105, 218, 255}
	red  = color.RGBA{207, 34, 46, 255}
	grey = color.RGBA{130, 140, 150, 255}
)

func (r *results) drawCharts(dir string) error {
	plot.DefaultFont.Variant, plotter.DefaultFont.Variant = "Sans", "Sans"
	return errors.Join(r.drawHeadlines(filepath.Join(dir, "headlines.svg")), r.drawScaling(filepath.Join(dir, "scaling.svg")))
}

func logAxis(axis *plot.Axis, format func(float64) string, ticks ...float64) {
	var marks plot.ConstantTicks
	for _, tick := range ticks {
		marks = append(marks, plot.Tick{Value: tick, Label: format(tick)})
	}
	axis.Scale, axis.Tick.Marker = plot.LogScale{}, marks
	axis.Min, axis.Max = min(axis.Min, ticks[0]), max(axis.Max, ticks[len(ticks)-1])
}

func (r *results) drawHeadlines(path string) error {
	p := plot.New()
	p.Title.Text = "How many times as fast as the peer (2 cores, 16 nodes, logarithmic)"
	var names []string
	for row, m := range slices.Backward(headlines) {
		ratio, _ := median(r.speedups(usual(m.topic), m.ours, m.peer))
		y := float64(len(headlines) - 1 - row)
		bar, err := plotter.NewLine(plotter.XYs{{X: 1, Y: y}, {X: ratio, Y: y}})
		if err != nil {
			return err
		}
		if bar.Width, bar.Color = 13, blue; ratio < 1 {
			bar.Color = red
		}
		words := figure(ratio) + "× " + label(m.peer)
		if faster := r.fasterPeer(m); faster != "" {
			words += "; " + faster
		}
		caption, err := plotter.NewLabels(plotter.XYLabels{XYs: plotter.XYs{{X: max(ratio, 1), Y: y}}, Labels: []string{words}})
		if err != nil {
			return err
		}
		caption.Offset.X, caption.TextStyle[0].YAlign = 5, text.YCenter
		p.Add(bar, caption)
		names = append(names, m.title)
	}
	p.NominalY(names...)
	p.Y.Min, p.Y.Max = -0.6, float64(len(names))-0.4
	logAxis(&p.X, func(x float64) string { return fmt.Sprint(x, "×") }, 0.5, 1, 2, 5, 10, 20, 50, 100, 200)
	return p.Save(9*vg.Inch, 3.6*vg.Inch, path)
}

func (r *results) drawScaling(path string) error {
	p := plot.New()
	p.Title.Text, p.X.Label.Text = "The cost of a pick as the list grows (2 cores, logarithmic)", "Nodes"
	p.Legend.Top, p.Legend.Left, p.Legend.Padding, p.Legend.TextStyle.Font.Size = true, true, 3, 10
	for i, s := range []struct{ topic, impl string }{
		{"Keyed", "peer:Caddy-uri_hash"}, {"Lease", "peer:kratos-p2c"}, {"Weighted", "peer:oxy"}, {"Keyed", "peer:go-rendezvous"},
		{"Keyed", "Rendezvous"}, {"Lease", "least-loaded"}, {"Weighted", "Weighted"}, {"Keyed", "Consistent"},
	} {
		var points plotter.XYs
		for _, nodes := range sizes {
			if ns, ok := r.median(setting{s.topic, twoCores, nodes}, s.impl, "ns/op"); ok {
				points = append(points, plotter.XY{X: float64(nodes), Y: ns})
			}
		}
		line, dots, err := plotter.NewLinePoints(points)
		if err != nil {
			return fmt.Errorf("%s: %w", s.impl, err)
		}
		if line.Width, line.Color = 1.5, blue; strings.HasPrefix(s.impl, "peer:") {
			line.Color = grey
		}
		dots.GlyphStyle = draw.GlyphStyle{Color: line.Color, Radius: 3.5, Shape: plotutil.Shape(i)}
		p.Add(line, dots)
		p.Legend.Add(label(s.impl), line, dots)
	}
	logAxis(&p.X, figure, 4, 16, 100, 1000, 10_000)
	logAxis(&p.Y, duration, 1, 10, 100, 1e3, 1e4, 1e5, 1e6)
	return p.Save(7.5*vg.Inch, 4.2*vg.Inch, path)
}
