package report

import (
	"errors"
	"io"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"

	"github.com/fencepost/fencepost/compare/internal/contender"
	"github.com/fencepost/fencepost/compare/internal/plan"
	"github.com/fencepost/fencepost/compare/internal/trial"
	"github.com/fencepost/fencepost/internal/testbed/load"
	"github.com/fencepost/fencepost/internal/testbed/load/chart"
)

// bar is one contender's place in a panel.
type bar struct {
	contender.Contender
	spread
}

// WriteSVG draws the chief measures, with each library at its defaults and at its best.
func (r Report) WriteSVG(w io.Writer) error {
	const columns, panelWidth, panelHeight = 2, 400, 200
	panels := []struct {
		row     string
		measure trial.Measure
	}{
		{plan.FarContend, trial.Rate}, {plan.FarContend, trial.WaitP99},
		{plan.FarSpread, trial.Rate}, {plan.FarSaves, trial.Rate},
		{plan.FarJobs, trial.Rate}, {plan.FarBusyJobs, trial.Rate},
		{plan.Contend, trial.Rate}, {plan.Contend, trial.WaitP99},
		{plan.Spread, trial.Rate}, {plan.Solo, trial.Rate},
	}
	var plots []*plot.Plot
	for _, panel := range panels {
		row, _ := r.row(panel.row)
		if bars := r.bars(row, panel.measure); len(bars) > 0 {
			p, err := barPlot(row, panel.measure, bars)
			if err != nil {
				return err
			}
			plots = append(plots, p)
		}
	}
	if len(plots) == 0 {
		return errors.New("none of the rows that ran is plotted")
	}

	document, err := chart.SVG(columns, panelWidth, panelHeight, plots...)
	if err == nil {
		_, err = io.WriteString(w, document)
	}
	return err
}

func (r Report) bars(row plan.Row, m trial.Measure) []bar {
	var bars []bar
	for _, c := range slices.Backward(row.Contenders) {
		s, ok := r.spread(row.Name, c.ID, m)
		best, _, _ := r.best(row, m, library(c.Library()))
		if ok && (c.ID == c.Library() || c.ID == best) {
			bars = append(bars, bar{c, s})
		}
	}
	return bars
}

func barPlot(row plan.Row, m trial.Measure, bars []bar) (*plot.Plot, error) {
	p := chart.New()
	p.Title.Text, p.X.Label.Text = row.Title(), heading(row, m)+" (less is better)"
	if m == trial.Rate {
		p.X.Label.Text = heading(row, m) + " (more is better)"
	}
	p.X.Tick.Marker = plot.ConstantTicks(nil)
	p.X.Width = 0

	var (
		names  []string
		labels plotter.XYLabels
		ranges struct {
			plotter.XYs
			plotter.XErrors
		}
		longest float64
	)
	for i, b := range bars {
		drawn, err := plotter.NewBarChart(plotter.Values{b.median}, 10)
		if err != nil {
			return nil, err
		}
		drawn.Horizontal, drawn.XMin, drawn.LineStyle.Width, drawn.Color = true, float64(i), 0, chart.Grey
		if b.Library() == contender.Fencepost {
			drawn.Color = chart.Blue
		}
		p.Add(drawn)
		names = append(names, b.ID)
		labels.XYs = append(labels.XYs, plotter.XY{X: b.high, Y: float64(i)})
		labels.Labels = append(labels.Labels, load.Figure(b.median))
		ranges.XYs = append(ranges.XYs, plotter.XY{X: b.median, Y: float64(i)})
		ranges.XErrors = append(ranges.XErrors, struct{ Low, High float64 }{b.median - b.low, b.high - b.median})
		longest = max(longest, b.high)
	}
	whiskers, err := plotter.NewXErrorBars(ranges)
	if err != nil {
		return nil, err
	}
	whiskers.CapWidth, whiskers.Width = 4, 0.6
	text, err := plotter.NewLabels(labels)
	if err != nil {
		return nil, err
	}
	text.Offset = vg.Point{X: 4, Y: -3}
	for i := range text.TextStyle {
		text.TextStyle[i].Font = chart.Font
	}
	p.Add(whiskers, text)
	p.NominalY(names...)
	p.Y.Padding = 12 // room for a reader whose font is wider
	p.X.Max, p.Y.Min, p.Y.Max = longest*1.05, -0.5, float64(len(bars))-0.5
	return p, nil
}
