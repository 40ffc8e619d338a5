package report

import (
	"html/template"
	"image/color"
	"math"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"

	"github.com/fencepost/fencepost/cmd/bench/internal/scenario"
	"github.com/fencepost/fencepost/internal/testbed/load"
	"github.com/fencepost/fencepost/internal/testbed/load/chart"
)

// maxBars is the most workers that get a bar each. More are drawn as a line.
const maxBars = 128

type figure struct {
	Title string
	Wide  bool
	// SVG is trusted, since plots hold only numbers and this package's own words.
	SVG template.HTML
}

// charts draws whatever applies to a result.
func charts(res scenario.Result) ([]figure, error) {
	var quiet, busy *scenario.Latency
	if res.Renewing != nil {
		quiet, busy = res.Renew, res.DuringSaves.Renew
	}
	var drawn []figure
	for _, c := range []struct {
		figure
		applies bool
		fill    func(*plot.Plot) error
	}{
		{figure{Title: "Tokens of one name over time", Wide: true}, len(res.Timeline) > 0, timeline(res.Timeline)},
		{figure{Title: "Wait percentiles"}, res.Wait != nil, percentiles(curve{"", res.Wait})},
		{figure{Title: "Grants a worker"}, len(res.GrantsByWorker) > 1, grantsByWorker(res.GrantsByWorker)},
		{figure{Title: "Renewal percentiles"}, quiet != nil, percentiles(curve{"quiet", quiet}, curve{"during saves", busy})},
		{figure{Title: "Save percentiles"}, res.Save != nil, percentiles(curve{"", res.Save})},
	} {
		if !c.applies {
			continue
		}
		p, grid := chart.New(), plotter.NewGrid()
		grid.Vertical.Color, grid.Horizontal.Color = chart.Faint, chart.Faint
		p.Add(grid)
		if err := c.fill(p); err != nil {
			return nil, err
		}
		width, height := vg.Length(380), vg.Length(190)
		if c.Wide {
			width, height = 780, 270
		}
		document, err := chart.SVG(1, width, height, p)
		if err != nil {
			return nil, err
		}
		_, element, _ := strings.Cut(document, "<svg")
		c.SVG = template.HTML(`<svg role="img" aria-label="` + c.Title + `"` + element)
		drawn = append(drawn, c.figure)
	}
	return drawn, nil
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
			line.Color, line.Width = []color.Color{chart.Blue, chart.Orange}[i], 1.6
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
			bars.Color, bars.LineStyle.Width, bars.XMin = chart.Blue, 0, 1
			p.Add(bars)
		} else {
			line, err := plotter.NewLine(points)
			if err != nil {
				return err
			}
			line.Color = chart.Blue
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
		ticks = append(ticks, plot.Tick{Value: v, Label: load.Whole(int64(v))})
	}
	return ticks
}
