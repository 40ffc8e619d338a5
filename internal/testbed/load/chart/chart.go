// Package chart gives the plots of cmd/bench and compare one look, and draws them as SVG.
package chart

import (
	"image/color"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// The palette, and the font of all labels.
var (
	Blue   = color.RGBA{R: 0x2b, G: 0x7b, B: 0xd6, A: 0xff}
	Orange = color.RGBA{R: 0xe0, G: 0x86, B: 0x00, A: 0xff}
	Red    = color.RGBA{R: 0xc6, G: 0x28, B: 0x28, A: 0xff}
	Ink    = color.RGBA{R: 0x1c, G: 0x24, B: 0x30, A: 0xff}
	Grey   = color.RGBA{R: 0xb0, G: 0xb7, B: 0xc0, A: 0xff}
	Faint  = color.RGBA{R: 0xe4, G: 0xe8, B: 0xed, A: 0xff}

	Font = font.Font{Typeface: "Liberation", Variant: "Sans", Size: 9}
)

// New returns an empty plot.
func New() *plot.Plot {
	p := plot.New()
	p.Title.TextStyle.Font = font.From(Font, 11)
	p.Legend.TextStyle.Font, p.Legend.Top, p.Legend.Left, p.Legend.XOffs, p.Legend.Padding = Font, true, true, 6, 4
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Tick.Label.Font, axis.Label.Padding = Font, Font, 3
	}
	return p
}

// SVG draws plots of one size in rows, on white, and returns the document.
func SVG(columns int, width, height vg.Length, plots ...*plot.Plot) (string, error) {
	tiles := draw.Tiles{Cols: columns, Rows: (len(plots) + columns - 1) / columns, PadX: 24, PadY: 16, PadLeft: 4, PadRight: 10, PadTop: 4, PadBottom: 4}
	canvas := vgsvg.New(vg.Length(columns)*width, vg.Length(tiles.Rows)*height)
	page := draw.New(canvas)
	page.SetColor(color.White)
	page.Fill(page.Path())
	for i, p := range plots {
		p.Draw(tiles.At(page, i%columns, i/columns))
	}
	var document strings.Builder
	_, err := canvas.WriteTo(&document)
	// A reader may not have the font that the text was measured in; these share its metrics.
	return strings.ReplaceAll(document.String(), "font-family:Liberation Sans", "font-family:Liberation Sans,Arial,Helvetica,sans-serif"), err
}
