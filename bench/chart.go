package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"slices"

	"github.com/tagwire/tagwire/internal/units"
)

// The chart's frame, and the plot within it, in pixels.
const (
	chartWidth, chartHeight = 900, 440
	plotLeft, plotRight     = 90, 690
	plotTop, plotBottom     = 50, 385
)

// colours stay distinct under the common kinds of colour blindness.
var colours = []string{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"}

// chart is curves of one metric against message size, on logarithmic axes.
type chart struct {
	title  string
	metric metric
	sizes  []int
	curves []curve
}

// curve has a value for each size, which is NaN where it was not measured.
type curve struct {
	name   string
	values []float64
}

// axis maps values to pixels.
type axis struct{ low, high, from, to float64 }

func (a axis) at(value float64) float64 {
	if a.low == a.high {
		return (a.from + a.to) / 2
	}
	return a.from + (a.to-a.from)*math.Log(value/a.low)/math.Log(a.high/a.low)
}

func (c chart) grid() grid {
	g := grid{{"size"}}
	for _, curve := range c.curves {
		g[0] = append(g[0], curve.name)
	}
	for i, size := range c.sizes {
		cells := []string{units.FormatSize(size)}
		for _, curve := range c.curves {
			cells = append(cells, c.metric.show(curve.values[i]))
		}
		g.add(cells...)
	}
	return g
}

// ticks returns round values that span the curves: powers of ten for times, and
// of four for bytes.
func (c chart) ticks() []float64 {
	step := 4.0
	if c.metric.lowerWins {
		step = 10
	}
	low, high := math.Inf(1), 0.0
	for _, curve := range c.curves {
		for _, value := range curve.values {
			if value > 0 {
				low, high = min(low, value), max(high, value)
			}
		}
	}
	if high == 0 {
		return []float64{1}
	}
	ticks := []float64{math.Pow(step, math.Floor(math.Log(low)/math.Log(step)))}
	for last := ticks[0]; last < high; {
		last *= step
		ticks = append(ticks, last)
	}
	return ticks
}

func (c chart) svg() []byte {
	var b bytes.Buffer
	text := func(x, y float64, anchor, content string) {
		fmt.Fprintf(&b, `<text x="%.1f" y="%.1f" text-anchor="%s">%s</text>`+"\n", x, y, anchor, html.EscapeString(content))
	}
	line := func(x1, y1, x2, y2 float64, colour string, width int) {
		fmt.Fprintf(&b, `<line x1="%.1f" y1="%.1f" x2="%.1f" y2="%.1f" stroke="%s" stroke-width="%d"/>`+"\n", x1, y1, x2, y2, colour, width)
	}
	better := "higher is better"
	if c.metric.lowerWins {
		better = "lower is better"
	}
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12">`+"\n", chartWidth, chartHeight)
	fmt.Fprintf(&b, `<rect width="%d" height="%d" fill="white"/>`+"\n", chartWidth, chartHeight)
	fmt.Fprintf(&b, `<text x="%d" y="28" font-size="16">%s (%s)</text>`+"\n", plotLeft, html.EscapeString(c.title), better)

	ticks := c.ticks()
	x := axis{float64(slices.Min(c.sizes)), float64(slices.Max(c.sizes)), plotLeft, plotRight}
	y := axis{ticks[0], ticks[len(ticks)-1], plotBottom, plotTop}
	for _, tick := range ticks {
		line(plotLeft, y.at(tick), plotRight, y.at(tick), "#dddddd", 1)
		text(plotLeft-8, y.at(tick)+4, "end", c.metric.format(tick))
	}
	for _, size := range c.sizes {
		at := x.at(float64(size))
		line(at, plotTop, at, plotBottom, "#eeeeee", 1)
		text(at, plotBottom+18, "middle", units.FormatSize(size))
	}
	text((plotLeft+plotRight)/2, plotBottom+42, "middle", "message size")

	// Backwards, so that the first curve lies on top.
	for i, curve := range slices.Backward(c.curves) {
		colour, legend := colours[i%len(colours)], float64(plotTop+10+22*i)
		line(plotRight+20, legend, plotRight+44, legend, colour, 3)
		text(plotRight+52, legend+4, "start", curve.name)
		for j, value := range curve.values {
			if !(value > 0) {
				continue
			}
			px, py := x.at(float64(c.sizes[j])), y.at(value)
			fmt.Fprintf(&b, `<circle cx="%.1f" cy="%.1f" r="3" fill="%s"/>`+"\n", px, py, colour)
			if j > 0 && curve.values[j-1] > 0 {
				line(x.at(float64(c.sizes[j-1])), y.at(curve.values[j-1]), px, py, colour, 2)
			}
		}
	}
	b.WriteString("</svg>\n")
	return b.Bytes()
}
