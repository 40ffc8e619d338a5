package report

import (
	"image/color"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/fencepost/fencepost/cmd/bench/internal/scenario"
	"github.com/fencepost/fencepost/internal/testbed/load/chart"
)

// timeline gives each token a lane, in their order. A stale write shows in its
// own token's lane, after a higher one has begun.
func timeline(moments []scenario.Moment) func(*plot.Plot) error {
	return func(p *plot.Plot) error {
		var tokens []int64
		for _, m := range moments {
			tokens = append(tokens, m.Token)
		}
		slices.Sort(tokens)
		tokens = slices.Compact(tokens)

		var ticks plot.ConstantTicks
		marks := map[scenario.MomentKind]plotter.XYs{}
		for lane, token := range tokens {
			// The spaces leave room for a browser whose font is wider than the one measured.
			ticks = append(ticks, plot.Tick{Value: float64(lane), Label: strconv.FormatInt(token, 10) + "      "})
			var span plotter.XYs
			for _, m := range moments {
				if m.Token != token {
					continue
				}
				point := plotter.XY{X: m.At.Seconds(), Y: float64(lane)}
				marks[m.Kind] = append(marks[m.Kind], point)
				if m.Kind == scenario.Granted || m.Kind == scenario.Ended {
					span = append(span, point)
				}
			}
			held, err := plotter.NewLine(span)
			if err != nil {
				return err
			}
			held.Color, held.Width = chart.Blue, 5
			p.Add(held)
			if lane == 0 {
				p.Legend.Add("lease held", held)
			}
		}
		if err := addMarks(p, marks); err != nil {
			return err
		}
		p.X.Label.Text, p.X.Min, p.X.Max = "seconds", 0, p.X.Max*1.04
		p.Y.Label.Text, p.Y.Tick.Marker, p.Y.Min, p.Y.Max = "token", ticks, -0.5, float64(max(len(tokens), 4))-0.5
		return nil
	}
}

func addMarks(p *plot.Plot, marks map[scenario.MomentKind]plotter.XYs) error {
	for _, style := range []struct {
		kind   scenario.MomentKind
		label  string
		shape  draw.GlyphDrawer
		color  color.Color
		radius vg.Length
	}{
		{scenario.CutOff, "holder cut off", draw.BoxGlyph{}, chart.Orange, 6},
		{scenario.Saved, "checkpoint saved", draw.CircleGlyph{}, chart.Ink, 3},
		{scenario.StaleRefused, "stale write refused", boldCross{}, chart.Red, 5},
		{scenario.StaleAccepted, "stale write ACCEPTED", draw.PyramidGlyph{}, chart.Red, 7},
	} {
		if len(marks[style.kind]) == 0 {
			continue
		}
		scatter, err := plotter.NewScatter(marks[style.kind])
		if err != nil {
			return err
		}
		scatter.GlyphStyle = draw.GlyphStyle{Color: style.color, Radius: style.radius, Shape: style.shape}
		p.Add(scatter)
		p.Legend.Add(style.label, scatter)
	}
	return nil
}

// boldCross is an X; the library's own is a hairline.
type boldCross struct{}

func (boldCross) DrawGlyph(c *draw.Canvas, style draw.GlyphStyle, at vg.Point) {
	line, r := draw.LineStyle{Color: style.Color, Width: 2.2}, style.Radius
	c.StrokeLine2(line, at.X-r, at.Y-r, at.X+r, at.Y+r)
	c.StrokeLine2(line, at.X-r, at.Y+r, at.X+r, at.Y-r)
}
