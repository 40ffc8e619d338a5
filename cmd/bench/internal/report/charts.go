package report

import (
	"html/template"
	"image/color"
	"math"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/fencepost/fencepost/cmd/bench/internal/scenario"
)

var (
	blue   = color.RGBA{R: 0x2b, G: 0x7b, B: 0xd6, A: 0xff}
	orange = color.RGBA{R: 0xe0, G: 0x86, B: 0x00, A: 0xff}
	red    = color.RGBA{R: 0xc6, G: 0x28, B: 0x28, A: 0xff}
	ink    = color.RGBA{R: 0x1c, G: 0x24, B: 0x30, A: 0xff}
	faint  = color.RGBA{R: 0xe4, G: 0xe8, B: 0xed, A: 0xff}
)

// maxBars is the most workers that get a bar each. More are drawn as a line.
const maxBars = 128

type chart struct {
	Title string
	Wide  bool
	// SVG is trusted, since plots hold only numbers and this package's own words.
	SVG template.HTML
}

// charts draws whatever applies to a result.
func charts(res scenario.Result) ([]chart, error) {
	var quiet, busy *scenario.Latency
	if res.Renewing != nil {
		quiet, busy = res.Renew, res.DuringSaves.Renew
	}
	var drawn []chart
	for _, c := range []struct {
		chart
		applies bool
		fill    func(*plot.Plot) error
	}{
		{chart{Title: "Tokens of one name over time", Wide: true}, len(res.Timeline) > 0, timeline(res.Timeline)},
		{chart{Title: "Wait percentiles"}, res.Wait != nil, percentiles(curve{"", res.Wait})},
		{chart{Title: "Grants a worker"}, len(res.GrantsByWorker) > 1, grantsByWorker(res.GrantsByWorker)},
		{chart{Title: "Renewal percentiles"}, quiet != nil, percentiles(curve{"quiet", quiet}, curve{"during saves", busy})},
		{chart{Title: "Save percentiles"}, res.Save != nil, percentiles(curve{"", res.Save})},
	} {
		if !c.applies {
			continue
		}
		p := newPlot()
		if err := c.fill(p); err != nil {
			return nil, err
		}
		canvas := vgsvg.New(380, 190)
		if c.Wide {
			canvas = vgsvg.New(780, 270)
		}
		p.Draw(draw.Crop(draw.New(canvas), 2, -10, 2, -4))
		var document strings.Builder
		if _, err := canvas.WriteTo(&document); err != nil {
			return nil, err
		}
		_, element, _ := strings.Cut(document.String(), "<svg")
		c.SVG = template.HTML(`<svg role="img" aria-label="` + c.Title + `"` + element)
		drawn = append(drawn, c.chart)
	}
	return drawn, nil
}

func newPlot() *plot.Plot {
	sans := font.Font{Typeface: "Liberation", Variant: "Sans", Size: 9}
	p := plot.New()
	p.Legend.TextStyle.Font, p.Legend.Top, p.Legend.Left, p.Legend.XOffs = sans, true, true, 6
	p.Legend.Padding = 4
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Tick.Label.Font, axis.Label.Padding = sans, sans, 3
	}
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = faint, faint
	p.Add(grid)
	return p
}

type curve struct {
	label   string
	latency *scenario.Latency
}

// percentiles gives each further nine the same width, so that the tail can be read.
func percentiles(curves ...curve) func(*plot.Plot) error {
	return func(p *plot.Plot) error {
		for i, c := range curves {
			if c.latency == nil {
				continue
			}
			points := make(plotter.XYs, len(c.latency.Curve))
			for step, ms := range c.latency.Curve {
				points[step] = plotter.XY{X: float64(step) / scenario.CurveSteps, Y: ms}
			}
			line, err := plotter.NewLine(points)
			if err != nil {
				return err
			}
			line.Color, line.Width = []color.Color{blue, orange}[i], 1.6
			p.Add(line)
			if c.label != "" {
				p.Legend.Add(c.label, line)
			}
		}
		p.X.Tick.Marker = plot.ConstantTicks{
			{Value: math.Log10(2), Label: "p50"}, {Value: 1, Label: "p90"}, {Value: 2, Label: "p99"},
			{Value: 3, Label: "p99.9"}, {Value: 4, Label: "p99.99"},
		}
		p.Y.Label.Text, p.Y.Min, p.Y.Max = "ms", 0, p.Y.Max*1.15
		if p.Y.Max >= 5 {
			p.Y.Tick.Marker = wholeTicks{}
		}
		return nil
	}
}

func grantsByWorker(grants []int64) func(*plot.Plot) error {
	return func(p *plot.Plot) error {
		values, points := make(plotter.Values, len(grants)), make(plotter.XYs, len(grants))
		for i, n := range grants {
			values[i], points[i] = float64(n), plotter.XY{X: float64(i + 1), Y: float64(n)}
		}
		if len(grants) <= maxBars {
			bars, err := plotter.NewBarChart(values, min(240/vg.Length(len(grants)), 40))
			if err != nil {
				return err
			}
			bars.Color, bars.LineStyle.Width, bars.XMin = blue, 0, 1
			p.Add(bars)
		} else {
			line, err := plotter.NewLine(points)
			if err != nil {
				return err
			}
			line.Color = blue
			p.Add(line)
		}
		p.X.Label.Text, p.X.Tick.Marker = "worker", wholeTicks{}
		p.Y.Label.Text, p.Y.Tick.Marker, p.Y.Min, p.Y.Max = "grants", wholeTicks{}, 0, max(p.Y.Max*1.15, 1)
		return nil
	}
}

// wholeTicks marks an axis of counts, in steps of 1, 2 or 5 times a power of ten.
type wholeTicks struct{}

func (wholeTicks) Ticks(low, high float64) []plot.Tick {
	step := 1.0
	for i := 0; (high-low)/step > 7; i++ {
		step *= []float64{2, 2.5, 2}[i%3]
	}
	var ticks []plot.Tick
	for v := math.Ceil(low/step) * step; v <= high; v += step {
		ticks = append(ticks, plot.Tick{Value: v, Label: whole(int64(v))})
	}
	return ticks
}
